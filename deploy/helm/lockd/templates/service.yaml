apiVersion: v1
kind: Service
metadata:
  {{- include "lockd.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "lockd.selector" . | nindent 4 }}
  ports:
    - name: api
      appProtocol: {{ include "lockd.scheme" . }}
      port: {{ .Values.service.port }}
      targetPort: api

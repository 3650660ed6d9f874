{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "lockd.metadata" . | fromYaml) (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  # The alerts look for a job named lockd.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "lockd.selector" . | nindent 6 }}
  endpoints:
    - port: api
      path: /metrics
      scheme: {{ include "lockd.scheme" . }}
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if .Values.tls.secretName }}
      tlsConfig:
        {{- with .Values.serviceMonitor.tlsConfig }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        serverName: {{ include "lockd.host" . }}
        ca:
          secret:
            name: {{ quote .Values.tls.secretName }}
            key: ca.crt
        {{- end }}
      {{- end }}
{{- end }}

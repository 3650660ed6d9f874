{{- if and .Release.IsUpgrade .Values.checkBeforeUpgrade -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "lockd.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  template:
    metadata:
      {{- with .Values.podLabels }}
      labels: {{- toYaml . | nindent 8 }}
      {{- end }}
      annotations:
        # The ConfigMap is still the old one.
        config: {{ include "lockd.config" . | quote }}
    spec:
      {{- include "lockd.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: check
          {{- include "lockd.container" . | nindent 10 }}
          args: [lint, /etc/lockd/config/lockd.yaml]
          volumeMounts:
            - name: config
              mountPath: /etc/lockd/config
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: lockd.yaml
                fieldRef:
                  fieldPath: metadata.annotations['config']
{{- end }}

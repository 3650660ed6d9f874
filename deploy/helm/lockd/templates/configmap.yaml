apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lockd.metadata" . | nindent 2 }}
data:
  lockd.yaml: |
    {{- include "lockd.config" . | nindent 4 }}

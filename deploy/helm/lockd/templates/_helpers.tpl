{{- define "lockd.name" -}}
{{- $name := ternary .Release.Name (printf "%s-lockd" .Release.Name) (contains "lockd" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "lockd.selector" -}}
app.kubernetes.io/name: lockd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "lockd.metadata" -}}
name: {{ include "lockd.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "lockd.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "lockd.scheme" -}}
{{- if .Values.tls.secretName }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "lockd.host" -}}
{{ include "lockd.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{/*
A pod's address needs an access section, and an empty one admits nobody. A token made up here would change with
every `helm template`, and so with every GitOps sync.
*/}}
{{- define "lockd.config" -}}
{{- toYaml (dict "policies" (.Values.config.policies | default list) "access" (.Values.config.access | default list)) -}}
{{- end -}}

{{/* A full disk would stop locks too, so state gets only half of the chart's own volume. */}}
{{- define "lockd.stateQuota" -}}
{{- $size := .Values.persistence.size -}}
{{- if or .Values.store.stateQuotaMiB .Values.store.url .Values.state.s3.url .Values.persistence.existingClaim -}}
{{- .Values.store.stateQuotaMiB | int64 -}}
{{- else -}}
{{- div (mul (regexFind "^[0-9]+" $size | atoi) (get (dict "Mi" 1 "Gi" 1024 "Ti" 1048576) (trunc -2 $size))) 2 -}}
{{- end -}}
{{- end -}}

{{/* What the daemon's pod and the upgrade check's have in common. */}}
{{- define "lockd.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "lockd.container" -}}
{{- with .Values.image -}}
{{- if .digest -}}
image: "{{ .repository }}@{{ .digest }}"
{{- else -}}
image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}"
{{- end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end -}}

{{- $store := .Values.store }}
{{- $consul := hasPrefix "consul:" $store.url }}
{{- if and (not $store.url) (gt (int .Values.replicaCount) 1) }}
{{- fail "replicaCount above 1 needs a shared store: daemons on the embedded store would not exclude each other. Set store.url to etcd://… or consul://…" }}
{{- end }}
{{- if and (not $store.url) (or $store.credentialsSecret $store.caSecret $store.clientCertSecret) }}
{{- fail "store.credentialsSecret, store.caSecret and store.clientCertSecret are for etcd and Consul, but store.url is empty, which means the embedded store" }}
{{- end }}
{{- $s3 := .Values.state.s3 }}
{{- if and (not $s3.url) (or $s3.region $s3.endpoint $s3.credentialsSecret) }}
{{- fail "state.s3.url is empty, so the other values under state.s3 would do nothing" }}
{{- end }}
{{- $secrets := dict "tls" .Values.tls.secretName "state-keys" .Values.state.keySecret "store-ca" $store.caSecret "store-client" $store.clientCertSecret -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lockd.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if $store.url }}
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "lockd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "lockd.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "lockd.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "lockd.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "lockd.selector" . | nindent 20 }}
        {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: lockd
          {{- include "lockd.container" . | nindent 10 }}
          args:
            - serve
            - --listen=:7420
            - --config=/etc/lockd/config/lockd.yaml
            - {{ printf "--store=%s" ($store.url | default "/var/lib/lockd") | quote }}
            - --state-quota={{ include "lockd.stateQuota" . }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/lockd/tls/tls.crt
            - --tls-key=/etc/lockd/tls/tls.key
            {{- end }}
            {{- if .Values.state.keySecret }}
            - --state-key-file=/etc/lockd/state-keys/keys
            {{- end }}
            {{- with $s3.url }}
            - {{ printf "--state-s3=%s" . | quote }}
            {{- end }}
          {{- with compact (list $store.credentialsSecret $s3.credentialsSecret) }}
          envFrom:
            {{- range . }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          {{- end }}
          {{- if or $store.caSecret $store.clientCertSecret $s3.region $s3.endpoint .Values.extraEnv }}
          env:
            {{- if and $consul (or $store.caSecret $store.clientCertSecret) }}
            - name: CONSUL_HTTP_SSL
              value: "true"
            {{- end }}
            {{- if $store.caSecret }}
            - name: {{ ternary "CONSUL_CACERT" "ETCDCTL_CACERT" $consul }}
              value: /etc/lockd/store-ca/ca.crt
            {{- end }}
            {{- if $store.clientCertSecret }}
            - name: {{ ternary "CONSUL_CLIENT_CERT" "ETCDCTL_CERT" $consul }}
              value: /etc/lockd/store-client/tls.crt
            - name: {{ ternary "CONSUL_CLIENT_KEY" "ETCDCTL_KEY" $consul }}
              value: /etc/lockd/store-client/tls.key
            {{- end }}
            {{- range $variable, $value := dict "AWS_REGION" $s3.region "AWS_ENDPOINT_URL_S3" $s3.endpoint }}
            {{- if $value }}
            - name: {{ $variable }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - name: api
              containerPort: 7420
          {{- /* Only readiness asks the store: a restart cannot mend it. */}}
          {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            httpGet:
              path: {{ $path }}
              port: api
              scheme: {{ include "lockd.scheme" $ | upper }}
            {{- get $.Values $probe | toYaml | nindent 12 }}
          {{- end }}
          {{- if and $store.url (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
          lifecycle:
            preStop:
              sleep:
                seconds: 5 # until the Service has stopped sending calls here
          {{- end }}
          volumeMounts:
            - name: config
              mountPath: /etc/lockd/config
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- if not $store.url }}
            - name: data
              mountPath: /var/lib/lockd
            {{- end }}
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - name: {{ $volume }}
              mountPath: /etc/lockd/{{ $volume }}
              readOnly: true
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "lockd.name" . | quote }}
        - name: tmp
          emptyDir: {}
        {{- if not $store.url }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "lockd.name" .) | quote }}
        {{- end }}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}

# docs/operate/deployment.md says how to build the image and how these settings work together.
image:
  repository: lockd
  tag: "" # the chart's appVersion if empty
  digest: "" # sha256:…, which wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Above 1 only with store.url.
replicaCount: 1

# lockd's configuration file. It holds hashes of tokens, never a token.
config:
  policies: []
  # While this is empty, the daemon runs and lets nobody in. `lockd token NAME` prints an entry.
  access: []

store:
  # etcd://HOST:PORT,…/PREFIX or consul://HOST:PORT,…/PREFIX. If empty, the embedded store on a volume.
  url: ""
  # A Secret whose keys become variables: ETCDCTL_USER and ETCDCTL_PASSWORD, or CONSUL_HTTP_TOKEN.
  credentialsSecret: ""
  # A Secret with ca.crt, the authority that signed the store's certificate. Turns TLS to the store on.
  caSecret: ""
  # A Secret with tls.crt and tls.key, lockd's client certificate. Turns TLS to the store on.
  clientCertSecret: ""
  # The limit on all state. 0 means half of persistence.size, or 512 in etcd and Consul, or none in S3 or on an existingClaim.
  stateQuotaMiB: 0

state:
  # A Secret whose entry `keys` is the key file, to encrypt state. Restart the pods after changing it.
  keySecret: ""
  s3:
    # s3://BUCKET or s3://BUCKET/PREFIX, to keep the bytes of state there and only a pointer in the store.
    url: ""
    region: ""
    endpoint: "" # for a server other than AWS's
    # A Secret whose keys become variables: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Not needed with a role on serviceAccountName.
    credentialsSecret: ""

# The embedded store's volume. It outlives `helm uninstall`.
persistence:
  size: 10Gi
  storageClass: "" # the cluster's default if empty
  existingClaim: ""

tls:
  # A Secret with tls.crt and tls.key. Without one, tokens and state cross the network in the clear.
  secretName: ""

service:
  type: ClusterIP
  port: 7420
  annotations: {}

# A restart costs every run its renewals for a while, so these put up with a starved process:
# 5 minutes to start, and a stall of 2 minutes.
startupProbe:
  initialDelaySeconds: 0
  periodSeconds: 2
  timeoutSeconds: 10
  failureThreshold: 150
livenessProbe:
  initialDelaySeconds: 0
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 12
readinessProbe:
  initialDelaySeconds: 0
  periodSeconds: 5
  timeoutSeconds: 10
  failureThreshold: 6

# The daemon gives writes that are under way 25 s to finish.
terminationGracePeriodSeconds: 45

# `helm upgrade` first has a Job read the new configuration with the new image, and changes nothing if that fails.
checkBeforeUpgrade: true

podDisruptionBudget:
  enabled: true
  # 0 blocks every drain until a person moves the pod.
  maxUnavailable: 1

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # With tls.secretName, replaces the default: trust that Secret's ca.crt, and expect SERVICE.NAMESPACE.svc.
  tlsConfig: {}

log:
  format: json
  level: info

# No CPU limit, since throttling delays renewals.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

fullnameOverride: ""
serviceAccountName: "" # lockd never calls Kubernetes, and its pod gets no token
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {} # if empty, replicas prefer separate nodes
topologySpreadConstraints: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

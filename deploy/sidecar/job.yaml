# Plain Terraform in a Job, with lockd as a native sidecar (Kubernetes 1.29 or later).
# The root module needs an empty `backend "http" {}`.
apiVersion: batch/v1
kind: Job
metadata:
  name: apply-network
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1800
      # lockd sees Terraform only in one process namespace, and under one user and group.
      shareProcessNamespace: true
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: lockd
          image: lockd:devel
          restartPolicy: Always # starts before the run and stops after it
          # Sidecars exclude each other only through a shared store. NEVER give each its own embedded one.
          args: [serve, "--store=etcd://etcd.lockd.svc:2379/lockd"]
          envFrom:
            - secretRef:
                name: lockd-store # ETCDCTL_USER and ETCDCTL_PASSWORD, which the run can read too
          # The kubelet's HTTP probes cannot reach loopback.
          startupProbe:
            exec:
              command: [lockd, status, startup-probe]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: terraform
          image: hashicorp/terraform:1.15
          workingDir: /workspace
          command:
            - sh
            - -ec
            - |
              terraform init -input=false -from-module="$ROOT_MODULE"
              exec terraform apply -input=false -auto-approve -lock-timeout=10m
          env:
            - {name: ROOT_MODULE, value: "git::https://example.com/infra.git//network"}
            - {name: HOME, value: /tmp}
            - {name: TF_HTTP_ADDRESS, value: "http://127.0.0.1:7420/tf/prod/network"}
            - {name: TF_HTTP_LOCK_ADDRESS, value: "http://127.0.0.1:7420/tf/prod/network"}
            - {name: TF_HTTP_UNLOCK_ADDRESS, value: "http://127.0.0.1:7420/tf/prod/network"}
            # With an address given, a sidecar that is down fails lockd run, which would otherwise go on without it.
            - {name: LOCKD_ADDR, value: "http://127.0.0.1:7420"}
            # Terraform outlasts a restart of the sidecar.
            - {name: TF_HTTP_RETRY_MAX, value: "120"}
            - {name: TF_HTTP_RETRY_WAIT_MAX, value: "2"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
      volumes:
        - name: workspace
          emptyDir: {}

# Values for gha-runner-scale-set, the chart of GitHub's Actions Runner Controller; add them to your own.
# Steps must run in the runner's container. Those of a `container:` job are out of the sidecar's reach.
template:
  spec:
    terminationGracePeriodSeconds: 1800
    # lockd sees Terraform only in one process namespace, and under one user and group.
    shareProcessNamespace: true
    securityContext:
      runAsUser: 1001 # the user of GitHub's runner image
      runAsGroup: 1001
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
      - name: runner
        image: actions-runner # put your runner image here
        command: [/home/runner/run.sh]
        env:
          # With an address given, a sidecar that is down fails lockd run, which would otherwise go on without it.
          - {name: LOCKD_ADDR, value: "http://127.0.0.1:7420"}
          # Terraform outlasts a restart of the sidecar.
          - {name: TF_HTTP_RETRY_MAX, value: "120"}
          - {name: TF_HTTP_RETRY_WAIT_MAX, value: "2"}

# Removes the locks of dead runs every five minutes, so that plain Terraform gets in again after a lost machine.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: lockd-reap
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # the next job is the retry
      activeDeadlineSeconds: 280
      template:
        spec:
          restartPolicy: Never
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: reap
              image: lockd:devel
              args: [reap, "s3://acme-state"]
              # The credentials, such as AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
              # With a service account that has a role, set serviceAccountName instead.
              envFrom:
                - secretRef:
                    name: lockd-reap
              resources:
                requests: {cpu: 50m, memory: 64Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]

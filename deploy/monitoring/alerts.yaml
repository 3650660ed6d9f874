# Each alert has an entry of its name in docs/operate/monitoring.md. Daemons with one job and namespace count as one lockd.
groups:
  - name: lockd
    rules:
      - alert: LockdDown
        expr: up{job="lockd"} == 0 or absent(up{job="lockd"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A lockd daemon does not answer. Runs that reach no other will lose their leases.

      - alert: LockdStoreDown
        expr: sum without (operation) (increase(lockd_store_errors_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Calls from lockd to its store keep failing.

      # A client hangs up on a renewal that takes too long, so a store that hangs shows as abandoned.
      - alert: LockdRenewalsFailing
        expr: |
          (sum by (job, namespace) (increase(lockd_renewals_total{result=~"error|abandoned"}[5m])) >= 5)
            / sum by (job, namespace) (increase(lockd_renewals_total[5m])) > 0.1
        labels: {severity: critical}
        annotations:
          summary: Over a tenth of renewals fail. Live runs may lose their leases.

      - alert: LockdWriteRefused
        expr: sum by (job, namespace) (increase(lockd_state_writes_total{result="refused"}[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A run wrote state without holding the lock. Its write was kept aside, and the state may lack resources.

      - alert: LockdWriteFailed
        expr: sum by (job, namespace) (increase(lockd_state_writes_total{result=~"error|invalid"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A write of state was not stored. Unless a retry worked, only the run has that state.

      - alert: LockdBackupFailed
        expr: |
          sum by (job, namespace) (increase(lockd_backups_total{result!="made"}[1h])) > 0
            unless sum by (job, namespace) (increase(lockd_backups_total{result="made"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A backup failed, and none has been made in the last hour.

      - alert: LockdLeasesDying
        expr: sum by (job, namespace) (increase(lockd_endings_total{end=~"crashed|expired|timed_out"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Three or more runs crashed, expired or timed out within an hour.

      # The wait lets a job's own retry make it good.
      - alert: LockdUncleanEndings
        expr: max by (job, namespace) (lockd_unclean_endings) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An apply did not finish, and nobody has acknowledged it. Infrastructure may exist outside the state.

      - alert: LockdNotificationsFailing
        expr: |
          sum by (job, namespace) (increase(lockd_notifications_total{result="failed"}[5m])) > 0
            or sum by (job, namespace) (increase(lockd_notifications_total{result="dropped"}[1h])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Notifications do not reach a receiver.

      - alert: LockdQueueLong
        expr: max by (job, namespace) (lockd_waiters) >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Ten or more runs have been waiting for locks for 15 minutes.

      - alert: LockdStoreFilling
        expr: max by (job, namespace) (lockd_state_bytes / (lockd_state_quota_bytes > 0)) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: State takes over 80% of its quota. At 100%, writes fail.

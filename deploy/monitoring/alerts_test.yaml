# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one missed scrape is not an outage, and two are
    interval: 1m
    input_series:
      - {series: 'up{job="lockd", instance="a"}', values: 1 0 1 0 0}
      - {series: 'up{job="lockd", instance="b"}', values: 1+0x4}
      - {series: 'up{job="other"}', values: 0+0x4}
    alert_rule_test:
      - {alertname: LockdDown, eval_time: 1m, exp_alerts: []}
      - alertname: LockdDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: lockd, instance: a}
            exp_annotations:
              summary: A lockd daemon does not answer. Runs that reach no other will lose their leases.

  - name: a daemon whose target is gone is down
    interval: 1m
    input_series:
      - {series: 'up{job="lockd"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: LockdDown, eval_time: 1m, exp_alerts: []}
      - alertname: LockdDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: lockd}
            exp_annotations:
              summary: A lockd daemon does not answer. Runs that reach no other will lose their leases.

  - name: an election passes, and an outage does not
    interval: 1m
    input_series:
      - {series: 'lockd_store_errors_total{job="lockd", operation="get"}', values: 0 0 9+0x8 12+4x10}
    alert_rule_test:
      - {alertname: LockdStoreDown, eval_time: 4m, exp_alerts: []}
      - {alertname: LockdStoreDown, eval_time: 6m, exp_alerts: []}
      - alertname: LockdStoreDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: lockd}
            exp_annotations:
              summary: Calls from lockd to its store keep failing.

  - name: renewals that hang count as failing
    interval: 1m
    input_series:
      - {series: 'lockd_renewals_total{job="lockd", result="renewed"}', values: 0+2x30}
      - {series: 'lockd_renewals_total{job="lockd", result="error"}', values: 0 0 2+0x28}
      - {series: 'lockd_renewals_total{job="lockd", result="abandoned"}', values: 0+0x10 20+20x19}
    alert_rule_test:
      - {alertname: LockdRenewalsFailing, eval_time: 5m, exp_alerts: []}
      - alertname: LockdRenewalsFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: lockd}
            exp_annotations:
              summary: Over a tenth of renewals fail. Live runs may lose their leases.

  - name: a few failures among many renewals pass
    interval: 1m
    input_series:
      - {series: 'lockd_renewals_total{job="lockd", result="renewed"}', values: 0+500x10}
      - {series: 'lockd_renewals_total{job="lockd", result="error"}', values: 0+3x10}
    alert_rule_test:
      - {alertname: LockdRenewalsFailing, eval_time: 10m, exp_alerts: []}

  - name: one refused write is enough, even if the daemon then restarts
    interval: 1m
    input_series:
      - {series: 'lockd_state_writes_total{job="lockd", result="stored"}', values: 0+5x60}
      - {series: 'lockd_state_writes_total{job="lockd", result="refused"}', values: 0+0x5 1 1 0+0x52}
    alert_rule_test:
      - {alertname: LockdWriteRefused, eval_time: 5m, exp_alerts: []}
      - alertname: LockdWriteRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: lockd}
            exp_annotations:
              summary: A run wrote state without holding the lock. Its write was kept aside, and the state may lack resources.
      - {alertname: LockdWriteRefused, eval_time: 45m, exp_alerts: []}

  - name: a state that is too large is a failed write
    interval: 1m
    input_series:
      - {series: 'lockd_state_writes_total{job="lockd", result="refused"}', values: 0+1x10}
      - {series: 'lockd_state_writes_total{job="lockd", result="invalid"}', values: 0+0x5 1+0x4}
    alert_rule_test:
      - {alertname: LockdWriteFailed, eval_time: 5m, exp_alerts: []}
      - alertname: LockdWriteFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: lockd}
            exp_annotations:
              summary: A write of state was not stored. Unless a retry worked, only the run has that state.

  - name: a failed backup is made good by one on any daemon
    interval: 1m
    input_series:
      - {series: 'lockd_backups_total{job="lockd", instance="a", result="error"}', values: 0+0x5 1+0x20}
      - {series: 'lockd_backups_total{job="lockd", instance="b", result="made"}', values: 0+0x15 1+0x10}
    alert_rule_test:
      - alertname: LockdBackupFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: lockd}
            exp_annotations:
              summary: A backup failed, and none has been made in the last hour.
      - {alertname: LockdBackupFailed, eval_time: 20m, exp_alerts: []}

  - name: deaths add up over daemons, and other endings do not count
    interval: 1m
    input_series:
      - {series: 'lockd_endings_total{job="lockd", instance="a", end="released"}', values: 0+9x20}
      - {series: 'lockd_endings_total{job="lockd", instance="a", end="revoked"}', values: 0+1x20}
      - {series: 'lockd_endings_total{job="lockd", instance="a", end="crashed"}', values: 0 1 2+0x18}
      - {series: 'lockd_endings_total{job="lockd", instance="b", end="expired"}', values: 0+0x10 1+0x9}
    alert_rule_test:
      - {alertname: LockdLeasesDying, eval_time: 10m, exp_alerts: []}
      - alertname: LockdLeasesDying
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: lockd}
            exp_annotations:
              summary: Three or more runs crashed, expired or timed out within an hour.

  - name: daemons that share a store report the same queue
    interval: 1m
    input_series:
      - {series: 'lockd_waiters{job="lockd", instance="a"}', values: 6+0x19 10+0x20}
      - {series: 'lockd_waiters{job="lockd", instance="b"}', values: 6+0x19 10+0x20}
    alert_rule_test:
      - {alertname: LockdQueueLong, eval_time: 19m, exp_alerts: []}
      - {alertname: LockdQueueLong, eval_time: 34m, exp_alerts: []}
      - alertname: LockdQueueLong
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: lockd}
            exp_annotations:
              summary: Ten or more runs have been waiting for locks for 15 minutes.

  - name: a store fills only if it has a quota
    interval: 1m
    input_series:
      - {series: 'lockd_state_bytes{job="lockd", namespace="limited"}', values: 80+0x14 81+0x15}
      - {series: 'lockd_state_quota_bytes{job="lockd", namespace="limited"}', values: 100+0x30}
      - {series: 'lockd_state_bytes{job="lockd", namespace="unlimited"}', values: 900+0x30}
      - {series: 'lockd_state_quota_bytes{job="lockd", namespace="unlimited"}', values: 0+0x30}
    alert_rule_test:
      - {alertname: LockdStoreFilling, eval_time: 14m, exp_alerts: []}
      - alertname: LockdStoreFilling
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: lockd, namespace: limited}
            exp_annotations:
              summary: State takes over 80% of its quota. At 100%, writes fail.

  - name: a retry makes an unclean ending good, and otherwise an acknowledgement must
    interval: 1m
    input_series:
      - {series: 'lockd_unclean_endings{job="lockd"}', values: 1+0x9 0+0x9 2+0x19 0+0x5}
    alert_rule_test:
      - {alertname: LockdUncleanEndings, eval_time: 9m, exp_alerts: []}
      - alertname: LockdUncleanEndings
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, job: lockd}
            exp_annotations:
              summary: An apply did not finish, and nobody has acknowledged it. Infrastructure may exist outside the state.
      - {alertname: LockdUncleanEndings, eval_time: 41m, exp_alerts: []}

  - name: one failed notification passes, and a dead receiver does not
    interval: 1m
    input_series:
      - {series: 'lockd_notifications_total{job="lockd", result="failed"}', values: 0 1+0x19 2+1x20}
    alert_rule_test:
      - {alertname: LockdNotificationsFailing, eval_time: 18m, exp_alerts: []}
      - alertname: LockdNotificationsFailing
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: lockd}
            exp_annotations:
              summary: Notifications do not reach a receiver.

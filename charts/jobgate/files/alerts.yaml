groups:
  - name: jobgate
    rules:
      - alert: JobgateDown
        expr: absent(jobgate_ledger_runs)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No jobgate replica is being scraped.
          description: New Jobs run unchecked or are refused, as failurePolicy says, and held Jobs and gated pods stay as they are.
      - alert: JobgateNoReplicaOnDuty
        expr: max(jobgate_on_duty) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No jobgate replica is doing the controller's work.
          description: Held Jobs stay held, and gated pods gated. The Lease jobgate names its holder, which may be a replica that is not being scraped.
      - alert: JobgateAdmissionErrors
        expr: sum by (route) (rate(jobgate_admission_errors_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: jobgate cannot decide some reviews on {{ $labels.route }}.
          description: Those requests follow failurePolicy. The log gives the cause.
      - alert: JobgateAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le, route) (rate(jobgate_admission_duration_seconds_bucket[5m]))) > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The slowest reviews on {{ $labels.route }} take about a second or more.
          description: Check the latency of the API server, and whether jobgate is short of CPU.
      - alert: JobgateHoldStuck
        expr: max(jobgate_oldest_hold_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A Job has been held for over an hour.
          description: Find it with kubectl get jobs -A -l jobgate.dev/held. Its Events say what it waits for, which may be a long wait-timeout or a long run of the same version.
      - alert: JobgateJobStuck
        expr: max(jobgate_stuck_jobs) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The pod of a Job cannot start.
          description: It lacks its image, a Secret, a volume, a node or room in a quota. jobgate status -A names the Job and the cause.
      - alert: JobgatePodGatedTooLong
        expr: max(jobgate_oldest_gated_pod_seconds) > 1800
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A pod has waited for its prerequisites for over half an hour.
          description: Its rollout has stopped. jobgate doctor names the pod, and jobgate explain pod/NAME shows what it waits for.
      # A new pod counts the Jobs that it missed before its first scrape, which increase() cannot see.
      - alert: JobgateBypassed
        expr: sum(increase(jobgate_unchecked_jobs_total[30m])) > 0 or sum(jobgate_unchecked_jobs_total unless count_over_time(jobgate_unchecked_jobs_total[1h] offset 30m)) > 0
        labels:
          severity: warning
        annotations:
          summary: A Job ran that jobgate would have held or stopped.
          description: The API server may be unable to reach the webhook. Run jobgate doctor, and look for Unchecked Events.
      - alert: JobgateSkippingOften
        expr: sum by (ground) (increase(jobgate_skips_total{mode="enforce"}[1h])) > 600
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: jobgate skips over ten Jobs a minute on the ground {{ $labels.ground }}.
          description: A deployer is probably looping. jobgate report -A shows where, and so do DeployerLooping Events.
      - alert: JobgateSavingsStopped
        expr: sum(increase(jobgate_saved_seconds_total{mode="enforce"}[3d])) == 0 and sum(increase(jobgate_saved_seconds_total{mode="enforce"}[7d] offset 3d)) > 3600 and sum(increase(jobgate_runs_recorded_total{outcome="Complete"}[3d])) > 20
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Jobs keep running, and jobgate has saved no time for three days, though it did the week before.
          description: Something may now change on every deploy. jobgate_verdicts_total gives the reason why Jobs ran, and jobgate explain job/NAME what differs.
      - alert: JobgateReconcileErrors
        expr: sum(rate(jobgate_reconcile_errors_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: jobgate keeps failing to record or release a Job.
          description: The log names the Job and the cause.
      - alert: JobgateWatchStale
        expr: max by (resource) (jobgate_watch_staleness_seconds) > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A jobgate replica has lost its watch of {{ $labels.resource }}.
          description: Check its RBAC, its NetworkPolicy and the API server.
      # jobgate renews its one-day certificate with twelve hours left.
      - alert: JobgateCertificateExpiring
        expr: min by (certificate) (jobgate_certificate_expiry_timestamp_seconds) - time() < 8 * 3600
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.certificate }} certificate of jobgate expires within eight hours.
          description: Renewal is failing. Read the log of jobgate, or of whatever issues the mounted certificate.

# docs/alerts.md says what to do for each. Installations are told apart by `namespace`, if they have one.
groups:
  - name: flumen
    rules:
      - alert: FlumenNoGateway
        expr: max by (namespace) (up{job="flumen-gateway"}) == 0 or absent(up{job="flumen-gateway"})
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No gateway answers, so no event is accepted." }

      - alert: FlumenNoWorker
        # An idle fleet may be scaled to zero.
        expr: max by (namespace) (flumen_workers) == 0 and max by (namespace) (flumen_runs_queued) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Runs are queued and no worker is alive." }

      - alert: FlumenRedisUnreachable
        expr: min by (namespace) (flumen_redis_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "A gateway or worker cannot reach a Redis primary." }

      - alert: FlumenRedisCallsFailing
        expr: |
          sum by (namespace) (rate(flumen_redis_unavailable_total[2m])) > 0
            and min by (namespace) (flumen_redis_up) == 1
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Redis is connected, yet calls to it fail." }

      - alert: FlumenServerErrors
        expr: |
          sum by (namespace) (rate(flumen_http_requests_total{status="5xx"}[5m]))
            / sum by (namespace) (rate(flumen_http_requests_total[5m])) > 0.02
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "{{ $value | humanizePercentage }} of requests get a 5xx." }

      - alert: FlumenRedisMemoryHigh
        expr: max by (namespace) (flumen_redis_memory_used_bytes / (flumen_redis_memory_max_bytes > 0)) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Redis is {{ $value | humanizePercentage }} full. Intake stops at 90%." }

      - alert: FlumenRedisMemoryUnbounded
        expr: max by (namespace) (flumen_redis_memory_max_bytes) == 0 and min by (namespace) (flumen_redis_up) == 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Redis has no maxmemory, so nothing stops intake before it is killed." }

      - alert: FlumenBacklogOld
        expr: max by (namespace) (flumen_oldest_queued_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A run has waited {{ $value | humanizeDuration }} for a worker." }

      - alert: FlumenWorkersFull
        # One tenant can fill 90% of a worker, and no more.
        expr: sum by (namespace) (flumen_worker_runs_held) / sum by (namespace) (flumen_worker_capacity) > 0.85
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $value | humanizePercentage }} of the workers' slots are taken." }

      - alert: FlumenCommitsSlow
        expr: histogram_quantile(0.99, sum by (namespace, le) (rate(flumen_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "One commit in a hundred takes over half a second." }

      - alert: FlumenRunsFailing
        expr: |
          (sum by (namespace) (rate(flumen_runs_finished_total{status="failed"}[5m])) > 0.1)
            / sum by (namespace) (rate(flumen_runs_finished_total[5m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $value | humanizePercentage }} of runs fail." }

      - alert: FlumenProcessDown
        expr: up{job=~"flumen-(gateway|worker)"} == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot be scraped." }

      - alert: FlumenMixedVersions
        expr: count by (namespace) (count by (namespace, version) (flumen_build_info)) > 1
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "An upgrade has not finished after an hour." }

      - alert: FlumenBudgetFull
        expr: max by (namespace, budget) (flumen_budget_waiting) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Work has been waiting for {{ $labels.budget }} for 15 minutes." }

      - alert: FlumenTenantOverQuota
        expr: sum by (namespace) (rate(flumen_quota_exceeded_total[2m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "A tenant is over its storage quota, so its events are refused." }

      - alert: FlumenHistoryBehind
        expr: max by (namespace) (flumen_history_lag_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "History is {{ $value | humanizeDuration }} behind, and Redis holds the backlog." }

      - alert: FlumenHistoryErrors
        expr: sum by (namespace) (rate(flumen_history_errors_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Calls to the history database keep failing." }

      - alert: FlumenDispatchRestarted
        expr: sum by (namespace) (increase(flumen_dispatch_restarts_total[10m])) > 0
        labels: { severity: warning }
        annotations: { summary: "A worker's loop that claims and commits runs has panicked." }

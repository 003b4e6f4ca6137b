# For `promtool test rules`. Each alert fires for the namespace `bad`, and stays quiet for `good`.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: the last gateway is lost, not one of two
    interval: 1m
    input_series:
      - { series: 'up{namespace="bad", job="flumen-gateway", instance="a"}', values: 0x20 }
      - { series: 'up{namespace="good", job="flumen-gateway", instance="b"}', values: 0x5 1x15 }
      - { series: 'up{namespace="good", job="flumen-gateway", instance="c"}', values: 1x20 }
    alert_rule_test:
      - { alertname: FlumenNoGateway, eval_time: 1m }
      - alertname: FlumenNoGateway
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: bad }
            exp_annotations: { summary: "No gateway answers, so no event is accepted." }
      - alertname: FlumenProcessDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad, job: flumen-gateway, instance: a }
            exp_annotations: { summary: "a cannot be scraped." }

  - name: no gateway is even discovered
    interval: 1m
    input_series:
      - { series: 'up{job="flumen-worker"}', values: 1x5 }
    alert_rule_test:
      - alertname: FlumenNoGateway
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: flumen-gateway }
            exp_annotations: { summary: "No gateway answers, so no event is accepted." }

  - name: work waits with no worker, while an idle fleet may have none
    interval: 1m
    input_series:
      - { series: 'flumen_workers{namespace="bad"}', values: 0x10 }
      - { series: 'flumen_runs_queued{namespace="bad"}', values: 7x10 }
      - { series: 'flumen_oldest_queued_seconds{namespace="bad"}', values: 0+60x10 }
      - { series: 'flumen_workers{namespace="good"}', values: 0x10 }
      - { series: 'flumen_runs_queued{namespace="good"}', values: 0x10 }
      - { series: 'flumen_oldest_queued_seconds{namespace="good"}', values: 0x10 }
    alert_rule_test:
      - { alertname: FlumenNoWorker, eval_time: 4m }
      - alertname: FlumenNoWorker
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: bad }
            exp_annotations: { summary: "Runs are queued and no worker is alive." }
      - { alertname: FlumenBacklogOld, eval_time: 7m }
      - alertname: FlumenBacklogOld
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "A run has waited 9m 0s for a worker." }

  - name: an outage pages once, and a failover not at all
    interval: 1m
    input_series:
      - { series: 'flumen_redis_up{namespace="bad"}', values: 0x40 }
      - { series: 'flumen_redis_unavailable_total{namespace="bad"}', values: 0+60x40 }
      - { series: 'flumen_redis_memory_max_bytes{namespace="bad"}', values: 0x40 }
      - { series: 'flumen_redis_up{namespace="good"}', values: 1 1 0 1x37 }
      - { series: 'flumen_redis_unavailable_total{namespace="good"}', values: 0 0 9x38 }
    alert_rule_test:
      - alertname: FlumenRedisUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: bad }
            exp_annotations: { summary: "A gateway or worker cannot reach a Redis primary." }
      - { alertname: FlumenRedisCallsFailing, eval_time: 7m }
      - { alertname: FlumenRedisMemoryUnbounded, eval_time: 35m }

  - name: writes fail on a Redis that answers
    interval: 1m
    input_series:
      - { series: 'flumen_redis_up{namespace="bad"}', values: 1x10 }
      - { series: 'flumen_redis_unavailable_total{namespace="bad"}', values: 0+60x10 }
    alert_rule_test:
      - alertname: FlumenRedisCallsFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: bad }
            exp_annotations: { summary: "Redis is connected, yet calls to it fail." }

  - name: server errors count, and refusals do not
    interval: 1m
    input_series:
      - { series: 'flumen_http_requests_total{namespace="bad", status="5xx"}', values: 0+10x20 }
      - { series: 'flumen_http_requests_total{namespace="bad", status="2xx"}', values: 0+90x20 }
      - { series: 'flumen_http_requests_total{namespace="good", status="4xx"}', values: 0+99x20 }
      - { series: 'flumen_http_requests_total{namespace="good", status="5xx"}', values: 0+1x20 }
    alert_rule_test:
      - alertname: FlumenServerErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: bad }
            exp_annotations: { summary: "10% of requests get a 5xx." }

  - name: memory nears its limit
    interval: 1m
    input_series:
      - { series: 'flumen_redis_memory_used_bytes{namespace="bad"}', values: 85x10 }
      - { series: 'flumen_redis_memory_max_bytes{namespace="bad"}', values: 100x10 }
      - { series: 'flumen_redis_memory_used_bytes{namespace="good"}', values: 70x10 }
      - { series: 'flumen_redis_memory_max_bytes{namespace="good"}', values: 100x10 }
    alert_rule_test:
      - alertname: FlumenRedisMemoryHigh
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "Redis is 85% full. Intake stops at 90%." }

  - name: no limit is not a full Redis
    interval: 1m
    input_series:
      - { series: 'flumen_redis_up{namespace="bad"}', values: 1x40 }
      - { series: 'flumen_redis_memory_used_bytes{namespace="bad"}', values: 85x40 }
      - { series: 'flumen_redis_memory_max_bytes{namespace="bad"}', values: 0x40 }
    alert_rule_test:
      - { alertname: FlumenRedisMemoryHigh, eval_time: 31m }
      - alertname: FlumenRedisMemoryUnbounded
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "Redis has no maxmemory, so nothing stops intake before it is killed." }

  - name: one tenant holds all that it may
    interval: 1m
    input_series:
      - { series: 'flumen_worker_runs_held{namespace="bad"}', values: 900x20 }
      - { series: 'flumen_worker_capacity{namespace="bad"}', values: 1000x20 }
      - { series: 'flumen_worker_runs_held{namespace="good"}', values: 500x20 }
      - { series: 'flumen_worker_capacity{namespace="good"}', values: 1000x20 }
    alert_rule_test:
      - alertname: FlumenWorkersFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "90% of the workers' slots are taken." }

  - name: slow commits
    interval: 1m
    input_series:
      - { series: 'flumen_commit_seconds_bucket{namespace="bad", le="0.5"}', values: 0+90x20 }
      - { series: 'flumen_commit_seconds_bucket{namespace="bad", le="1.0"}', values: 0+100x20 }
      - { series: 'flumen_commit_seconds_bucket{namespace="bad", le="+Inf"}', values: 0+100x20 }
      - { series: 'flumen_commit_seconds_bucket{namespace="good", le="0.5"}', values: 0+100x20 }
      - { series: 'flumen_commit_seconds_bucket{namespace="good", le="1.0"}', values: 0+100x20 }
      - { series: 'flumen_commit_seconds_bucket{namespace="good", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - alertname: FlumenCommitsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "One commit in a hundred takes over half a second." }

  - name: many runs fail, not a few in a quiet fleet
    interval: 1m
    input_series:
      - { series: 'flumen_runs_finished_total{namespace="bad", status="failed"}', values: 0+60x20 }
      - { series: 'flumen_runs_finished_total{namespace="bad", status="succeeded"}', values: 0+60x20 }
      - { series: 'flumen_runs_finished_total{namespace="good", status="failed"}', values: 0+1x20 }
      - { series: 'flumen_runs_finished_total{namespace="good", status="succeeded"}', values: 0+1x20 }
    alert_rule_test:
      - alertname: FlumenRunsFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "50% of runs fail." }

  - name: an upgrade stalls
    interval: 1m
    input_series:
      - { series: 'flumen_build_info{namespace="bad", version="0.1.0"}', values: 1x70 }
      - { series: 'flumen_build_info{namespace="bad", version="0.2.0"}', values: 1x70 }
      - { series: 'flumen_build_info{namespace="good", version="0.1.0"}', values: 1x10 }
      - { series: 'flumen_build_info{namespace="good", version="0.2.0"}', values: 1x70 }
    alert_rule_test:
      - alertname: FlumenMixedVersions
        eval_time: 61m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "An upgrade has not finished after an hour." }

  - name: a budget stays full, a tenant stays over its quota, and a loop panics
    interval: 1m
    input_series:
      - { series: 'flumen_budget_waiting{namespace="bad", budget="worker_mail"}', values: 9x20 }
      - { series: 'flumen_budget_waiting{namespace="good", budget="worker_mail"}', values: 9x5 0x15 }
      - { series: 'flumen_quota_exceeded_total{namespace="bad"}', values: 0+60x20 }
      - { series: 'flumen_quota_exceeded_total{namespace="good"}', values: 0 60x20 }
      - { series: 'flumen_dispatch_restarts_total{namespace="bad"}', values: 0x12 1x8 }
      - { series: 'flumen_dispatch_restarts_total{namespace="good"}', values: 0x20 }
    alert_rule_test:
      - alertname: FlumenBudgetFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad, budget: worker_mail }
            exp_annotations: { summary: "Work has been waiting for worker_mail for 15 minutes." }
      - alertname: FlumenTenantOverQuota
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "A tenant is over its storage quota, so its events are refused." }
      - alertname: FlumenDispatchRestarted
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "A worker's loop that claims and commits runs has panicked." }

  - name: the history database stays down, or only restarts
    interval: 1m
    input_series:
      - { series: 'flumen_history_lag_seconds{namespace="bad"}', values: 0+60x20 }
      - { series: 'flumen_history_lag_seconds{namespace="good"}', values: 2x4 60 120 180 2x12 }
      - { series: 'flumen_history_errors_total{namespace="bad"}', values: 0+60x20 }
      - { series: 'flumen_history_errors_total{namespace="good"}', values: 0x4 60 120 180x13 }
    alert_rule_test:
      - { alertname: FlumenHistoryBehind, eval_time: 7m }
      - alertname: FlumenHistoryBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "History is 10m 0s behind, and Redis holds the backlog." }
      - alertname: FlumenHistoryErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: bad }
            exp_annotations: { summary: "Calls to the history database keep failing." }

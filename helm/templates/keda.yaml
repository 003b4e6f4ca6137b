{{- with .Values.keda }}
{{- if .enabled }}
{{- $name := include "flumen.name" $ }}
{{- $gateways := printf `namespace="%s", service="%s-gateway-metrics"` $.Release.Namespace $name }}
{{- $workers := printf `namespace="%s", service="%s-worker-metrics"` $.Release.Namespace $name }}
{{- $triggers := list
  (dict "name" "queued" "threshold" .queuedPerWorker "query" (printf "max(flumen_runs_queued{%s})" $gateways))
  (dict "name" "held" "threshold" .heldPerWorker "query" (printf "sum(flumen_worker_runs_held{%s}) or vector(0)" $workers))
}}
{{- if eq (int .minReplicas) 0 }}
  {{- /* One worker stays while short runs end between scrapes, and comes when an edit is refused.
         A counter that has only just appeared has no rate, hence the last sign. */}}
  {{- $refused := printf `flumen_operations_total{%s, code="NO_WORKER"}` $gateways }}
  {{- $signs := list
    (printf "rate(flumen_runs_finished_total{%s}[2m]) > 0" $workers)
    (printf "rate(flumen_commands_total{%s}[2m]) > 0" $workers)
    (printf "rate(%s[2m]) > 0" $refused)
    (printf "(%s unless %s offset 2m)" $refused $refused)
  }}
  {{- $query := printf "group(%s) or vector(0)" (join " or " $signs) }}
  {{- $triggers = append $triggers (dict "name" "active" "threshold" 1 "query" $query) }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "flumen.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ $name }}-worker
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  pollingInterval: 15
  cooldownPeriod: {{ .cooldownSeconds }}
  triggers:
    {{- range $trigger := $triggers }}
    - type: prometheus
      name: {{ $trigger.name }}
      metadata:
        serverAddress: {{ $.Values.keda.prometheusUrl | quote }}
        query: {{ $trigger.query | quote }}
        threshold: {{ int $trigger.threshold | quote }}
        # The backlog is absent while Redis is unreachable. That is no reason to shrink.
        ignoreNullValues: "false"
      {{- with $.Values.keda.authentication }}
      {{- if .name }}
        authModes: {{ .modes | quote }}
      authenticationRef: { name: {{ .name | quote }} }
      {{- end }}
      {{- end }}
    {{- end }}
    # Workers that keep up have no backlog, however busy they are.
    - type: cpu
      metricType: Utilization
      metadata:
        value: {{ int .cpuPercent | quote }}
{{- end }}
{{- end }}

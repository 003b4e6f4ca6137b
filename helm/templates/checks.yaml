{{- /* Rules across values, which the schema would explain badly. */ -}}
{{- if and .Values.redis.url (not .Values.existingSecret) }}
{{- fail "redis.url needs existingSecret: a Secret with FLUMEN_SECRET_KEY, which you back up. Stored credentials cannot be read without that key." }}
{{- end }}
{{- if regexMatch "://[^/@]*:[^/@]+@" .Values.redis.url }}
{{- fail "redis.url holds a password. Put it in existingSecret, as FLUMEN_REDIS_PASSWORD." }}
{{- end }}
{{- if and .Values.redis.url .Values.networkPolicy.enabled (not .Values.networkPolicy.egress) }}
{{- fail "networkPolicy.egress needs a rule that reaches redis.url." }}
{{- end }}
{{- if and .Values.history.urlSecret .Values.networkPolicy.enabled (not .Values.networkPolicy.egress) }}
{{- fail "networkPolicy.egress needs a rule that reaches the history database." }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "ingress.enabled needs ingress.host." }}
{{- end }}
{{- if and .Values.keda.enabled .Values.worker.autoscaling.enabled }}
{{- fail "keda.enabled and worker.autoscaling.enabled would fight over the workers. Choose one." }}
{{- end }}
{{- if and .Values.keda.enabled (not .Values.keda.prometheusUrl) }}
{{- fail "keda.enabled needs keda.prometheusUrl." }}
{{- end }}
{{- range $name, $scaler := dict "keda" .Values.keda "gateway.autoscaling" .Values.gateway.autoscaling "worker.autoscaling" .Values.worker.autoscaling }}
{{- if gt (int $scaler.minReplicas) (int $scaler.maxReplicas) }}
{{- fail (printf "%s.minReplicas is above its maxReplicas." $name) }}
{{- end }}
{{- end }}
{{- $elsewhere := dict
  "FLUMEN_REDIS" "redis.url" "FLUMEN_REDIS_CA_FILE" "redis.caSecret" "FLUMEN_PUBLIC_URL" "publicUrl"
  "FLUMEN_DRAIN" "worker.drainSeconds" "FLUMEN_GATEWAY_DRAIN" "gateway.drainSeconds"
  "FLUMEN_SANDBOX_PROCESSES" "worker.sandboxProcesses" "FLUMEN_LISTEN" "service.port"
  "FLUMEN_METRICS_LISTEN" "serviceMonitor" "FLUMEN_SECRET_KEY" "existingSecret" "FLUMEN_OPERATOR_KEY" "existingSecret"
  "FLUMEN_REDIS_PASSWORD" "existingSecret" "FLUMEN_SENTINEL_PASSWORD" "existingSecret"
  "FLUMEN_HISTORY" "history.urlSecret"
}}
{{- range $name, $value := $elsewhere }}
{{- if hasKey $.Values.settings $name }}
{{- fail (printf "settings cannot hold %s. Use %s." $name $value) }}
{{- end }}
{{- end }}

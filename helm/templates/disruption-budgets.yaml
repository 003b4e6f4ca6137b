{{- range $component := list "gateway" "worker" }}
{{- $budget := (index $.Values $component).disruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "flumen.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  # No pod is ready while Redis is down, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "flumen.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}

{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- range $component := list "gateway" "worker" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "flumen.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "flumen.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if eq $component "gateway" }}
    - ports: [{ port: http }]
      {{- with $policy.gatewayFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- with $policy.metricsFrom }}
    - ports: [{ port: metrics }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- if not $.Values.redis.url }}
    - ports: [{ port: 6379 }]
      to:
        - podSelector:
            matchLabels: {{- include "flumen.selector" (list $ "redis") | nindent 14 }}
    {{- end }}
    {{- with $policy.egress }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- if eq $component "worker" }}
    # A second wall behind the worker's own address guard.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: { cidr: "2000::/3" }
    {{- with $policy.workerEgress }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- end }}
{{- end }}
{{- if not .Values.redis.url }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "flumen.metadata" (list . "redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "flumen.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 6379 }]
      from:
        {{- range $component := list "gateway" "worker" }}
        - podSelector:
            matchLabels: {{- include "flumen.selector" (list $ $component) | nindent 14 }}
        {{- end }}
{{- end }}
{{- end }}

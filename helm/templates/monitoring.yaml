{{- range $component, $port := dict "gateway" 7072 "worker" 7071 }}
{{- $this := list $ (printf "%s-metrics" $component) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "flumen.metadata" $this | nindent 2 }}
    flumen-job: flumen-{{ $component }}
spec:
  clusterIP: None
  # A pod that has lost Redis is not ready, and that is when its metrics matter.
  publishNotReadyAddresses: true
  selector: {{- include "flumen.selector" (list $ $component) | nindent 4 }}
  ports:
    - { name: metrics, port: {{ $port }}, targetPort: metrics }
{{- if $.Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "flumen.metadata" $this | nindent 2 }}
    {{- with $.Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # The job names that the alerts and the dashboard use, whatever the release is called.
  jobLabel: flumen-job
  selector:
    matchLabels: {{- include "flumen.selector" $this | nindent 6 }}
  endpoints:
    - { port: metrics, interval: {{ $.Values.serviceMonitor.interval }} }
{{- end }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled .Values.serviceMonitor.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "flumen.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Values.serviceMonitor.rules | nindent 2 }}
{{- end }}

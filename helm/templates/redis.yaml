{{- if not .Values.redis.url }}
{{- $redis := .Values.redis.bundled }}
{{- $this := list . "redis" }}
apiVersion: v1
kind: Service
metadata: {{- include "flumen.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "flumen.selector" $this | nindent 4 }}
  ports:
    - { name: redis, port: 6379 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "flumen.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ include "flumen.name" . }}-redis
  replicas: 1
  selector:
    matchLabels: {{- include "flumen.selector" $this | nindent 6 }}
  template:
    metadata:
      # No version among these, so that upgrading Flumen leaves Redis running.
      labels: {{- include "flumen.selector" $this | nindent 8 }}
    spec:
      {{- include "flumen.podSecurity" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $redis.image }}
          command: [redis-server]
          args: [
            --dir, /data, --requirepass, $(REDISCLI_AUTH), --appendonly, "yes", --appendfsync, always,
            --maxmemory, {{ quote $redis.maxmemory }}, --maxmemory-policy, noeviction,
          ]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: {{ include "flumen.secretName" . | quote }}, key: FLUMEN_REDIS_PASSWORD }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 2
          resources: {{- toYaml $redis.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $redis.storage }} }
{{- end }}

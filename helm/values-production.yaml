# A start for production. Copy it, and put in your own names.
image:
  repository: registry.example.com/flumen
existingSecret: flumen
redis:
  url: redis+sentinel://redis-0.redis.redis:26379,redis-1.redis.redis:26379,redis-2.redis.redis:26379/flumen
gateway:
  autoscaling: { enabled: true, minReplicas: 3 }
keda:
  enabled: true
  prometheusUrl: http://prometheus-operated.monitoring:9090
  minReplicas: 3
ingress:
  enabled: true
  host: flumen.example.com
  tlsSecret: flumen-tls
networkPolicy:
  enabled: true
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: redis }
      ports: [{ port: 6379 }, { port: 26379 }]
    # The history database. Add a `to` that names it.
    - ports: [{ port: 5432 }]
serviceMonitor:
  enabled: true

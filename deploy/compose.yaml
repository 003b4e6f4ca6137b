# A fleet on one machine. docs/deploy.md shows how to start it.
name: flumen

x-flumen: &flumen
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  # Any other setting can go in this file too.
  env_file:
    - path: .env
      required: false
  depends_on:
    redis:
      condition: service_healthy
    # Runs go on without the database, so Flumen does not wait for it to be healthy.
    postgres:
      condition: service_started
  restart: unless-stopped
  # The 25 s drain, and time to hand runs back.
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  FLUMEN_REDIS: redis://redis:6379
  FLUMEN_HISTORY: postgres://flumen:${POSTGRES_PASSWORD:-}@postgres:5432/flumen
  FLUMEN_SECRET_KEY: ${FLUMEN_SECRET_KEY:?put one in deploy/.env, made with `openssl rand -base64 32`}

services:
  gateway:
    <<: *flumen
    command: [gateway]
    environment:
      <<: *settings
      FLUMEN_LISTEN: 0.0.0.0:7070
      FLUMEN_METRICS_LISTEN: 0.0.0.0:7072
      FLUMEN_PUBLIC_URL: ${FLUMEN_PUBLIC_URL:-http://localhost:7070}
    ports: ["127.0.0.1:7070:7070"]
    # Uploads are spooled here.
    tmpfs: ["/tmp:size=1g,mode=1777"]

  worker:
    <<: *flumen
    command: [worker]
    environment:
      <<: *settings
      FLUMEN_LISTEN: 0.0.0.0:7071
    deploy:
      replicas: 2

  redis:
    image: redis:7.4-alpine
    command: >-
      redis-server --dir /data --appendonly yes --appendfsync always
      --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: ["redis:/data"]

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: flumen
      POSTGRES_DB: flumen
      # Hexadecimal, because it goes into a URL as it is.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in deploy/.env, made with `openssl rand -hex 16`}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=flumen]
      interval: 2s
      retries: 30
    restart: unless-stopped
    # Parallel queries need more than a container's default of 64 MB.
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    # Anyone on this machine may look, and nobody can sign in.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/flumen.json
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/flumen.json:ro

volumes:
  redis:
  postgres:
  prometheus:

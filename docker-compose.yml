# docs/operations.md says how to run this. The two secrets come from the environment or from .env.
x-redis-url: &redis-url redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD, to letters and digits}@redis:6379/0

x-settings: &settings
  CLUSTERPROOF_REDIS_URL: *redis-url
  CLUSTERPROOF_BLOBS: /blobs
  CLUSTERPROOF_WEBHOOK_HOSTS: ${CLUSTERPROOF_WEBHOOK_HOSTS:-}
  CLUSTERPROOF_MAX_QUEUED_JOBS: ${CLUSTERPROOF_MAX_QUEUED_JOBS:-}
  CLUSTERPROOF_MAX_JOBS_PER_KEY: ${CLUSTERPROOF_MAX_JOBS_PER_KEY:-}
  CLUSTERPROOF_MAX_BYTES_PER_KEY: ${CLUSTERPROOF_MAX_BYTES_PER_KEY:-}
  CLUSTERPROOF_TIME_LIMIT: ${CLUSTERPROOF_TIME_LIMIT:-}
  CLUSTERPROOF_RETENTION_DAYS: ${CLUSTERPROOF_RETENTION_DAYS:-}
  CLUSTERPROOF_LOG_LEVEL: ${CLUSTERPROOF_LOG_LEVEL:-}

x-process: &process
  build: .
  init: true
  volumes:
    - blobs:/blobs
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7.2-alpine
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --save
      - ""
      - --maxmemory-policy
      - noeviction
      - --maxmemory
      - ${REDIS_MEMORY:-4gb}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - redis-data:/data
    restart: unless-stopped
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  api:
    <<: *process
    command: ["api", "--host", "0.0.0.0", "--port", "8000"]
    environment:
      <<: *settings
      CLUSTERPROOF_API_KEY: ${CLUSTERPROOF_API_KEY:?set CLUSTERPROOF_API_KEY}
    ports:
      - ${CLUSTERPROOF_LISTEN:-127.0.0.1:8000}:8000
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 1m

  worker:
    <<: *process
    command: ["worker", "--workers", "1"]
    environment: *settings
    deploy:
      replicas: 2
    stop_grace_period: 30s
    healthcheck:
      test: ["CMD", "clusterproof", "worker", "--check"]
      interval: 30s
      start_period: 1m

volumes:
  redis-data:
  blobs:

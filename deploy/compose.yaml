# DAGSTER_PG_PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: quality-pipeline

x-environment: &environment
  DAGSTER_PG_HOST: postgres
  DAGSTER_PG_PORT: "5432"
  DAGSTER_PG_USER: dagster
  DAGSTER_PG_PASSWORD: ${DAGSTER_PG_PASSWORD:?Choose a password for the database of Dagster}
  DAGSTER_PG_DB: dagster
  DAGSTER_CODE_HOST: code
  DAGSTER_CODE_PORT: "4000"

x-dagster: &dagster
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  environment: *environment
  volumes: ["logs:/var/lib/dagster/storage"]
  depends_on:
    code: {condition: service_healthy}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${DAGSTER_PG_PASSWORD:?Choose a password for the database of Dagster}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dagster]
      interval: 5s
      retries: 24

  # Runs, sensors and schedules execute here, so only this service gets the store and the notification URLs.
  code:
    <<: *dagster
    command: dagster code-server start --host 0.0.0.0 --port 4000 --module-name quality_pipeline.definitions
    environment:
      <<: *environment
      QUALITY_PIPELINE_STORE: ${QUALITY_PIPELINE_STORE:-duckdb:////var/lib/warehouse/warehouse.duckdb}
      QUALITY_PIPELINE_NOTIFY: ${QUALITY_PIPELINE_NOTIFY:-}
      QUALITY_PIPELINE_UI: ${QUALITY_PIPELINE_UI:-http://127.0.0.1:3000}
    volumes: ["logs:/var/lib/dagster/storage", "warehouse:/var/lib/warehouse", "../data:/app/data:ro"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, dagster, api, grpc-health-check, --port, "4000"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  webserver:
    <<: *dagster
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace deploy/workspace.yaml
    # The UI has no login, so its port is published on this machine's loopback alone.
    ports: ["127.0.0.1:3000:3000"]

  daemon:
    <<: *dagster
    command: dagster-daemon run --workspace deploy/workspace.yaml

volumes:
  postgres:
  logs:
  warehouse:

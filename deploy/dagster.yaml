# Dagster's settings for a deployment. The webserver, the daemon and the code location share them.
telemetry:
  enabled: false
nux:
  enabled: false

storage:
  postgres:
    postgres_db:
      scheme: postgresql+psycopg2  # SQLAlchemy's default driver is one that Dagster does not work with
      hostname: {env: DAGSTER_PG_HOST}
      port: {env: DAGSTER_PG_PORT}
      username: {env: DAGSTER_PG_USER}
      password: {env: DAGSTER_PG_PASSWORD}
      db_name: {env: DAGSTER_PG_DB}

concurrency:
  runs:
    max_concurrent_runs: 4
    tag_concurrency_limits:
      # A DuckDB file has one writer at a time. Raise the first limit for a PostgreSQL or Spark store.
      - {key: resource/quality_store, limit: 1}
      - {key: resource/duckdb, limit: 1}
      # Runs started from an asset's page belong to no job, so they have no resource tags.
      - {key: dagster/backfill, limit: 1}

# A run whose machine went down would otherwise hold its place in the queue for ever.
run_monitoring:
  enabled: true
  max_runtime_seconds: 21600

# A run that was killed is tried again. A rejected table is not: the same rows would get the same verdict.
run_retries:
  enabled: true
  max_retries: 1
  retry_on_asset_or_op_failure: false

retention:
  sensor:
    purge_after_days: {skipped: 2, failure: 30, success: 400}

# One slow sensor or schedule does not hold up the others.
sensors: {use_threads: true, num_workers: 4}
schedules: {use_threads: true, num_workers: 4}

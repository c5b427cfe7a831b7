# Dagster's settings for `make dev`, which copies them to .dagster/dagster.yaml once. History is kept in SQLite.
telemetry:
  enabled: false
nux:
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 2
    tag_concurrency_limits:
      # A DuckDB file has one writer at a time.
      - {key: resource/quality_store, limit: 1}
      - {key: resource/duckdb, limit: 1}
      # Runs started from an asset's page belong to no job, so they have no resource tags.
      - {key: dagster/backfill, limit: 1}

# Fails a run that never got as far as starting.
run_monitoring:
  enabled: true

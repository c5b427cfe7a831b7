# Where the webserver and the daemon find the code location, which is a process of its own.
load_from:
  - grpc_server:
      host: {env: DAGSTER_CODE_HOST}
      port: {env: DAGSTER_CODE_PORT}
      location_name: quality_pipeline

load_from:
  - python_module:
      module_name: quality_pipeline.definitions
      location_name: quality_pipeline

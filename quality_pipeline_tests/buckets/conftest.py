from quality_pipeline_tests.orchestration.conftest import automated  # noqa: F401

import pytest

from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.fixtures import fresh_url


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, tmp_path):
    """An empty pipeline folder that builds into each format."""
    return Folder(tmp_path / "pipeline", fresh_url(request.param, request, tmp_path))

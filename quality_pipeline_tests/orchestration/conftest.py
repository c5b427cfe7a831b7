import dagster as dg
import pytest

from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.orchestration.daemon import Daemon


@pytest.fixture
def automated(tmp_path, monkeypatch):
    """From a pipeline's files to its folder and a daemon, for which a file is complete at once."""
    monkeypatch.setenv("QUALITY_PIPELINE_QUIET_SECONDS", "0")
    with dg.DagsterInstance.ephemeral() as instance:

        def start(files):
            folder = Folder(tmp_path).write(files)
            return folder, Daemon(folder, instance)

        yield start

"""The shipped contracts stay as tight as they are."""

from pathlib import Path

import pytest

from quality_pipeline import pipelines
from quality_pipeline_tests.folders import Folder


@pytest.mark.slow
@pytest.mark.integration
def test_the_checks_catch_nine_faults_in_ten(tmp_path):
    folder = Folder(Path(pipelines.__file__).parent, f"duckdb:///{tmp_path / 'store.duckdb'}")
    folder.build()
    run = folder.cli("drill", "--misses", "--min-caught", "90%")
    assert run.exit_code == 0, run.output

import os
import runpy
from contextlib import ExitStack
from unittest.mock import patch

import dagster as dg
import pytest

from quality_pipeline_tests.conftest import ROOT


@pytest.mark.integration
def test_a_run_that_was_under_way_is_failed_and_an_ended_one_is_kept(tmp_path):
    stack, status = runpy.run_path(str(ROOT / "deploy/stack.py")), dg.DagsterRunStatus
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance, patch.dict(os.environ):
        runs = [instance.add_run(dg.DagsterRun("job", status=found)) for found in (status.STARTED, status.SUCCESS)]
        stack["fail_interrupted_runs"](stack["Stack"](tmp_path, ExitStack()))
        assert [instance.get_run_by_id(run.run_id).status for run in runs] == [status.FAILURE, status.SUCCESS]

import os
import runpy
import shutil
import subprocess
from contextlib import ExitStack, suppress
from unittest.mock import patch

import dagster as dg
import psutil
import pytest

from quality_pipeline_tests.conftest import ROOT
from quality_pipeline_tests.folders import Folder


@pytest.mark.integration
def test_a_run_that_was_under_way_is_failed_and_an_ended_one_is_kept(tmp_path):
    stack, status = runpy.run_path(str(ROOT / "deploy/stack.py")), dg.DagsterRunStatus
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance, patch.dict(os.environ):
        runs = [instance.add_run(dg.DagsterRun("job", status=found)) for found in (status.STARTED, status.SUCCESS)]
        stack["fail_interrupted_runs"](stack["Stack"](tmp_path, ExitStack()))
        assert [instance.get_run_by_id(run.run_id).status for run in runs] == [status.FAILURE, status.SUCCESS]


HELD = {
    "shop/sales.yml": "source: ../inbox/sales.csv\ncolumns: {amount: {type: integer}}",
    "shop/assets.py": """
        import time
        from pathlib import Path
        import quality_pipeline as qp

        @qp.table
        def copied(sales):
            if not Path("reached").exists():
                Path("reached").touch()
                time.sleep(600)
            return sales
        """,
    "location.py": "import quality_pipeline as qp\ndefs = qp.load_pipeline('shop')",
    "inbox/sales.csv": "amount\n5\n",
}


@pytest.mark.slow
@pytest.mark.integration
def test_a_restart_of_the_code_service_during_a_run_is_told_and_holds_nothing_up(tmp_path, webhook, monkeypatch):
    """On the settings of `make dev`, where Dagster itself neither times a run out nor tries it again."""
    deploy, folder = runpy.run_path(str(ROOT / "deploy/stack.py")), Folder(tmp_path).write(HELD)
    home, port = tmp_path / "home", deploy["free_port"]()
    home.mkdir()
    shutil.copyfile(ROOT / "deploy/local.yaml", home / "dagster.yaml")
    settings = {"NOTIFY": webhook.url, "SENSOR_SECONDS": "1", "QUIET_SECONDS": "0", "STORE": folder.url}
    for name, value in settings.items():
        monkeypatch.setenv(f"QUALITY_PIPELINE_{name}", value)
    monkeypatch.setenv("DAGSTER_CODE_HOST", "127.0.0.1")
    monkeypatch.setenv("DAGSTER_CODE_PORT", str(port))
    code = ["dagster", "code-server", "start", "-h", "127.0.0.1", "-p", str(port), "-f", "location.py"]

    with dg.DagsterInstance.from_config(str(home)) as instance, ExitStack() as held:
        stack = deploy["Stack"](home, held)

        def statuses():
            return [run.status.value for run in reversed(instance.get_runs())]

        with subprocess.Popen(code, cwd=tmp_path, env=stack.environment, start_new_session=True) as first:
            try:
                stack.wait_until(lambda: deploy["listens"](port), "The code location")
                stack.start("daemon", ["dagster-daemon", "run", "-w", ROOT / "deploy/workspace.yaml"])
                stack.wait_until((tmp_path / "reached").exists, "The run")
                assert statuses() == ["STARTED"] and not webhook.received
            finally:  # as when a container is replaced
                for process in [service := psutil.Process(first.pid), *service.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
        stack.start("code", code, cwd=tmp_path)
        stack.wait_until(lambda: statuses() == ["FAILURE", "SUCCESS"], "The second run")
        assert folder.rows("copied") == [(5,)]

        folder.write({"inbox/sales.csv": "amount\n7\n"})
        stack.wait_until(lambda: statuses() == ["FAILURE", "SUCCESS", "SUCCESS"] and webhook.received[1:], "A new run")
        assert folder.rows("copied") == [(7,)]
    assert webhook.titles == ["Job shop_tables crashed", "Job shop_tables recovered"]
    assert "lost its process" in webhook.received[0]["message"]

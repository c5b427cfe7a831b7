"""`dagster dev` on the shipped code location, in a real browser."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

import quality_pipeline as qp
from quality_pipeline_tests.conftest import ROOT

pytestmark = [pytest.mark.integration, pytest.mark.slow]

WAIT_MS = 300_000


@pytest.fixture
def ui(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "dagster.yaml").write_text((ROOT / "deploy/local.yaml").read_text())
    programs, store = Path(sys.executable).parent, f"duckdb:///{tmp_path}/warehouse.duckdb"
    settings = {
        "DAGSTER_HOME": str(tmp_path),
        "QUALITY_PIPELINE_STORE": store,
        "PATH": f"{programs}:{os.environ['PATH']}",
    }
    command = [programs / "dagster", "dev", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | settings, start_new_session=True) as server:
        try:
            deadline = time.monotonic() + WAIT_MS / 1000
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/server_info").close()
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}", qp.open_store(store)
        finally:
            server.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                server.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_a_run_launched_from_the_ui_ends_green_with_its_checks(ui, browser):
    address, store = ui
    page = browser.new_page()
    page.set_default_timeout(WAIT_MS)
    page.route(lambda url: not url.startswith(address), lambda route: route.abort())
    page.goto(f"{address}/locations/quality_pipeline/asset-groups/scores")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Launched run").wait_for()
    page.goto(f"{address}/runs")
    page.get_by_text("Success", exact=True).first.wait_for()
    page.goto(f"{address}/assets/clean_scores?view=checks")
    page.get_by_text("age_min").first.wait_for()
    page.get_by_text("Passed").first.wait_for()
    assert len(store.read("multiplied_scores")) == 186

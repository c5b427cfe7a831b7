"""The real daemon, webserver and code location on PostgreSQL storage, started as `make stack` starts them."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from quality_pipeline_tests.conftest import ROOT
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.servers.postgres import binaries, missing
from quality_pipeline_tests.servers.webhook import SECRET

pytestmark = [pytest.mark.integration, pytest.mark.slow]

FILES = {
    "shop/sales.yml": """
        source: ../inbox/{partition}.csv
        timezone: Europe/Amsterdam
        partitions: {every: day, column: day, start: 2024-01-01}
        columns:
          day: {type: date, required: true}
          amount: {type: integer, min: 0}
        """,
    "shop/total.sql": "SELECT sum(amount) AS total FROM sales",
    "clock/beat.sql": "SELECT 1 AS one",
    "clock/beat.yml": "{timezone: Asia/Kathmandu, schedule: '* * * * *'}",
    "location.py": """
        from pathlib import Path
        import quality_pipeline as qp
        defs = qp.load_pipeline(Path(__file__).parent)
        """,
}
RUNS = "{ runsOrError { ... on Runs { results { id jobName status tags { key value } } } } }"
TICKS = """{ repositoriesOrError { ... on RepositoryConnection { nodes { sensors {
    name sensorState { ticks(limit: 500, statuses: [SKIPPED, SUCCESS, FAILURE]) { status timestamp } } } } } } }"""


class Running:
    def __init__(self, process, home, port):
        self.process, self.home, self.url = process, home, f"http://127.0.0.1:{port}"

    def ask(self, query):
        body = json.dumps({"query": query}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
            return json.load(answer)["data"]

    def runs(self, job):
        return [run for run in self.ask(RUNS)["runsOrError"]["results"] if run["jobName"] == job][::-1]

    def statuses(self, job):
        return [run["status"] for run in self.runs(job)]

    def until(self, condition, every=1):
        deadline = time.monotonic() + 240
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.logs()[-6000:]
            time.sleep(every)

    def let_sensors_look_twice(self):
        start = time.time()

        def looked():
            (repository,) = self.ask(TICKS)["repositoriesOrError"]["nodes"]
            ticks = [
                sensor["sensorState"]["ticks"]
                for sensor in repository["sensors"]
                if sensor["name"].endswith(("_arrivals", "_alerts"))
            ]
            since = [[tick["status"] for tick in own if tick["timestamp"] > start] for own in ticks]
            assert not any("FAILURE" in own for own in since), self.logs()[-6000:]
            return all(len(own) >= 2 for own in since)

        self.until(looked)

    def logs(self):
        return "".join(log.read_text() for log in sorted(self.home.glob("*.log"), key=lambda log: log.stem == "daemon"))


@contextmanager
def stack(folder, home, webhook):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DAGSTER_PG_")} | {
        "QUALITY_PIPELINE_NOTIFY": webhook.url,
        "QUALITY_PIPELINE_SENSOR_SECONDS": "1",
        "QUALITY_PIPELINE_QUIET_SECONDS": "2",
    }
    command = [sys.executable, ROOT / "deploy/stack.py", "location.py", "--home", home, "--port", str(port)]
    with subprocess.Popen(command, cwd=folder.path, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("Dagster is at")
            yield Running(process, home, port)
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture
def home():
    """Outside pytest's own folder, which the user that PostgreSQL runs as may not enter."""
    if not binaries():
        missing("PostgreSQL's initdb is not installed")
    with tempfile.TemporaryDirectory(prefix="quality-stack-") as temporary:
        os.chmod(temporary, 0o711)
        yield Path(temporary)


def test_files_are_published_or_alerted_once_and_a_schedule_ticks(tmp_path, home, webhook):
    folder = Folder(tmp_path).write(FILES)
    with stack(folder, home, webhook) as running:
        folder.write({"inbox/2024-01-01.csv": "day,amount\n2024-01-01,5\n2024-01-01,7\n"})
        running.until(lambda: running.statuses("shop_by_day") == ["SUCCESS"])
        assert folder.rows("total") == [(12,)]

        folder.write({"inbox/2024-01-01.csv": "day,amount\n2024-01-01,-98765\n"})
        running.until(lambda: running.statuses("shop_by_day") == ["SUCCESS", "FAILURE"] and webhook.received)
        assert [amount for _, amount in folder.rows("sales")] == [5, 7]
        (alert,) = webhook.received
        assert alert["title"] == "sales[2024-01-01] was rejected"
        assert "amount_min: 1 row" in alert["message"] and "-98765" not in alert["message"].split("http")[0]
        assert f"{running.url}/runs/{running.runs('shop_by_day')[1]['id']}" in alert["message"]

        running.until(lambda: "SUCCESS" in running.statuses("clock_tables"))
        assert {"key": "dagster/schedule_name", "value": "beat_schedule"} in running.runs("clock_tables")[0]["tags"]
        assert folder.rows("beat") == [(1,)]
        running.let_sensors_look_twice()  # an alert is sent before its tick is saved

    with stack(folder, home, webhook) as running:
        running.let_sensors_look_twice()
        assert running.statuses("shop_by_day") == ["SUCCESS", "FAILURE"]
        assert [title for title in webhook.titles if "sales" in title] == ["sales[2024-01-01] was rejected"]

        folder.write({"inbox/2024-01-01.csv": "day,amount\n2024-01-01,9\n"})
        running.until(lambda: "sales[2024-01-01] recovered" in webhook.titles)
        running.until(lambda: running.statuses("shop_by_day") == ["SUCCESS", "FAILURE", "SUCCESS"])
        assert folder.rows("total") == [(9,)]
        assert SECRET not in running.logs()
    assert not list(home.rglob("*.db")), "Dagster's history went to SQLite"

"""Every other command, timed once as a whole process, on the shipped pipelines, real sales and generated payments.

Run `python -m benchmarks.features [PART...]`. It needs Online Retail in ../shared/data, and PostgreSQL's server
programs. CPU seconds leave out a server's.
"""

from __future__ import annotations

import json
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from benchmarks import ROOT, lifecycle
from benchmarks.commands import timed, written
from benchmarks.environments import VARIABLES, compile_toolkit
from quality_pipeline_tests.deploy.test_stack import Running
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.gate.test_online_retail import COLUMNS, DAILY, TOTAL
from quality_pipeline_tests.reports.html.test_scale import a_year_of
from quality_pipeline_tests.servers.postgres import cluster

RETAIL = ROOT.parent / "shared" / "data" / "online-retail"
PANDAS_TABLE = "import quality_pipeline as qp\n\n@qp.table\ndef copied(sales):\n    return sales\n"
CHECKS = {
    "negative.sql": "SELECT * FROM sales WHERE Quantity < 0",
    "dates.sql": "SELECT InvoiceNo FROM sales GROUP BY 1 HAVING max(InvoiceDate) - min(InvoiceDate) > INTERVAL 1 DAY",
}
REPOSITORIES = "{ repositoriesOrError { ... on RepositoryConnection { nodes { name location { name } } } } }"
LAUNCH = 'mutation { launchRun(executionParams: {selector: {%s, jobName: "scores_tables"}}) { __typename } }'


def shipped(scratch: Path) -> None:
    store = f"--store=duckdb:///{scratch}/shipped.duckdb"
    timed("Shipped pipelines: `build`", "build", store)
    timed("Shipped pipelines: `status`, which loads the code location", "status", store)
    timed("Shipped pipelines: `report`", "report", store, "--output", scratch / "shipped.html")
    timed("Shipped pipelines: `drill`", "drill", store)
    timed("200 rows: `profile`", "profile", ROOT / "data" / "scores.csv")


def whole_year(scratch: Path) -> None:
    files = {"sales.yml": f"source: {RETAIL}/*.csv{COLUMNS}", "assets.py": PANDAS_TABLE}
    folder = written(scratch / "year", files)
    stores = {kind: f"{kind}:///{scratch}/{kind}-store" for kind in ("duckdb", "parquet", "csv", "sqlite")}
    with cluster() as server:
        for kind, url in (stores | {"postgresql": server.url()}).items():
            timed(f"Year: `build` with a pandas table, on {kind}", "build", folder, "--store", url)
    store = f"--store={stores['duckdb']}"
    timed("Year: `sql-checks`, two files", "sql-checks", written(scratch / "checks", CHECKS), store)
    timed("Year: `profile`", "profile", RETAIL / "*.csv")
    timed("Year: `drill`", "drill", folder, store, "--select=sales")


def backfill(scratch: Path) -> None:
    contract = f"source: {RETAIL}/{{partition}}.csv{DAILY}{COLUMNS}max_quarantined: 100%"
    folder = written(scratch / "daily", {"sales.yml": contract, "total.sql": TOTAL})
    days = json.loads(timed("374 days: `build`", "build", folder, "--format=json"))["tables"][:-1]
    open_days = [day for day in days if day["rows"]]
    for title, some in (("first", open_days[:30]), ("last", open_days[-30:])):
        rows, seconds = (statistics.median(day[key] for day in some) for key in ("rows", "seconds"))
        print(f"| 374 days: the gate's median for the {title} 30, of {rows:,.0f} rows | {seconds:.3f} | |")
    timed("374 days: `build`, nothing changed", "build", folder)
    timed("374 days: `status`", "status", folder)
    timed("374 days: `report`", "report", folder, "--output", scratch / "daily.html")


def from_the_ui(scratch: Path) -> None:
    """Through the request that the UI's Launch button sends, until Dagster reports the run's success."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home = written(scratch / "home", {"dagster.yaml": (ROOT / "deploy" / "local.yaml").read_text()})
    variables = VARIABLES | {"DAGSTER_HOME": str(home), "QUALITY_PIPELINE_STORE": f"duckdb:///{home}/ui.duckdb"}
    command = [sys.executable, "-m", "dagster", "dev", "--host=127.0.0.1", f"--port={port}"]
    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # Dagster ignores SIGTERM if it inherits an ignored SIGINT, as a script's background job does.
    hear = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=ROOT, env=variables, preexec_fn=hear, **quiet) as process:
        dagster = Running(process, home, port)

        def loaded() -> list[dict]:
            with suppress(OSError):
                return dagster.ask(REPOSITORIES)["repositoriesOrError"]["nodes"]
            return []

        try:
            dagster.until(loaded, every=0.1)
            print(f"| `dagster dev` until the code location is loaded | {time.perf_counter() - start:.1f} | |")
            (repository,), start = loaded(), time.perf_counter()
            where = (
                f'repositoryLocationName: "{repository["location"]["name"]}", repositoryName: "{repository["name"]}"'
            )
            dagster.ask(LAUNCH % where)
            dagster.until(lambda: dagster.statuses("scores_tables") == ["SUCCESS"], every=0.25)
            print(f"| The `scores` pipeline, launched from the UI | {time.perf_counter() - start:.1f} | |", flush=True)
        finally:
            process.terminate()


def many_tables(scratch: Path) -> None:
    columns = "columns: {id: {type: integer, required: true, unique: true}, n: {type: integer, min: 0}}"
    files = {"rows.csv": "id,n\n" + "".join(f"{number},1\n" for number in range(1000))}
    files |= {f"t{index}.yml": ("source: rows.csv\n" if index < 20 else "") + columns for index in range(200)}
    files |= {f"t{index}.sql": f"SELECT id, n + 1 AS n FROM t{index - 20}" for index in range(20, 200)}
    folder = written(scratch / "many", files)
    timed("200 tables of 1,000 rows: `build`", "build", folder)
    timed("200 tables of 1,000 rows: `build`, nothing changed", "build", folder)


def long_history(scratch: Path) -> None:
    a_year_of(Folder(folder := scratch / "history"))
    timed("200 tables with a year of days: `report`", "report", folder, "--output", scratch / "history.html")


PARTS = {
    part.__name__: part
    for part in (
        *(shipped, from_the_ui, whole_year, backfill, many_tables, long_history),
        *(lifecycle.replaced, lifecycle.growing, lifecycle.formats, lifecycle.open_tables, lifecycle.interfaces),
        *(lifecycle.kept_versions, lifecycle.side_by_side),
    )
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(PARTS)))
def main(names: tuple[str, ...]) -> None:
    """Time the named parts, or all, and print a table."""
    compile_toolkit()
    print("| Work | Seconds | CPU seconds |\n|---|--:|--:|")
    for name in names or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))


if __name__ == "__main__":
    main()

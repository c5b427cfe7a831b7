"""Every other command, timed once as a whole process, on the shipped pipelines and on a year of real sales.

Run `python -m benchmarks.features`. It needs Online Retail in ../shared/data, and PostgreSQL's server programs.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import ROOT
from quality_pipeline_tests.gate.test_online_retail import COLUMNS, DAILY, TOTAL
from quality_pipeline_tests.servers.postgres import cluster

RETAIL = ROOT.parent / "shared" / "data" / "online-retail"
PANDAS_TABLE = "import quality_pipeline as qp\n\n@qp.table\ndef copied(sales):\n    return sales\n"
CHECKS = {
    "negative.sql": "SELECT * FROM sales WHERE Quantity < 0",
    "dates.sql": "SELECT InvoiceNo FROM sales GROUP BY 1 HAVING max(InvoiceDate) - min(InvoiceDate) > INTERVAL 1 DAY",
}


def timed(title: str, *arguments: object) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "quality_pipeline.cli", *map(str, arguments)]
    output = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    print(f"| {title} | {time.perf_counter() - start:.1f} |", flush=True)
    return output


def written(folder: Path, files: dict[str, str]) -> Path:
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def shipped(scratch: Path) -> None:
    store = f"--store=duckdb:///{scratch}/shipped.duckdb"
    timed("Shipped pipelines: `build`", "build", store)
    timed("Shipped pipelines: `status`, which loads the code location", "status", store)
    timed("Shipped pipelines: `report`", "report", store, "--output", scratch / "shipped.html")
    timed("Shipped pipelines: `drill`", "drill", store)
    timed("200 rows: `profile`", "profile", ROOT / "data" / "scores.csv")


def whole_year(scratch: Path, postgres: str) -> None:
    files = {"sales.yml": f"source: {RETAIL}/*.csv{COLUMNS}", "assets.py": PANDAS_TABLE}
    folder = written(scratch / "year", files)
    stores = {kind: f"{kind}:///{scratch}/{kind}-store" for kind in ("duckdb", "parquet", "csv", "sqlite")}
    for kind, url in (stores | {"postgresql": postgres}).items():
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
        print(f"| 374 days: the gate's median for the {title} 30, of {rows:,.0f} rows | {seconds:.3f} |")
    timed("374 days: `build`, nothing changed", "build", folder)
    timed("374 days: `status`", "status", folder)
    timed("374 days: `report`", "report", folder, "--output", scratch / "daily.html")


def many_tables(scratch: Path) -> None:
    columns = "columns: {id: {type: integer, required: true, unique: true}, n: {type: integer, min: 0}}"
    files = {"rows.csv": "id,n\n" + "".join(f"{number},1\n" for number in range(1000))}
    files |= {f"t{index}.yml": ("source: rows.csv\n" if index < 20 else "") + columns for index in range(200)}
    files |= {f"t{index}.sql": f"SELECT id, n + 1 AS n FROM t{index - 20}" for index in range(20, 200)}
    folder = written(scratch / "many", files)
    timed("200 tables of 1,000 rows: `build`", "build", folder)
    timed("200 tables of 1,000 rows: `build`, nothing changed", "build", folder)


if __name__ == "__main__":
    print("| Work | Seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as name:
        shipped(Path(name))
        with cluster() as server:
            whole_year(Path(name), server.url())
        backfill(Path(name))
        many_tables(Path(name))

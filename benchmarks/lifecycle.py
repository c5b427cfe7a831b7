"""A table's life, from its first build to `drop`, on generated payments: text keys, decimals, times and free text.

These are parts of `python -m benchmarks.features`. No other benchmark has such rows, so nothing is tuned to them.
"""

from __future__ import annotations

import json
from pathlib import Path

import duckdb

from benchmarks import data, rules
from benchmarks.commands import timed, timed_python, written
from benchmarks.job import SUMMARY, Job
from benchmarks.tools.ours import declaration
from quality_pipeline_tests.servers.postgres import cluster

SIZES = (1_000, 1_000_000)
COLUMNS = """
columns:
  payment_id: {type: string, required: true, unique: true, pattern: "[0-9a-f]{32}"}
  merchant: {type: integer, required: true}
  amount: {type: "decimal(12,2)", min: 0}
  status: {type: string, allowed: [open, settled, refunded]}
  updated_at: {type: timestamp, required: true}
  memo: {type: string, max_length: 80}
"""
TOTALS = "SELECT merchant, count(*) AS payments, sum(amount) AS amount FROM payments GROUP BY merchant"
MATERIALIZE = """
import sys, dagster as dg, quality_pipeline as qp
defs = qp.load_pipeline(sys.argv[1], sys.argv[2])
assert dg.materialize(defs.assets, resources=defs.resources).success
"""
TEST = """
from pathlib import Path

def test_totals(materialize):
    assert len(materialize(Path(__file__).parent.parent)["totals"])
"""


def payments(rows: int, day: int = 0, *, changed_only: bool = False, faults: bool = False) -> str:
    """A query. Each later `day` changes one row in a hundred. With `faults`, a tenth of those are negative."""
    changed = f"({day} > 0 AND n % 100 = {day})"
    sign = f"if({faults} AND n % 1000 = {day}, -1, 1)"
    return f"""
        SELECT md5(n::text) AS payment_id, (hash(n) % 5000)::bigint AS merchant,
               ({sign} * (1 + hash(n, 1) % 99999 + {changed}::int) / 100)::decimal(12, 2) AS amount,
               ['open', 'settled', 'refunded'][(hash(n, 2) % 3)::int + 1] AS status,
               TIMESTAMP '2025-01-01' + to_seconds(n) + to_days({changed}::int * {day}) AS updated_at,
               if(n % 7 = 0, NULL, 'Invoice ' || hash(n, 3) % 100000 || ' for Zoë, "by card"') AS memo
        FROM range({rows}) AS t(n) WHERE {changed} OR NOT {changed_only}
    """


def deliver(file: Path, query: str, options: str = "") -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(f"COPY ({query}) TO '{file}' {options}")
    return file


def pipeline(folder: Path, source: str = "payments.parquet", settings: str = "") -> Path:
    return written(folder, {"payments.yml": f"source: {source}\n{settings}{COLUMNS}", "totals.sql": TOTALS})


def replaced(scratch: Path) -> None:
    for rows in SIZES:
        folder, of = pipeline(scratch / f"replaced-{rows}"), f"{rows:,} payments:"
        file = deliver(folder / "payments.parquet", payments(rows))
        timed(f"{of} `build`", "build", folder)
        timed(f"{of} `build`, nothing changed", "build", folder)
        deliver(file, payments(rows, 1))
        timed(f"{of} `plan`, 1% changed", "plan", folder)
        timed(f"{of} `build --together`, 1% changed", "build", folder, "--together")
        for command in ("versions", "diff"):
            timed(f"{of} `{command}`", command, "payments", folder)
        timed(f"{of} `status`", "status", folder)
        timed(f"{of} `report`", "report", folder, "--output", scratch / "payments.html")
        timed(f"{of} `rollback`", "rollback", "payments", folder, "--reason=timing")
        deliver(file, payments(rows, 2, faults=True))
        timed(f"{of} `build`, rejected", "build", folder, code=1)
        timed(f"{of} `waive`", "waive", "payments", "amount_min", folder, "--reason=timing")
        timed(f"{of} `drop`", "drop", "totals", folder, "--yes")


def growing(scratch: Path) -> None:
    for rows, write in ((rows, write) for rows in SIZES for write in ("merge", "history")):
        settings = f"write: {{{write}: [payment_id], newest: updated_at}}\non_failure: quarantine\nmax_quarantined: 50%"
        folder, of = pipeline(scratch / f"{write}-{rows}", "in/*.parquet", settings), f"{rows:,} payments, `{write}`:"
        deliver(folder / "in" / "0.parquet", payments(rows))
        timed(f"{of} the first load", "build", folder)
        deliver(folder / "in" / "1.parquet", payments(rows, 1, changed_only=True, faults=True))
        timed(f"{of} a batch of 1%", "build", folder)
        if write == "merge":
            contract = folder / "payments.yml"
            contract.write_text(contract.read_text().replace(", min: 0", ""))
            timed(f"{of} `replay`", "replay", "payments", folder)


def formats(scratch: Path) -> None:
    import openpyxl

    contract = written(scratch / "formats", {"payments.yml": COLUMNS}) / "payments.yml"
    for rows in (SIZES[0], SIZES[1] // 40):
        book = openpyxl.Workbook(write_only=True)
        sheet, found = book.create_sheet(), duckdb.sql(payments(rows))
        for row in (found.columns, *found.fetchall()):
            sheet.append(row)
        book.save(file := contract.with_name("payments.xlsx"))
        timed(f"{rows:,} payments: `check` of a workbook", "check", file, "--contract", contract)
    for rows in (SIZES[0], SIZES[1] // 4):
        for kind, name, options in (("JSON lines", "p.jsonl", ""), ("a JSON array", "p.json", "(ARRAY true)")):
            file = deliver(contract.with_name(name), payments(rows), options)
            timed(f"{rows:,} payments: `check` of {kind}", "check", file, "--contract", contract)


def open_tables(scratch: Path) -> None:
    for rows, kind in ((rows, kind) for rows in SIZES for kind in ("Delta", "Iceberg")):
        folder, of = pipeline(scratch / f"{kind}-{rows}"), f"{rows:,} payments on {kind}:"
        variables = {
            "QUALITY_PIPELINE_STORE": f"delta:///{folder}/_lake" if kind == "Delta" else "iceberg://local/lake",
            "PYICEBERG_CATALOG__LOCAL__URI": f"sqlite:///{folder}/_catalog.sqlite",
            "PYICEBERG_CATALOG__LOCAL__WAREHOUSE": f"file://{folder}/_lake",
        }
        for day, title in enumerate((None, f"{of} `build`, 1% changed")):
            deliver(folder / "payments.parquet", payments(rows, day))
            timed(title, "build", folder, variables=variables)
        if rows == SIZES[1]:  # of few rows, each takes as long as the build: all is imports
            timed(f"{of} `diff`", "diff", "payments", folder, variables=variables)
            timed(f"{of} `rollback`", "rollback", "payments", folder, "--reason=timing", variables=variables)


def interfaces(scratch: Path) -> None:
    for rows in SIZES:
        folder, of = pipeline(scratch / f"interfaces-{rows}"), f"{rows:,} payments:"
        deliver(folder / "payments.parquet", payments(rows))
        store, tests = f"duckdb:///{folder}/warehouse.duckdb", written(folder / "_tests", {"test_totals.py": TEST})
        timed_python(f"{of} Dagster's `materialize`", "-c", MATERIALIZE, folder, store)
        timed_python(f"{of} one test with the pytest fixture", "-m", "pytest", "--rootdir", tests, tests)


def kept_versions(scratch: Path) -> None:
    """Each build has other rows than the one before it, so that it makes a version."""
    files = [data.make("lineitem.parquet", 1.0), scratch / "lineitem.parquet"]
    deliver(files[1], f"FROM '{files[0]}' OFFSET 1")
    contract = declaration(Job("parquet", "", rules.LINEITEM, rules.REFERENCE)) | {"on_failure": "warn"}
    for store in ("duckdb", "parquet"):
        folder, place = scratch / f"kept-{store}", scratch / f"kept-{store}-store"
        for turn, keep in enumerate((0, 0, 3)):
            settings = {"source": str(files[turn % 2]), "keep_versions": keep}
            written(folder, {"lineitem.yml": json.dumps(contract | settings), "summary.sql": SUMMARY})
            title = f"The reference table on {store}: a rebuild with `keep_versions: {keep}`"
            timed(title if turn else None, "build", folder, f"--store={store}:///{place}")


def side_by_side(scratch: Path) -> None:
    query = "SELECT payment_id, merchant, amount, status, updated_at, memo FROM payments WHERE merchant % 6 = {}"
    files = {f"part{n}.sql": query.format(n) for n in range(6)} | {f"part{n}.yml": COLUMNS for n in range(6)}
    folder = written(pipeline(scratch / "side-by-side"), files)
    deliver(folder / "payments.parquet", payments(SIZES[1] // 2))
    with cluster() as server:
        timed(None, "build", folder, "--store", server.url(), "--select=payments")
        for jobs in (1, 4):
            title = f"Seven tables built from {SIZES[1] // 2:,} payments on PostgreSQL: `build --jobs {jobs}`"
            options = ["--store", server.url(), "--schema", f"jobs_{jobs}", "--defer", "--select=not key:payments"]
            timed(title, "build", folder, *options, f"--jobs={jobs}")

"""A batch of 1% into the reference table, with its key and row rules, as whole processes.

Run `python -m benchmarks.growing [--scale 1] [--stores duckdb,postgresql] [--writes append,merge] [--no-dbt]`. The same
batch then goes into a table of ten times the rows, unless `--no-tenfold`. CPU seconds leave out a server's.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import duckdb

from benchmarks import data, environments, rules
from benchmarks.job import Job
from benchmarks.tools import dbt_duckdb
from benchmarks.tools.ours import declaration
from quality_pipeline_tests.servers.postgres import cluster

KEY = ["l_orderkey", "l_linenumber"]
WRITES = {"append": "append", "merge": {"merge": KEY}}
INCREMENTAL = "{{ config(materialized='incremental', incremental_strategy='append') }} FROM '%s/*.parquet'"


def timed(title: str, command: Sequence[object], folder: Path) -> str:
    start = time.perf_counter()
    with subprocess.Popen([*map(str, command)], cwd=folder, env=environments.VARIABLES, stdout=subprocess.PIPE) as run:
        output = run.stdout.read().decode()
        _, status, used = os.wait4(run.pid, 0)
    if status:
        raise SystemExit(f"{title} failed:\n{output[-2000:]}")
    figures = f"{time.perf_counter() - start:.1f} | {used.ru_utime + used.ru_stime:.1f} | {used.ru_maxrss / 1e6:.2f}"
    print(f"| {title} | {figures} |", flush=True)
    return output


def make_batch(table: Path, target: Path, write: str) -> int:
    """New orders, of which a merge has half, beside changes to published ones from all over the table."""
    shift = "2_000_000_000 * sign(l_orderkey)" + (" * (l_orderkey // 100 % 2)" if write == "merge" else "")
    values = f"(l_orderkey + {shift})::BIGINT AS l_orderkey, l_extendedprice + 1 AS l_extendedprice"
    rows = f"SELECT * REPLACE ({values}) FROM '{table}' WHERE hash(l_orderkey) % 100 = 0"
    # In a process of its own, as a child's peak memory starts at its parent's.
    subprocess.run(
        [sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", f"COPY ({rows}) TO '{target}'"],
        check=True,
    )
    return duckdb.sql(f"SELECT count(*) FROM '{target}'").fetchall()[0][0]


def deliver(file: Path, folder: Path) -> None:
    shutil.rmtree(folder / "in", ignore_errors=True)
    (folder / "in").mkdir(parents=True)
    (folder / "in" / file.name).symlink_to(file)


def ours(title: str, job: Job, write: str, url: str, table: Path, batch: Path, rows: int) -> None:
    folder = Path(job.folder)
    contract = declaration(job) | {"source": "in/*.parquet", "write": WRITES[write], "on_failure": "quarantine"}
    command = [sys.executable, "-m", "quality_pipeline.cli", "build", folder, "--store", url, "--format=json"]
    deliver(table, folder)
    (folder / "lineitem.yml").write_text(json.dumps(contract))
    timed(f"{title}: the first load", command, folder)
    deliver(batch, folder)
    [result] = json.loads(timed(f"{title}: the batch", command, folder))["tables"]
    assert (result["outcome"], result["rows"]) == ("published", rows), result


def dbt(job: Job, table: Path, batch: Path) -> None:
    folder, program = Path(job.folder), environments.python("dbt").with_name("dbt")
    deliver(table, folder)
    dbt_duckdb.write_project(job, {"lineitem": INCREMENTAL % (folder / "in")})
    timed("dbt-duckdb, append: the first load, without tests", [program, "run"], folder)
    deliver(batch, folder)
    timed("dbt-duckdb, append: the batch", [program, "build"], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--stores", default="duckdb,postgresql,parquet,csv,sqlite")
    parser.add_argument("--writes", default="append,merge")
    parser.add_argument("--no-dbt", action="store_true")
    parser.add_argument("--no-tenfold", action="store_true")
    asked = parser.parse_args()
    environments.compile_toolkit()
    names = ["lineitem.parquet", *([] if asked.no_tenfold else ["tenfold.parquet"])]
    making = f"from benchmarks import data; [data.make(name, {asked.scale}) for name in {names}]"
    subprocess.run([sys.executable, "-c", making], env=environments.VARIABLES, check=True)
    tables = [data.make(name, asked.scale) for name in names]
    print("| Work | Seconds | CPU seconds | Peak GB |\n|---|---|---|---|")
    for write in asked.writes.split(","):
        with tempfile.TemporaryDirectory() as outer:
            rows = make_batch(tables[0], batch := Path(outer, "batch.parquet"), write)
            if write == "append" and not asked.no_dbt:
                dbt(job_in(Path(outer, "dbt")), tables[0], batch)
            for kind, (times, table) in (
                (k, t) for k in asked.stores.split(",") for t in zip((1, 10), tables, strict=False)
            ):
                with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
                    url = stack.enter_context(cluster()).url() if kind == "postgresql" else f"{kind}:///{name}/store"
                    ours(f"{kind}, {write}, {times}x", job_in(Path(name, "pipeline")), write, url, table, batch, rows)


def job_in(folder: Path) -> Job:
    return Job(form="parquet", path="", types=rules.LINEITEM, rules=rules.REFERENCE, folder=str(folder))


if __name__ == "__main__":
    main()

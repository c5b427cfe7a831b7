"""Generates the data sets, and each job's true counts in plain SQL. The same seed gives the same rows every time."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import duckdb

from benchmarks import CACHE, environments, rules
from benchmarks.job import Job

SQL_TYPES = {"integer": "BIGINT", "float": "DOUBLE", "string": "VARCHAR", "date": "DATE", "timestamp": "TIMESTAMP"}
# A faulty row has one of these faults.
_FAULTS = {
    "l_suppkey": "NULL",
    "l_quantity": "-l_quantity",
    "l_discount": "0.5",
    "l_shipmode": "'DRONE'",
    "l_comment": "'#' || l_comment || repeat('x', l_linenumber * 5)",
    "l_receiptdate": "l_shipdate - 1",
    "l_linenumber": "1",
    "l_orderkey": "-l_orderkey",
}


def make(name: str, scale: float) -> Path:
    """The file of that name, which is written if it is not in the cache."""
    target = CACHE / "data" / f"scale-{scale:g}" / name
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder) / name
            if name == "lineitem-arrow.parquet":
                import pyarrow.parquet as pq

                pq.write_table(pq.read_table(make("lineitem.parquet", scale)), draft)
            else:
                query = _QUERIES[target.stem](scale)
                with _connect(folder) as connection:
                    connection.execute(f"COPY ({query}) TO '{draft}'")
            draft.rename(target)
    return target


def _connect(folder: str) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"temp_directory": folder, "memory_limit": "3GB"})
    return connection.execute("SET enable_progress_bar = false")


def _tpch(table: str, scale: float) -> str:
    folder = CACHE / "data" / f"scale-{scale:g}" / "tpch"
    if not (folder / f"{table}.parquet").exists():
        program = environments.python("tpch").with_name("tpchgen-cli")
        subprocess.run([program, "parquet", f"-s{scale}", f"--tables={table}", f"--output-dir={folder}"], check=True)
    return f"'{folder / table}.parquet'"


def _lineitem(scale: float, faulty_one_in: int) -> str:
    """Shuffled, with decimals as doubles."""
    typed = ", ".join(f"{name}::{SQL_TYPES[kind]} AS {name}" for name, kind in rules.LINEITEM.items())
    drawn = f"SELECT {typed}, hash(l_orderkey || '/' || l_linenumber) AS draw FROM {_tpch('lineitem', scale)}"
    faults = ", ".join(
        f"CASE WHEN draw % {faulty_one_in * len(_FAULTS)} = {index} THEN {fault} ELSE {column} END AS {column}"
        for index, (column, fault) in enumerate(_FAULTS.items())
    )
    return f"SELECT * EXCLUDE (draw) REPLACE ({faults}) FROM ({drawn}) ORDER BY draw"


def _tenfold(scale: float) -> str:
    copies = [str(make("lineitem.parquet", scale))] * 10
    return f"SELECT * REPLACE (l_orderkey + file_index::BIGINT * 100_000_000 AS l_orderkey) FROM read_parquet({copies})"


def _changed(scale: float) -> str:
    """One row in a hundred has another price. None is a first line, as only those have keys that repeat."""
    chosen = "l_linenumber > 1 AND hash(l_orderkey, l_linenumber, 'changed') % 75 = 0"
    price = f"CASE WHEN {chosen} THEN l_extendedprice + 1 ELSE l_extendedprice END AS l_extendedprice"
    return f"SELECT * REPLACE ({price}) FROM '{make('lineitem.parquet', scale)}'"


def _wide(scale: float) -> str:
    cells = (f"(hash(i || '{name}') % 10_001)::{SQL_TYPES[kind]} AS {name}" for name, kind in rules.WIDE.items())
    return f"SELECT {', '.join(cells)} FROM range({int(100_000 * scale)}) AS t(i)"


def _events(scale: float) -> str:
    return (
        "SELECT md5((CASE WHEN i % 2_000 = 1 THEN i - 1 ELSE i END)::VARCHAR)::UUID::VARCHAR AS event_id, "
        f"'user' || hash(i) % {int(200_100 * scale)} || '@example.org' AS email "
        f"FROM range({int(3_000_000 * scale)}) AS t(i)"
    )


_QUERIES: dict[str, Callable[[float], str]] = {
    "lineitem": lambda scale: _lineitem(scale, 1000),
    "half-failing": lambda scale: _lineitem(scale / 6, 2),
    "sixth": lambda scale: f"FROM '{make('lineitem.parquet', scale)}' LIMIT {int(1_000_000 * scale)}",
    "thousand": lambda scale: f"FROM '{make('lineitem.parquet', scale)}' LIMIT 1000",
    "hundred-thousand": lambda scale: f"FROM '{make('lineitem.parquet', scale)}' LIMIT 100_000",
    "tenfold": _tenfold,
    "changed": _changed,
    "orders": lambda scale: f"SELECT o_orderkey FROM {_tpch('orders', scale)}",
    "wide": _wide,
    "events": _events,
    "users": lambda scale: f"SELECT 'user' || i || '@example.org' AS address FROM range({int(200_000 * scale)}) t(i)",
}


def true_counts(job: Job) -> dict[str, int]:
    """Failing rows by rule. A key also has its `surplus`: the copies beyond each first, which some tools count."""
    types = {name: SQL_TYPES[kind] for name, kind in job.types.items()}
    rows = f"read_csv('{job.path}', types = {types})" if job.path.endswith(".csv") else f"'{job.path}'"
    simple = [rule for rule in job.rules if rule.kind not in ("unique", "references")]
    with tempfile.TemporaryDirectory() as folder, _connect(folder) as connection:

        def one(query: str) -> tuple[int, ...]:
            return connection.execute(query).fetchall()[0]

        if job.form == "diff":  # the files have their rows in the same order
            pairs = f"{rows} AS a POSITIONAL JOIN '{job.parent}' AS b"
            (changed,) = one(f"SELECT count(*) FROM {pairs} WHERE a.l_extendedprice <> b.l_extendedprice")
            return {"added": 0, "removed": 0, "changed": changed, "l_extendedprice": changed}
        outputs = ", ".join(f"count(CASE WHEN {rule.violation} THEN 1 END)" for rule in simple)
        counts = dict(zip((rule.name for rule in simple), one(f"SELECT {outputs} FROM {rows}"), strict=True))
        for rule in job.of("unique"):
            copies = f"SELECT count(*) AS n FROM {rows} GROUP BY {', '.join(rule.value)} HAVING count(*) > 1"
            involved, keys = one(f"SELECT coalesce(sum(n), 0), count(*) FROM ({copies})")
            counts |= {rule.name: involved, f"{rule.name} surplus": involved - keys}
        for rule in job.of("references"):
            orphan = f"{rule.column} NOT IN (SELECT {rule.value} FROM '{job.parent}')"
            (counts[rule.name],) = one(f"SELECT count(*) FROM {rows} WHERE {orphan}")
    return counts

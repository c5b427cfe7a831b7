"""The time of each rule that peers' workloads leave out, alone on the reference table in Parquet.

Run `python -m benchmarks.table_rules [SCALE]`. It exits with 1 if a count differs from that of plain SQL.
"""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Any

import duckdb

import quality_pipeline as qp
from benchmarks import data
from quality_pipeline.audit.audit import audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.validate import read_data
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.results import CheckResult

_PART = {"by": ["l_partkey"]}
_ORDER = {"by": ["l_orderkey"]}
# title: (a column's rule or a check, and a query of `t` with a row for each offender, if the rule counts them)
RULES: dict[str, tuple[dict[str, Any], str | None]] = {
    "`forbidden`": ({"l_shipmode": {"forbidden": ["DRONE", "BALLOON"]}}, "FROM t WHERE l_shipmode = 'DRONE'"),
    "`max: today`": ({"l_shipdate": {"max": "today"}}, "FROM t WHERE l_shipdate > current_date"),
    "`unique` on an expression": (
        {"unique": ["l_orderkey * 10 + l_linenumber"]},
        "FROM t QUALIFY count(*) OVER (PARTITION BY l_orderkey * 10 + l_linenumber) > 1",
    ),
    "`metric` with a date for a bound": ({"metric": "max(l_shipdate)", "max": "now - 1d"}, None),
    "`metric` by part": (
        {"metric": "sum(l_quantity)", "min": 400, **_PART},
        "SELECT l_partkey FROM t GROUP BY ALL HAVING sum(l_quantity) < 400",
    ),
    "`rows` by order": ({"rows": {"max": 6}, **_ORDER}, "SELECT l_orderkey FROM t GROUP BY ALL HAVING count(*) > 6"),
    "`fresh` by part": (
        {"fresh": {"column": "l_shipdate", "within": "1d"}, **_PART},
        "SELECT DISTINCT l_partkey FROM t",
    ),
    "`steady` by ship mode": ({"steady": "count(*)", "by": ["l_shipmode"]}, None),
    "`equals`": ({"metric": "sum(l_extendedprice)", "equals": {"table": "copy"}}, None),
    "`equals` by part": ({"metric": "sum(l_extendedprice)", "equals": {"table": "copy"}, **_PART}, "FROM t LIMIT 0"),
    "`no_gaps` by ship mode": (
        {"no_gaps": {"column": "l_shipdate", "step": "1d", "by": ["l_shipmode"]}},
        "FROM (SELECT DISTINCT l_shipmode AS m, l_shipdate AS d FROM t) "
        "QUALIFY d - lag(d) OVER (PARTITION BY m ORDER BY d) > 1",
    ),
    "`increasing` by order": (
        {"increasing": {"column": "l_shipdate", "along": "l_linenumber", **_ORDER}},
        "FROM t QUALIFY l_shipdate < lag(l_shipdate) OVER (PARTITION BY l_orderkey ORDER BY l_linenumber, l_shipdate)",
    ),
    "`no_overlap` by order": ({"no_overlap": {"from": "l_shipdate", "to": "l_receiptdate", **_ORDER}}, None),
    "`drift` of a price": ({"drift": "l_extendedprice"}, None),
    "`drift` of a category": ({"drift": "l_shipmode"}, None),
}


def judged(rule: dict[str, Any], file: Path) -> CheckResult:
    """The same file is the other table of `equals`, and what is published for `drift`. No history is kept yet."""
    on_column = next(iter(rule)).startswith("l_")
    contract = qp.Contract(timezone="UTC", columns=rule if on_column else {}, checks=[] if on_column else [rule])
    with DuckDB("UTC") as engine:
        rows = read_data(engine, file, contract, "lineitem")
        context = AuditContext(
            table="lineitem", parents=lambda *_: rows, published=lambda: rows.relation, history=lambda _: []
        )
        return audit(rows, contract, context).checks[-1]


def main(scale: float) -> int:
    file, wrong = data.make("lineitem.parquet", scale), False
    print("| Rule | Seconds | CPU seconds | Offenders |\n|---|---|---|---|")
    for title, (rule, query) in RULES.items():
        start, cpu = time.perf_counter(), time.process_time()
        check = judged(rule, file)
        figures = f"{time.perf_counter() - start:.2f} | {time.process_time() - cpu:.2f}"
        print(f"| {title} | {figures} | {'' if check.failed_rows is None else f'{check.failed_rows:,}'} |", flush=True)
        truth = query and duckdb.sql(f"WITH t AS (FROM '{file}') SELECT count(*) FROM ({query})").fetchall()[0][0]
        if check.status == "error" or (query and check.failed_rows != truth):
            print(f"{title}: {check.message}; plain SQL counts {truth}", file=sys.stderr)
            wrong = True
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 1.0))

"""What is measured: the data, the rules, and the tools that take part. The first tool is this toolkit."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from benchmarks import ROOT, rules
from benchmarks.job import Rule

_FAST = ("ours", "pandera-polars", "dataframely", "pointblank", "soda")
_ALL = (*_FAST, "pandera-pandas", "great-expectations")
_RETAIL = ROOT.parent / "shared" / "data" / "online-retail" / "*.csv"


@dataclass(frozen=True)
class Workload:
    """`data` and `parent` are names that data.py knows, or an absolute path."""

    title: str
    form: str
    data: str
    tools: tuple[str, ...] = _FAST
    types: dict[str, str] = field(default_factory=lambda: rules.LINEITEM)
    rules: list[Rule] = field(default_factory=lambda: rules.REFERENCE)
    parent: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    repeats: int | None = None


def _keys(title: str, form: str) -> Workload:
    tools = (*_FAST, "pandera-pandas")
    return Workload(title, form, "lineitem.parquet", tools, rules=rules.KEYS, parent="orders.parquet")


def _repeated(title: str, data: str) -> Workload:
    tools = ("ours", "dataframely", "pandera-polars", "pandera-pandas")
    return Workload(f"A pandas frame of {title}, again and again", "pandas", data, tools, options={"calls": 21})


def _build(title: str, *peers: str, **options: Any) -> Workload:
    return Workload(title, "parquet", "lineitem.parquet", ("ours-build", *peers), options=options)


def _tenfold(title: str, form: str) -> Workload:
    title = f"{title}, ten times the rows, capped at 1 GB"
    return Workload(title, form, f"tenfold.{form}", ("ours",), options={"cap": 10**9}, repeats=1)


def _build_tenfold(store: str) -> Workload:
    title = f"`build` on {store}, ten times the rows"
    return Workload(title, "parquet", "tenfold.parquet", ("ours-build",), options={"store": store.lower()}, repeats=1)


WORKLOADS = {
    "parquet": Workload("Parquet", "parquet", "lineitem.parquet", _ALL),
    "pandas": Workload("pandas frame", "pandas", "lineitem.parquet", _ALL),
    "parquet-keys": _keys("Parquet, key rules", "parquet"),
    "pandas-keys": _keys("pandas frame, key rules", "pandas"),
    "csv": Workload("CSV", "csv", "lineitem.csv"),
    "postgres": Workload("PostgreSQL table, 1 million rows", "postgres", "sixth.parquet", ("ours", "soda")),
    "postgres-load": Workload(
        "Loading PostgreSQL, 1 million rows", "postgres", "sixth.parquet", ("ours-load", "to-sql"), repeats=1
    ),
    "build": _build("`build` on DuckDB", "dbt-duckdb", "stock-dagster", store="duckdb"),
    "build-parquet": _build("`build` on Parquet files", "dbt-duckdb", store="parquet"),
    "build-csv": Workload(
        "`build` of CSV to Parquet, types and `required`",
        "csv",
        "lineitem.csv",
        ("ours-build", "floe"),
        rules=[rule for rule in rules.REFERENCE if rule.kind == "required"],
        options={"store": "parquet", "summary": False},
    ),
    "build-many": Workload(
        "`build` of 200 SQL tables of 1,000 rows",
        "parquet",
        "thousand.parquet",
        ("ours-many", "dbt-many"),
        rules.SMALL,
        rules.SMALL_RULES,
    ),
    "build-delta": _build("`build` on Delta", store="delta"),
    "build-iceberg": _build("`build` on Iceberg", store="iceberg"),
    "build-unchanged": _build("`build`, nothing changed", "dagster-start", store="duckdb", unchanged=True),
    "parquet-arrow": Workload("Parquet written by pyarrow", "parquet", "lineitem-arrow.parquet"),
    "retail": Workload("Online Retail, 305 CSV files", "csv", str(_RETAIL), _FAST, rules.RETAIL, rules.RETAIL_RULES),
    "wide": Workload("500 columns, 100,000 rows", "parquet", "wide.parquet", _FAST, rules.WIDE, rules.WIDE_RULES),
    "small": Workload("1,000 rows", "parquet", "thousand.parquet"),
    "repeated-small": _repeated("1,000 rows", "thousand.parquet"),
    "repeated-medium": _repeated("100,000 rows", "hundred-thousand.parquet"),
    "text-keys": Workload(
        "Text keys, 3 million rows",
        "parquet",
        "events.parquet",
        types=rules.TEXT_KEYS,
        rules=rules.TEXT_KEY_RULES,
        parent="users.parquet",
    ),
    "half-failing": Workload("Half of 1 million rows failing", "parquet", "half-failing.parquet"),
    "quarantine": Workload(
        "Parquet, every rule quarantining",
        "parquet",
        "lineitem.parquet",
        ("ours", "dataframely"),
        options={"on_failure": "quarantine"},
    ),
    "failed-rows": Workload(
        "Parquet, writing the failed rows",
        "parquet",
        "lineitem.parquet",
        ("ours", "dataframely"),
        options={"failed_rows": True},
    ),
    "diff": Workload(
        "`diff` of two Parquet files, 1% changed",
        "diff",
        "lineitem.parquet",
        ("ours-diff", "datacompy"),
        rules=[],
        parent="changed.parquet",
        options={"key": ["l_orderkey", "l_linenumber"]},
    ),
    # Last, as they push the other files out of the system's cache.
    "parquet-tenfold": _tenfold("Parquet", "parquet"),
    "csv-tenfold": _tenfold("CSV", "csv"),
    "build-delta-tenfold": _build_tenfold("Delta"),
    "build-iceberg-tenfold": _build_tenfold("Iceberg"),
}

"""A table's profile: each column's type, missing share, distinct count, range, commonest values and histogram."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from quality_pipeline.audit.casts import TIME_NS, cast
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.types import FLOAT, NUMBERS, STRING, TEMPORAL, TIME, ColumnType
from quality_pipeline.discovery.dates import NANOSECONDS
from quality_pipeline.discovery.inference import infer_types
from quality_pipeline.discovery.inputs import Dataset, read_input
from quality_pipeline.discovery.meanings import is_money, money_types
from quality_pipeline.discovery.personal import personal_columns
from quality_pipeline.discovery.values import Inferred, Values
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import SourceError
from quality_pipeline.sources.rows import FILE, LOCATORS

TOP_VALUES = 5
BINS = 10


@dataclass(frozen=True)
class Histogram:
    """Equal bins from the 1st to the 99th percentile. The outer bins also count what lies beyond them."""

    low: str
    high: str
    counts: list[int]


@dataclass(frozen=True, kw_only=True)
class ColumnProfile:
    """A column's statistics, or only its counts if it is sensitive. Those of text are of its length."""

    name: str
    type: ColumnType | None
    format: str | None
    unit: str | None = None
    pattern: str | None = None
    sensitive: bool
    missing: int
    distinct: int
    min: str | None = None
    max: str | None = None
    top: list[tuple[str, int]] = field(default_factory=list)
    histogram: Histogram | None = None
    note: str = ""


@dataclass(frozen=True)
class Profile:
    """A table's statistics. `read` has the settings that the types need. `values` last while the engine is open."""

    input: Dataset
    rows: int
    read: Mapping[str, Any]
    columns: Mapping[str, ColumnProfile]
    values: Mapping[str, Values]

    def to_dict(self) -> dict[str, Any]:
        columns = [
            asdict(column)
            | {
                "type": column.type and column.type.spelling,
                "missing_share": round(column.missing / self.rows, 6) if self.rows else None,
                "top": [{"value": value, "rows": rows} for value, rows in column.top],
            }
            for column in self.columns.values()
        ]
        return {"table": self.input.name, "rows": self.rows, "read": dict(self.read), "columns": columns}


def profile(engine: DuckDB, source: Dataset) -> Profile:
    source, rows = read_input(engine, source)
    given = Contract(read=source.read).read
    total = engine.count(rows.relation)
    found = {name: kind for name, kind in rows.relation.columns.items() if name not in LOCATORS}
    if not found:
        raise SourceError(f"{source.table or source.place} has no columns. Check that the file is complete.")
    values = {name: Values.of(rows, name) for name in found}
    texts = [values[name] for name in found if found[name] == STRING and (name in rows.text or given.parse)]
    read, types = infer_types(texts, given)
    values |= {
        name: values[name].typed(inferred, read)
        for name, inferred in types.items()
        if inferred.type != STRING or read.missing
    }
    personal = personal_columns(source.name, list(values.values())) | set(rows.sensitive)
    columns = {
        name: _column(values[name], types.get(name) or _as_found(kind, values[name]), total, name in personal)
        for name, kind in found.items()
    }
    needed = {"missing": list(read.missing), "decimal": read.decimal, "thousands": read.thousands}
    return Profile(source, total, {**source.read, **{key: v for key, v in needed.items() if v}}, columns, values)


def _as_found(kind: ColumnType, values: Values) -> Inferred:
    if kind == TIME_NS:
        return Inferred(None if values.has("regexp_matches(v, '[.][0-9]{7}')") else TIME)
    if kind == FLOAT and is_money(values.name):
        for exact in money_types(values.name):
            if not values.has(f"{cast(DUCKDB, 'v', FLOAT, exact, zoned=False)} IS NULL"):
                return Inferred(exact)
    if kind.kind in ("other", "null"):
        return Inferred(None, note=f"Holds {kind}, for which a contract has no type." if kind.native else "")
    if kind.kind in TEMPORAL and kind.precision and values.has("epoch_ns(v) % 1000 <> 0"):
        return Inferred(
            ColumnType(kind.kind), "%Y-%m-%d %H:%M:%S.%n" + "%z" * (kind.kind == "timestamptz"), NANOSECONDS
        )
    return Inferred(ColumnType.named(str(kind)))


def _column(values: Values, inferred: Inferred, rows: int, sensitive: bool) -> ColumnProfile:
    present, distinct = values.measure(
        "coalesce(sum(n), 0)", "count(DISTINCT v)" if FILE in values.relation.columns else "count(*)"
    )
    example = f" Example: {inferred.example[:60]!r}." if inferred.example and not sensitive else ""
    column = ColumnProfile(
        name=values.name,
        type=inferred.type,
        format=inferred.format,
        unit=inferred.unit,
        pattern=inferred.pattern,
        sensitive=sensitive,
        missing=rows - present,
        distinct=distinct,
        note=inferred.note + example,
    )
    if sensitive or not present or not inferred.type:
        return column
    column = replace(column, top=values.most_common[:TOP_VALUES])
    if inferred.type.kind not in ("string", *NUMBERS, *TEMPORAL):
        return column
    measure = "length(v)" if inferred.type == STRING else "v"
    low, high = values.measure(*(f"CAST({end}({measure}) AS VARCHAR)" for end in ("min", "max")))
    return replace(column, min=low, max=high, histogram=_histogram(values, measure, inferred.type.kind in TEMPORAL))


def _histogram(values: Values, measure: str, moments: bool) -> Histogram | None:
    fetch, number = values.rows.engine.fetch, "epoch(m)" if moments else "CAST(m AS DOUBLE)"
    if moments:  # few functions take nanoseconds
        measure = values.rows.engine.dialect.cast(measure, ColumnType(values.type.kind))
    finite = (
        f"(SELECT m, {number} AS x, n FROM (SELECT {measure} AS m, n FROM {values.relation.sql}) WHERE isfinite(m))"
    )
    so_far = "sum(n) OVER (ORDER BY m ROWS UNBOUNDED PRECEDING)"
    shares = f"(SELECT *, {so_far} / (SELECT sum(n) FROM {finite}) AS share FROM {finite})"
    ends = [f"min({value}) FILTER (share >= {share})" for share in (0.01, 0.99) for value in ("m", "x")]
    ((low, start, high, stop),) = fetch(
        f"SELECT CAST({ends[0]} AS VARCHAR), {ends[1]}, CAST({ends[2]} AS VARCHAR), {ends[3]} FROM {shares}"
    )
    if low is None:
        return None
    whole = not moments and values.type.kind in ("string", "integer") and stop - start < BINS
    bins = int(stop - start) + 1 if whole else BINS if stop > start else 1
    literal, step = values.rows.engine.dialect.literal, 1.0 if whole else stop / bins - start / bins or 1.0
    place = f"greatest(0, least({bins - 1}, floor(x / {literal(step)} - {literal(start / step)})))"
    counts = dict(fetch(f"SELECT CAST({place} AS INTEGER), sum(n) FROM {finite} GROUP BY ALL"))
    return Histogram(low, high, [counts.get(index, 0) for index in range(bins)])

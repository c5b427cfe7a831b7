"""One type for a column whose type drifts from one Parquet file to the next, where that loses nothing."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from quality_pipeline.contracts.types import FLOAT, FLOAT_DIGITS, INTEGER, NULL, NUMBERS, ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import SourceError
from quality_pipeline.sources.places import File

_INTEGER_DIGITS = 19


def common_type(engine: DuckDB, name: str, scans: Mapping[File, Relation]) -> tuple[ColumnType, set[File]]:
    """The type that holds the column of every file, and the files in which the column has no value and so no type."""
    columns = {
        path: engine.select(scan.sql, {"v": (DUCKDB.name(own), scan.columns[own])})
        for path, scan in scans.items()
        if (own := scan.find(name)) and scan.columns[own] != NULL
    }
    empty = set()
    if len({(column.columns["v"].kind, column.columns["v"].native) for column in columns.values()}) > 1:
        # pandas writes a column with no value as float, whatever it holds on other days.
        empty = {path for path, column in columns.items() if not engine.has_rows(_present(column))}
    typed = {path: column for path, column in columns.items() if path not in empty}
    if kind := _widest(engine, list(typed.values())) if typed else NULL:
        return kind, empty
    first = {column.columns["v"]: path for path, column in reversed(typed.items())}
    types = ", but ".join(f"{kind} in {path}" for kind, path in sorted(first.items(), key=lambda each: str(each[1])))
    raise SourceError(
        f"Column `{name}` is {types}, and no one type holds all of its values. "
        "Write the files with one type, or check them one at a time."
    )


def _widest(engine: DuckDB, columns: list[Relation]) -> ColumnType | None:
    types = [column.columns["v"] for column in columns]
    kinds = {each.kind for each in types}
    if len(set(types)) == 1:
        return types[0]
    if kinds <= set(NUMBERS) and "float" in kinds:
        return None if any(engine.has_rows(_lost_as_float(column)) for column in columns) else FLOAT
    if kinds <= set(NUMBERS):
        scale = max(each.scale for each in types)
        digits = scale + max(_INTEGER_DIGITS if each == INTEGER else each.precision - each.scale for each in types)
        return ColumnType("decimal", digits, scale) if digits <= 38 else None
    if kinds <= {"date", "timestamp"} or kinds == {"timestamptz"}:
        return max((each for each in types if each.kind != "date"), key=lambda each: each.precision)
    return _merged_nested(engine, columns) if kinds == {"other"} else None


def _merged_nested(engine: DuckDB, columns: list[Relation]) -> ColumnType | None:
    """Structs with the fields of all, and lists with the item type of those that have items."""
    import pyarrow as pa

    schemas = [engine.stream(column.where("FALSE")).read_all().schema for column in columns]
    with suppress(pa.ArrowException):
        merged = pa.unify_schemas(schemas, promote_options="permissive")
        return engine.relation(engine.register(merged.empty_table())).columns["v"]
    return None


def _present(column: Relation) -> Relation:
    return column.where("NOT isnan(v)" if column.columns["v"] == FLOAT else "v IS NOT NULL")


def _lost_as_float(column: Relation) -> Relation:
    if (kind := column.columns["v"]) == FLOAT or 0 < kind.precision <= FLOAT_DIGITS:
        return column.where("FALSE")
    return column.where(f"{DUCKDB.try_cast('CAST(CAST(v AS DOUBLE) AS VARCHAR)', kind)} IS DISTINCT FROM v")

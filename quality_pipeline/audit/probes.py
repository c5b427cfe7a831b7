"""Questions about a frame or a `qp.Table`. Both are asked in SQL, so both give the same answer.

Missing means what it means to a contract: NULL, NaN, NaT or blank text. Values come back as a function would find
them in its frame.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from quality_pipeline.audit.conform import is_present
from quality_pipeline.contracts.types import INTEGER, NUMBERS, TEMPORAL
from quality_pipeline.engines.duckdb.pool import pooled_duckdb
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.frames import to_pandas
from quality_pipeline.engines.handle import Table
from quality_pipeline.errors import QueryError, did_you_mean
from quality_pipeline.sources.frames import read_frame
from quality_pipeline.sources.rows import ROW

MAX_DISTINCT = 1_000_000
MAX_DUPLICATES = 10_000


def nulls_in_columns(data: Any, columns: str | Sequence[str] | None = None) -> Counter[str]:
    """The number of missing values in each of `columns` that has any; by default, of all columns."""
    with handle_on(data) as table, table.opened() as (engine, rows):
        names = _found(rows, list(rows.columns) if columns is None else columns)
        counts = (f"count(CASE WHEN NOT {_present(engine, rows, name)} THEN 1 END)" for name in names)
        (row,) = engine.fetch(f"SELECT {', '.join(counts)} FROM {rows.sql} AS t")
    return +Counter(dict(zip(names, map(int, row), strict=True)))


def range_in_column(data: Any, column: str) -> tuple[Any, Any]:
    """The least and the greatest value of a column of numbers or times; `(None, None)` if it has no value."""
    with handle_on(data) as table, table.opened() as (engine, rows):
        (name,) = _found(rows, column)
        kind, value = rows.columns[name], engine.dialect.name(name)
        if kind.kind not in (*NUMBERS, *TEMPORAL, "null"):
            raise QueryError(f"{name} holds {kind}, which has no range. Use distinct_values_in_column.")
        ends = {end: (f"{end}({value})", kind) for end in ("min", "max")}
        ((low, high),) = _values(engine, engine.select(rows.sql, ends, f"WHERE {_present(engine, rows, name)}"))
    return low, high


def distinct_values_in_column(data: Any, column: str) -> set[Any]:
    """The values of a column, without the missing ones."""
    with handle_on(data) as table, table.opened() as (engine, rows):
        (name,) = _found(rows, column)
        tail = f"WHERE {_present(engine, rows, name)} GROUP BY 1 LIMIT {MAX_DISTINCT + 1}"
        values = _values(engine, engine.pick(rows, {name: rows.columns[name]}, tail))
    if len(values) > MAX_DISTINCT:
        raise QueryError(f"{name} has over {MAX_DISTINCT:,} distinct values. Ask about them in SQL, with `Table.sql`.")
    return {value for (value,) in values}


def duplicates_in_column(data: Any, column: str | Sequence[str]) -> Counter[Any]:
    """The number of rows of each value that occurs more than once, for the 10,000 most repeated.

    Given a list of columns, a value is a tuple. As for `unique`, a wholly missing one is skipped.
    """
    with handle_on(data) as table, table.opened() as (engine, rows):
        names = _found(rows, column)
        present = [_present(engine, rows, name) for name in names]
        parts = {
            f"part_{index}": (f"CASE WHEN {present[index]} THEN t.{engine.dialect.name(name)} END", rows.columns[name])
            for index, name in enumerate(names)
        }
        keys = engine.select(rows.sql, parts, f"WHERE {' OR '.join(present)}")
        outputs = {part: (part, kind) for part, kind in keys.columns.items()} | {"copies": ("count(*)", INTEGER)}
        tail = f"GROUP BY {', '.join(parts)} HAVING count(*) > 1 ORDER BY copies DESC, {', '.join(parts)}"
        found = _values(engine, engine.select(keys.sql, outputs, f"{tail} LIMIT {MAX_DUPLICATES}"))
    return Counter({row[0] if isinstance(column, str) else row[:-1]: row[-1] for row in found})


def exists_row_where(data: Any, condition: str | None = None, /, **values: Any) -> bool:
    """Whether a row meets a SQL `condition` and has the given `values`, of which None stands for a missing one."""
    with handle_on(data) as table, (table.where(condition) if condition else table).opened() as (engine, rows):
        tests = ["TRUE"]
        for column, value in values.items():
            (name,) = _found(rows, column)
            if value is None:
                tests.append(f"NOT {_present(engine, rows, name)}")
            else:
                plain = value.item() if hasattr(value, "item") else value
                tests.append(f"t.{engine.dialect.name(name)} = {engine.dialect.literal(plain)}")
        return engine.has_rows(rows.where(" AND ".join(tests)))


@contextmanager
def handle_on(data: Any) -> Iterator[Table]:
    """A handle as it is, or a pandas, Polars or Arrow frame as one."""
    if isinstance(data, Table):
        yield data
        return
    with pooled_duckdb() as engine:
        rows = read_frame(engine, data, "frame").relation
        own = {name: kind for name, kind in rows.columns.items() if name != ROW}
        if not own:
            raise QueryError("The frame has no columns.")
        yield Table.among("frame", engine, {"frame": engine.pick(rows, own)})


def _found(rows: Relation, columns: str | Sequence[str]) -> list[str]:
    wanted = [columns] if isinstance(columns, str) else list(columns)
    if not wanted:
        raise QueryError("Name at least one column.")
    for column in wanted:
        if not rows.find(column):
            raise QueryError(f"There is no column `{column}`. {did_you_mean(column, rows.columns)}")
    return [rows.find(column) or column for column in wanted]


def _present(engine: Engine, rows: Relation, name: str) -> str:
    return is_present(engine.dialect, f"t.{engine.dialect.name(name)}", rows.columns[name])


def _values(engine: Engine, rows: Relation) -> list[tuple[Any, ...]]:
    frame = to_pandas(engine.stream(rows).read_all())
    return list(frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None))

"""Counting on a column's value counts, which have each distinct value or shape once, with its number of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.engines.duckdb.shapes import LONGEST_BYTES, shaper
from quality_pipeline.engines.duckdb.spool import Spool
from quality_pipeline.engines.scanner import ColumnConditions
from quality_pipeline.engines.threads import in_order

if TYPE_CHECKING:
    from quality_pipeline.engines.duckdb.engine import DuckDB
    from quality_pipeline.engines.duckdb.scanner import DuckDBScanner

COPIES = "_qp_value_count"
# So many texts are read at a time, as their shapes then fit a processor's cache.
TEXT_ROWS = 1 << 15


def count_by_value(scanner: DuckDBScanner, column: ColumnConditions) -> dict[str, int]:
    """How many rows meet each condition, for those that are quicker to count this way."""
    engine, values = scanner.engine, None if scanner.frame is None else scanner.frame[column.source]
    if values is not None and (counts := _value_counts(engine, column.source, iter(values.chunks))):
        conformed = engine.select(engine.relation(counts).sql, {**column.outputs, COPIES: (COPIES, INTEGER)})
        return _weighted(engine, conformed.sql, column.conditions)
    name, *original = column.outputs
    if not column.patterns or not (shape := shaper(*column.patterns)):
        return {}
    if values is not None and not original and values.type in (pa.string(), pa.large_string()):
        texts = iter(values.chunks)
    else:
        texts = (batch.column(0) for batch in engine.stream(engine.pick(scanner.relation, {name: STRING}), TEXT_ROWS))
    first = next(texts)
    # Parquet keeps few values in a dictionary, and DuckDB then tries each of them once by itself.
    if first.nbytes > LONGEST_BYTES * len(first) or (scanner.columnar and _are_few(engine, pc.unique(first), first)):
        return {}
    counts = _value_counts(engine, name, chain([first], texts), shape)
    return _weighted(engine, counts, column.by_shape) if counts else {}


def _value_counts(
    engine: DuckDB, column: str, batches: Iterator[pa.Array], reduce: Callable[[pa.Array], pa.Array] = lambda same: same
) -> str | None:
    """The value counts of all batches, as what follows FROM. None if the first has too many values for that to pay."""

    def counted(values: pa.Array) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(pc.value_counts(reduce(values)).flatten(), [column, COPIES])

    first = next(batches)
    try:
        start = counted(first)
    except pa.ArrowNotImplementedError:
        return None
    if not _are_few(engine, start, first):
        return None
    rest = in_order(partial(counted, values) for values in batches)
    return engine.register(Spool(chain([start], rest), engine.thresholds.held_bytes))


def _are_few(engine: DuckDB, distinct: pa.Array | pa.RecordBatch, values: pa.Array) -> bool:
    return len(distinct) * engine.thresholds.rows_per_value <= len(values)


def _weighted(engine: DuckDB, counts: str, conditions: Sequence[str]) -> dict[str, int]:
    conditions = list(dict.fromkeys(conditions))
    sums = ", ".join(f"coalesce(sum(CASE WHEN {condition} THEN {COPIES} END), 0)" for condition in conditions)
    return dict(zip(conditions, engine.fetch(f"SELECT {sums} FROM {counts} AS t")[0], strict=True))

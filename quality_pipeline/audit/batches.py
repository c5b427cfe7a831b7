"""Text that is read once, parsed a batch at a time and kept for the audit's scans."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from quality_pipeline.audit.parsing import Parser
from quality_pipeline.audit.plain_text import quick_parse, spelt_as_cast
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.spool import Spool
from quality_pipeline.engines.engine import Relation, Stream
from quality_pipeline.engines.threads import in_order
from quality_pipeline.sources.rows import LOCATORS

if TYPE_CHECKING:
    from quality_pipeline.audit.conform import Binding


def parse_batches(
    engine: DuckDB, stream: Stream, bindings: Collection[Binding], parser: Parser, types: Mapping[str, ColumnType]
) -> tuple[Relation, set[str]]:
    """The conformed rows, whose columns have these `types`, and the columns in which some text gave no value.

    A batch keeps no originals that its values give back, so that the temporary file is smaller.
    """
    computed = {binding.name: binding.value for binding in bindings if not binding.source}
    bindings = [binding for binding in bindings if binding.source]
    lost: set[str] = set()

    def parse(read: Callable[[], pa.RecordBatch]) -> pa.RecordBatch:
        batch = read()
        cells = dict(zip(batch.schema.names, batch.columns, strict=True))
        quick = {b.name: quick_parse(parser, cells[b.source], b.type, b.format) for b in bindings}
        columns: dict[str, pa.Array] = quick | _parsed_in_sql(
            engine, batch, [b for b in bindings if quick[b.name] is None]
        )
        for binding in bindings:
            typed, values = cells[binding.source], columns[binding.name]
            if values.null_count > typed.null_count:
                lost.add(binding.name)
            if binding.original and values is quick[binding.name] and spelt_as_cast(typed, values):
                computed[binding.original] = f"coalesce({binding.original}, t.{DUCKDB.name(binding.name)}::VARCHAR)"
                typed = pa.nulls(len(typed), typed.type)
            columns |= {binding.original: typed} if binding.original else {}
        columns |= {name: cells[name] for name in LOCATORS if name in cells}
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    parsed = in_order(partial(parse, job) for job in engine.take(stream))
    rows = engine.register(Spool(parsed, engine.thresholds.held_bytes))
    outputs = {name: (computed.get(name, f"t.{DUCKDB.name(name)}"), kind) for name, kind in types.items()}
    return engine.select(rows, outputs), lost


def _parsed_in_sql(engine: DuckDB, batch: pa.RecordBatch, bindings: list[Binding]) -> dict[str, pa.Array]:
    if not bindings:
        return {}
    with engine.sibling(engine.timezone) as own:
        parsed = own.stream(own.select(own.register(batch), {b.name: (b.value, b.type) for b in bindings})).read_all()
    return {
        name: column.combine_chunks() if len(parsed) else pa.nulls(0, column.type)
        for name, column in zip(parsed.column_names, parsed.columns, strict=True)
    }

"""Text that is read once, parsed a batch at a time and kept for the audit's scans."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from quality_pipeline.audit.parsing import Parser
from quality_pipeline.audit.plain_text import quick_parse
from quality_pipeline.sources.rows import LOCATORS
from quality_pipeline.stores.duckdb_engine import DuckDB
from quality_pipeline.stores.spool import Spool
from quality_pipeline.stores.threads import in_order

if TYPE_CHECKING:
    from quality_pipeline.audit.conform import Binding


def parse_batches(
    engine: DuckDB, batches: Iterable[pa.RecordBatch], bindings: Iterable[Binding], parser: Parser
) -> tuple[str, set[str]]:
    """A name for the values, their originals and the locators; and the columns in which some text gave no value."""
    bindings = list(bindings)
    lost: set[str] = set()

    def parse(batch: pa.RecordBatch) -> pa.RecordBatch:
        cells = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = _values(engine, batch, cells, bindings, parser)
        lost.update(b.name for b in bindings if columns[b.name].null_count > cells[b.source].null_count)
        columns |= {binding.original: cells[binding.source] for binding in bindings if binding.original}
        columns |= {name: cells[name] for name in LOCATORS if name in cells}
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    return engine.register(Spool(in_order(partial(parse, batch) for batch in batches))), lost


def _values(
    engine: DuckDB, batch: pa.RecordBatch, cells: Mapping[str, pa.Array], bindings: list[Binding], parser: Parser
) -> dict[str, pa.Array]:
    values = {b.name: quick_parse(parser, cells[b.source], b.type, b.spec.format if b.spec else None) for b in bindings}
    if rest := {b.name: (b.value, b.type) for b in bindings if values[b.name] is None}:
        with engine.sibling(engine.timezone) as own:
            parsed = own.stream(own.select(own.register(batch), rest)).read_all()
        values |= {
            name: parsed[name].combine_chunks() if len(parsed) else pa.nulls(0, parsed[name].type) for name in rest
        }
    return values

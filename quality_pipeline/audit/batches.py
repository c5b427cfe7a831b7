"""Text that is read once, parsed a batch at a time and kept for the audit's scans."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from quality_pipeline.audit.parsing import Parser
from quality_pipeline.audit.plain_text import quick_parse, respelt, short_lengths, spelt_as_cast
from quality_pipeline.contracts.types import FLOAT, TIMESTAMPTZ, ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.spool import Spool
from quality_pipeline.engines.engine import Relation, Spooled, Stream
from quality_pipeline.engines.threads import in_order
from quality_pipeline.sources.rows import LOCATORS

if TYPE_CHECKING:
    from quality_pipeline.audit.conform import Binding

_LENGTH = "_length"


def parse_batches(
    engine: DuckDB, stream: Stream, bindings: Collection[Binding], parser: Parser, types: Mapping[str, ColumnType]
) -> tuple[Relation, set[str]]:
    """The conformed rows, whose columns have these `types`, and the columns in which some text gave no value.

    A batch keeps no originals that its values give back, so that the temporary file is smaller.
    """
    present = [binding for binding in bindings if binding.source]
    lost: set[str] = set()
    implied: set[str] = set()

    def parse(read: Callable[[], pa.RecordBatch]) -> pa.RecordBatch:
        batch = read()
        cells = dict(zip(batch.schema.names, batch.columns, strict=True))
        quick = {b.name: quick_parse(parser, cells[b.source], b.type, b.format) for b in present}
        others = [binding for binding in present if quick[binding.name] is None]
        columns: dict[str, pa.Array] = quick | (_parsed_in_sql(engine, cells, others, parser) if others else {})
        for binding in present:
            if binding.type == TIMESTAMPTZ:  # DuckDB labels its own with the session's zone
                columns[binding.name] = columns[binding.name].cast(pa.timestamp("us", "UTC"))
            typed, values = cells[binding.source], columns[binding.name]
            if values.null_count > typed.null_count:
                lost.add(binding.name)
            if binding.original and values is quick[binding.name] and spelt_as_cast(typed, values):
                implied.add(binding.name)
                columns |= {binding.original + _LENGTH: short_lengths(typed)} if binding.type == FLOAT else {}
            elif binding.original:
                columns[binding.original] = typed
        columns |= {name: cells[name] for name in LOCATORS if name in cells}
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    spool = Spool(in_order(partial(parse, job) for job in engine.take(stream)), engine.thresholds.held_bytes)
    computed, kept = {binding.name: binding.value for binding in bindings if not binding.source}, spool.schema.names
    for binding in present:
        if binding.original and binding.name in implied:
            text = respelt(f"t.{DUCKDB.name(binding.name)}", binding.type, binding.original + _LENGTH)
            computed[binding.original] = f"coalesce({binding.original}, {text})" if binding.original in kept else text
    outputs = {name: (computed.get(name, f"t.{DUCKDB.name(name)}"), kind) for name, kind in types.items()}
    return Spooled(engine.select(engine.register(spool), outputs).sql, types, spool, outputs), lost


def _parsed_in_sql(
    engine: DuckDB, cells: Mapping[str | None, pa.Array], bindings: list[Binding], parser: Parser
) -> dict[str, pa.Array]:
    """The bindings' values. Each distinct text is parsed once, unless its file decides what it means."""
    if parser.by_file:
        return _evaluated(engine, pa.record_batch(cells), bindings)
    encoded = {binding.source: cells[binding.source].dictionary_encode() for binding in bindings}
    texts = {name: column.dictionary for name, column in encoded.items()}
    rows = max(map(len, texts.values()))
    padded = {name: pa.concat_arrays([own, pa.nulls(rows - len(own), own.type)]) for name, own in texts.items()}
    values = _evaluated(engine, pa.record_batch(padded), bindings)
    return {binding.name: values[binding.name].take(encoded[binding.source].indices) for binding in bindings}


def _evaluated(engine: DuckDB, batch: pa.RecordBatch, bindings: list[Binding]) -> dict[str, pa.Array]:
    with engine.sibling(engine.timezone) as own:
        parsed = own.stream(own.select(own.register(batch), {b.name: (b.value, b.type) for b in bindings})).read_all()
    return {
        name: column.combine_chunks() if len(parsed) else pa.nulls(0, column.type)
        for name, column in zip(parsed.column_names, parsed.columns, strict=True)
    }

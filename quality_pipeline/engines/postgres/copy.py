"""Arrow batches to and from the CSV that PostgreSQL's COPY speaks, a few megabytes at a time."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from quality_pipeline.atomic import writing
from quality_pipeline.contracts.types import STRING, TIMESTAMPTZ, ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB

CHUNK_BYTES = 8_000_000
CHUNK_ROWS = 8_192


def to_csv(batches: pa.RecordBatchReader, columns: Mapping[str, ColumnType]) -> Iterator[memoryview]:
    """Text is always quoted, so only NULL is an empty field. A timestamptz is in UTC, with no offset."""
    if any(kind.native for kind in columns.values()):
        with DuckDB() as local:
            spelt = {
                name: (_as_text(DUCKDB.name(name), kind), STRING) if kind.native else (DUCKDB.name(name), kind)
                for name, kind in columns.items()
            }
            rows = local.select(local.load(batches, columns).sql, spelt)
            yield from to_csv(local.stream(rows), rows.columns)
        return
    for batch in batches:
        plain = [c.cast(pa.timestamp(c.type.unit)) if pa.types.is_timestamp(c.type) else c for c in batch.columns]
        for part in pa.table(plain, names=batch.schema.names).to_batches(CHUNK_ROWS):
            sink = pa.BufferOutputStream()
            pyarrow.csv.write_csv(part, sink, pyarrow.csv.WriteOptions(include_header=False))
            yield memoryview(sink.getvalue())


def _as_text(value: str, kind: ColumnType) -> str:
    return f"'\\x' || hex({value})" if kind.native == "BLOB" else DUCKDB.cast(value, STRING)


def exported(value: str, kind: ColumnType) -> str:
    """A PostgreSQL expression whose text `from_csv` reads."""
    if kind == TIMESTAMPTZ:
        return f"{value} AT TIME ZONE 'UTC'"
    return f"encode({value}, 'hex')" if kind.native == "BLOB" else value


def from_csv(rows: Iterable[bytes | bytearray | memoryview], columns: Mapping[str, ColumnType]) -> pa.RecordBatchReader:
    """The rows go to a nameless file first, so that the connection is free however slowly they are read."""
    spool, ends = tempfile.TemporaryFile(buffering=1 << 20), [0]
    with writing(Path(tempfile.gettempdir())):
        size = 0
        for row in rows:
            size += spool.write(row)
            if size - ends[-1] > CHUNK_BYTES:
                ends.append(size)
        spool.seek(0)
    names = [f"c{index}" for index in range(len(columns))]
    texts = pa.schema([(name, pa.string()) for name in names])
    typed = {
        name: (DUCKDB.cast(f"unhex({text})" if kind.native == "BLOB" else text, kind), kind)
        for text, (name, kind) in zip(names, columns.items(), strict=True)
    }
    local = DuckDB()

    def cast(batches: list[pa.RecordBatch]) -> pa.Table:
        return local.stream(local.select(local.feed(texts, batches), typed)).read_all()

    def batches() -> Iterator[pa.RecordBatch]:
        with spool, local:
            for start, end in zip(ends, [*ends[1:], size], strict=True):
                yield from cast(_parsed(spool.read(end - start), texts)).to_batches() if end > start else ()

    return pa.RecordBatchReader.from_batches(cast([]).schema, batches())


def _parsed(chunk: bytes, texts: pa.Schema) -> list[pa.RecordBatch]:
    table = pyarrow.csv.read_csv(
        pa.py_buffer(b"\n" + chunk),  # after a first line, which is skipped, a byte order mark is a value's own
        pyarrow.csv.ReadOptions(column_names=texts.names, skip_rows=1, block_size=len(chunk) + 2, use_threads=False),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=texts, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
        ),
    )
    return list(table.to_batches())

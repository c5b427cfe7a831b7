"""Arrow batches that can be scanned again and again, in bounded memory."""

from __future__ import annotations

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa

from quality_pipeline.engines.duckdb.spill import spilling


class Spool:
    """Batches for DuckDB to scan. The first `held_bytes` stay in memory, and the rest go to a nameless temporary file.

    A scan maps one batch at a time, so it reads only the columns that it uses and keeps none of them. A batch may lack
    columns that others have, which are NULL in its rows.
    """

    def __init__(self, batches: Iterable[pa.RecordBatch], held_bytes: int) -> None:
        """There must be at least one batch."""
        self._held: list[pa.RecordBatch] = []
        self._spans: list[tuple[int, int]] = []
        self._file: IO[bytes] | None = None
        self.schema, self.rows, size = pa.schema([]), 0, 0
        for batch in batches:
            self.rows += len(batch)
            if batch.schema != self.schema:
                self.schema = pa.unify_schemas([self.schema, batch.schema])
            if size < held_bytes or not self._held:
                self._held.append(batch)
                size += batch.get_total_buffer_size()
            else:
                self._write(batch)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return map(self._whole, self.stored())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, iter(self)).__arrow_c_stream__(requested_schema)

    def _write(self, batch: pa.RecordBatch) -> None:
        """Without the columns that have no value."""
        with spilling():
            if not self._file:
                self._file = tempfile.TemporaryFile()
                weakref.finalize(self, self._file.close)
            start = self._file.seek(self._file.tell() + -self._file.tell() % mmap.ALLOCATIONGRANULARITY)
            filled = [
                index for index, column in enumerate(batch.columns) if not index or column.null_count < len(batch)
            ]
            batch = batch.select(filled)
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_batch(batch)
            self._file.flush()
            self._spans.append((start, self._file.tell() - start))

    def stored(self) -> Iterator[pa.RecordBatch]:
        """The batches as they came, except that any column but the first may be left out where it has no value."""
        yield from self._held
        for start, length in self._spans:
            assert self._file
            mapped = mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_READ, offset=start)
            yield pa.ipc.open_stream(pa.py_buffer(mapped)).read_next_batch()

    def _whole(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch.schema == self.schema:
            return batch
        found = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = [found[f.name] if f.name in found else pa.nulls(len(batch), f.type) for f in self.schema]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

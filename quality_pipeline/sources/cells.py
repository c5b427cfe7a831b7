"""What the readers of text formats share: building Arrow batches of text cells.

Arrays are built from buffers, as `pa.array`, `pa.scalar` and `to_numpy` import pandas.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.types import INTEGER, NUMBERS, STRING
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation, Stream
from quality_pipeline.engines.threads import in_order
from quality_pipeline.names import NameMap
from quality_pipeline.sources.header import shared_columns
from quality_pipeline.sources.paths import hive_columns
from quality_pipeline.sources.places import File
from quality_pipeline.sources.rows import FILE

T = TypeVar("T")
RUN_BYTES = 4 << 20


def integers(values: Any) -> pa.Array:
    numbers = np.ascontiguousarray(values, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def strings(values: Iterable[str]) -> pa.Array:
    encoded = list(map(str.encode, values))
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def normalize(cells: pa.Array, trim: bool) -> pa.Array:
    """The cells, trimmed if asked, with the empty ones NULL. Those that are NULL already must hold no text."""
    # Most columns hold nothing that could be a space, and seeing so is far quicker than trimming.
    if trim and np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) <= 32:
        cells = pc.utf8_trim_whitespace(cells)
    _, offsets, content = cells.buffers()
    starts = np.frombuffer(offsets, np.int32, cells.offset + len(cells) + 1)
    if (present := starts[1:] != starts[:-1]).all():
        return cells
    validity = pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(cells), [validity, offsets, content], offset=cells.offset)


def normalized_sql(scan: str, trim: bool) -> str:
    """The same as `normalize` for all columns of a DuckDB scan, in SQL that a user can run."""
    cell = r"regexp_replace(COLUMNS(*), '^[\s\pZ]+|[\s\pZ]+$', '', 'g')" if trim else "COLUMNS(*)"
    return f"(SELECT nullif({cell}, '') FROM {scan})"


def filled(columns: Sequence[pa.Array]) -> pa.Array | None:
    """Which rows have a value in some column. None if it is plain that all do."""
    if any(column.null_count == 0 for column in columns):
        return None
    return reduce(pc.or_, map(pc.is_valid, columns))


def decimal_marks(contract: Contract) -> NameMap[str]:
    """For each numeric column, the decimal mark that the contract will parse it with."""
    numeric = (name for name, column in contract.columns.items() if column.type and column.type.kind in NUMBERS)
    return NameMap(dict.fromkeys(numeric, contract.read.decimal or "."))


def batched(items: Iterable[T], size: Callable[[T], int], limit: int = RUN_BYTES) -> Iterator[list[T]]:
    """The items in lists of about `limit` bytes, so that wide or long rows make short batches."""
    run, taken = [], 0
    for item in items:
        run.append(item)
        taken += size(item)
        if taken > limit:
            yield run
            run, taken = [], 0
    if run:
        yield run


class TextTable:
    """The schema of text files that are read together: their columns, then each row's file and position."""

    def __init__(
        self, files: Mapping[str, File], names: Mapping[File, Iterable[str]], locator: str, contract: Contract
    ) -> None:
        hive = hive_columns(files.values(), contract.columns)
        self.names = shared_columns({path: [*own, *hive[path]] for path, own in names.items()}, contract)
        self.has_path_columns = any(hive.values())
        self._constants = {label: NameMap({**hive[path], FILE: label}) for label, path in files.items()}
        fields = [(name, pa.string()) for name in self.names + [FILE] * (len(files) > 1)]
        self._schema = pa.schema([*fields, (locator, pa.int64())])

    def batch(
        self, columns: NameMap[pa.Array], files: Sequence[tuple[str, int]], positions: pa.Array
    ) -> pa.RecordBatch:
        """Cells in this schema. `files` has the label of each file that they come from, and its number of rows.

        A column that the files lack comes from their paths, or is NULL.
        """

        def constant(name: str) -> pa.Array:
            texts = normalize(strings(self._constants[label].get(name) or "" for label, _ in files), trim=False)
            return pa.concat_arrays([pa.repeat(text, rows) for text, (_, rows) in zip(texts, files, strict=True)])

        arrays = [columns[name] if name in columns else constant(name) for name in self._schema.names[:-1]]
        return pa.RecordBatch.from_arrays([*arrays, positions], schema=self._schema)

    def feed(self, engine: DuckDB, batches: Iterable[pa.RecordBatch]) -> Relation:
        """The rows of batches of any size."""
        runs = batched(batches, pa.RecordBatch.get_total_buffer_size, engine.thresholds.batch_bytes)
        return self.stream(engine, (partial(joined, run) for run in runs))

    def stream(self, engine: DuckDB, jobs: Iterable[Callable[[], pa.RecordBatch]]) -> Relation:
        """The rows of jobs that each make a batch."""
        types = {field.name: STRING if field.type == pa.string() else INTEGER for field in self._schema}
        return Stream(engine.feed(self._schema, in_order(jobs)), types, self._schema, jobs)


def joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(batches) if len(batches) > 1 else batches[0]

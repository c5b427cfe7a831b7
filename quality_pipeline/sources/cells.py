"""Columns of text cells in Arrow, for all text formats.

Arrays are built from buffers, as `pa.array`, `pa.scalar` and `to_numpy` import pandas.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.types import INTEGER, NUMBERS, STRING
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.sources.rows import FILE

Row = TypeVar("Row")
RUN_BYTES = 4 << 20


def integers(values: Any) -> pa.Array:
    numbers = np.ascontiguousarray(values, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def strings(values: Iterable[str]) -> pa.Array:
    encoded = list(map(str.encode, values))
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def tidy(cells: pa.Array, trim: bool) -> pa.Array:
    """The cells, trimmed if asked, with the empty ones NULL."""
    # Most columns hold nothing that could be a space, and seeing so is far quicker than trimming.
    if trim and np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) <= 32:
        cells = pc.utf8_trim_whitespace(cells)
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)
    if np.count_nonzero(offsets[1:] == offsets[:-1]) > cells.null_count:
        cells = pc.if_else(pc.binary_length(cells).cast(pa.bool_()), cells, pa.nulls(len(cells), pa.string()))
    return cells


def tidied(scan: str, trim: bool) -> str:
    """The same as `tidy` for all columns of a DuckDB scan, in SQL that a user can run."""
    cell = r"regexp_replace(COLUMNS(*), '^[\s\pZ]+|[\s\pZ]+$', '', 'g')" if trim else "COLUMNS(*)"
    return f"(SELECT nullif({cell}, '') FROM {scan})"


def filled(columns: Sequence[pa.Array]) -> pa.Array | None:
    """Which rows have a value in some column. None if it is plain that all do."""
    if any(column.null_count == 0 for column in columns):
        return None
    return reduce(pc.or_, map(pc.is_valid, columns))


def decimal_marks(contract: Contract) -> dict[str, str]:
    """For each numeric column, in lower case, the mark with which a format's own numbers must be spelt."""
    numeric = (name for name, column in contract.columns.items() if column.type and column.type.kind in NUMBERS)
    return dict.fromkeys(map(str.lower, numeric), contract.read.decimal or ".")


def runs(rows: Iterable[tuple[int, Row]], width: int, size: Callable[[Row], int]) -> Iterator[list[tuple[int, Row]]]:
    """Numbered rows, a batch at a time. Wide or long rows make short batches."""
    run, taken = [], 0
    for row in rows:
        run.append(row)
        taken += size(row[1]) + 16 * (width + 1)
        if taken > RUN_BYTES:
            yield run
            run, taken = [], 0
    if run:
        yield run


class TextTable:
    """The shape that the batches of some text files share: their columns, then where each row came from."""

    def __init__(self, names: Sequence[str], locator: str, files: int) -> None:
        self.names = list(names)
        self._several = files > 1
        fields = [(name, pa.string()) for name in self.names + [FILE] * self._several]
        self._schema = pa.schema([*fields, (locator, pa.int64())])

    def batch(self, columns: Mapping[str, pa.Array], label: str, places: pa.Array) -> pa.RecordBatch:
        """`columns` has each name in lower case, but for the optional columns that this file lacks."""
        keys = map(str.lower, self.names)
        arrays = [columns[key] if key in columns else pa.nulls(len(places), pa.string()) for key in keys]
        if self._several:
            arrays.append(pa.repeat(strings([label])[0], len(places)))
        return pa.RecordBatch.from_arrays([*arrays, places], schema=self._schema)

    def feed(self, engine: DuckDB, batches: Iterable[pa.RecordBatch]) -> Relation:
        types = {field.name: STRING if field.type == pa.string() else INTEGER for field in self._schema}
        return Relation(engine.feed(self._schema, _joined(batches)), types)


def _joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small batches as larger ones, as DuckDB pays for each."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.get_total_buffer_size()
        if size > RUN_BYTES:
            yield pa.concat_batches(held) if len(held) > 1 else batch
            held, size = [], 0
    if held:
        yield pa.concat_batches(held)

"""Counting and sampling with no query: on a frame's own arrays, or on those of a wide Parquet file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from quality_pipeline.engines.duckdb.arrow_values import Values
from quality_pipeline.engines.duckdb.frames import BATCH_ROWS, is_plain
from quality_pipeline.engines.duckdb.repeats import repeated_in
from quality_pipeline.engines.scanner import SAMPLE_ROWS, ValueTest
from quality_pipeline.engines.threads import in_order

T = TypeVar("T")
# For each column of the input, the tests of its conditions.
Tests = Mapping[str, Mapping[str, ValueTest]]

# Past this many rows, columns are worth a thread each.
THREADED_ROWS = 20_000
# So many of a file's columns are in memory together.
FILE_COLUMNS = 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Found:
    """The rows that meet a condition: their number, and the positions and values of the first few."""

    count: int = 0
    positions: list[int] = field(default_factory=list)
    values: list[pa.Scalar] = field(default_factory=list)


class _Column:
    """One column's tests, and what they have found in its batches so far."""

    def __init__(self, tests: Mapping[str, ValueTest]) -> None:
        self._tests, self._rows = tests, 0
        self.found = {condition: Found() for condition in tests}

    def add(self, array: pa.Array) -> None:
        values = Values(array)
        for condition, found in list(self.found.items()):
            if (met := values.meeting(self._tests[condition])) is None:
                del self.found[condition]
            elif count := int(np.count_nonzero(met)):
                if found.count < SAMPLE_ROWS:
                    first = np.flatnonzero(met)[: SAMPLE_ROWS - found.count].tolist()
                    found.positions += [self._rows + position for position in first]
                    found.values += [array[position] for position in first]
                found.count += count
        self._rows += len(array)


def scan_frame(table: pa.Table, tests: Tests) -> dict[str, Found]:
    """What each condition finds, for those that Arrow can answer. The table has rows, and no empty batch."""

    def scan(name: str) -> dict[str, Found]:
        column = _Column(tests[name])
        for array in table[name].chunks:
            column.add(array)
        return column.found

    plain = [name for name in tests if is_plain(table[name].type)]
    return _merged(in_order(partial(scan, name) for name in plain) if len(table) > THREADED_ROWS else map(scan, plain))


def scan_parquet(path: Path, tests: Tests) -> dict[str, Found]:
    """The same for a file's numbers and dates, which every reader takes alike. A fault is left for DuckDB to name."""
    import pyarrow.parquet as pq

    def scan(names: list[str]) -> dict[str, Found]:
        columns = {name: _Column(tests[name]) for name in names}
        with pq.ParquetFile(path, metadata=footer, pre_buffer=False, buffer_size=1 << 20) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
                for name, column in columns.items():
                    column.add(batch[name])
        return _merged(column.found for column in columns.values())

    try:
        footer = pq.read_metadata(path)
        kinds = (pa.int64(), pa.int32(), pa.float64(), pa.date32())
        names = [each.name for each in footer.schema.to_arrow_schema() if each.name in tests and each.type in kinds]
        groups = (names[start : start + FILE_COLUMNS] for start in range(0, len(names), FILE_COLUMNS))
        return _merged(in_order(partial(scan, group) for group in groups)) if footer.num_rows else {}
    except (OSError, pa.ArrowException):
        return {}


def values_at(column: pa.ChunkedArray, positions: Sequence[int]) -> list[Any] | None:
    """Some of a column's values, as DuckDB would give them. None if only it knows how."""
    if column.type == pa.timestamp("ns") or is_plain(column.type):
        return as_python([column[position] for position in positions])
    return None


def as_python(values: Sequence[pa.Scalar]) -> list[Any] | None:
    try:
        return [(each.cast(pa.timestamp("us")) if each.type == pa.timestamp("ns") else each).as_py() for each in values]
    except (OverflowError, ValueError):  # a year that Python lacks, or nanoseconds
        return None


def repeating_rows(key: Sequence[pa.ChunkedArray]) -> np.ndarray | None:
    """The positions of all rows whose key repeats, and of few others. None if a part's type is not plain."""
    if not all(is_plain(part.type) for part in key):
        return None
    hashes = np.zeros(len(key[0]), np.uint64)
    for part in key:
        whole = part.chunk(0) if part.num_chunks == 1 else _joined(part)
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ Values(whole).codes()) * _MIXER
    repeated = repeated_in(hashes.copy())
    return np.flatnonzero(np.isin(hashes, repeated)) if len(repeated) else repeated


def _joined(column: pa.ChunkedArray) -> pa.Array:
    return pa.concat_arrays((column.cast(pa.large_string()) if column.type == pa.string() else column).chunks)


def _merged(parts: Iterable[Mapping[str, Found]]) -> dict[str, Found]:
    return {condition: found for part in parts for condition, found in part.items()}

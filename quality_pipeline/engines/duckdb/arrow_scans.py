"""Counting and sampling with no query: on a frame's own arrays, or on those of a wide Parquet file."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from quality_pipeline.contracts.types import STRING
from quality_pipeline.engines.duckdb.arrow_values import Values, is_testable, numbers
from quality_pipeline.engines.duckdb.frames import BATCH_ROWS, PLAIN, is_plain
from quality_pipeline.engines.duckdb.repeats import repeated_in
from quality_pipeline.engines.duckdb.shapes import LONGEST_BYTES, shaper
from quality_pipeline.engines.scanner import SAMPLE_ROWS, ValueTest
from quality_pipeline.engines.threads import in_order
from quality_pipeline.names import NameSet

# For each column of the input, the tests of its conditions.
Tests = Mapping[str, Mapping[str, ValueTest]]

# Past this many rows, columns are worth a thread each.
THREADED_ROWS = 20_000
# So many of a file's columns are in memory together.
FILE_COLUMNS = 32
# From this many texts on, a pattern is tried on their shapes.
SHAPED_ROWS = 4_096
_FILE_TYPES = (pa.int64(), pa.int32(), pa.float64(), pa.date32())
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Found(NamedTuple):
    """The rows that meet a condition: their number, and the positions of the first few, of which some have `values`."""

    rows: int = 0
    positions: Sequence[int] = ()
    values: Sequence[Any] = ()

    def then(self, later: Found) -> Found:
        values = [*self.values, *later.values] if len(self.values) == len(self.positions) else self.values
        return Found(self.rows + later.rows, [*self.positions, *later.positions][:SAMPLE_ROWS], values[:SAMPLE_ROWS])


# None stands for a condition that only SQL can answer.
Answers = dict[str, Found | None]


def scan_frame(table: pa.Table, tests: Tests) -> dict[str, Found]:
    """What each condition finds, for those that Arrow can answer. The table has rows, and no empty batch."""
    jobs = (
        partial(_scan, array, tests[name], start)
        for name in tests
        if is_testable((column := table[name]).type)
        for array, start in zip(column.chunks, accumulate(map(len, column.chunks), initial=0), strict=False)
    )
    try:
        return _answered(_merged(in_order(jobs) if len(table) > THREADED_ROWS else (job() for job in jobs)))
    except pa.ArrowInvalid:  # text that is not UTF-8
        return {}


def scan_batches(batches: Iterable[pa.RecordBatch], tests: Tests) -> dict[str, Found]:
    """The same for batches that are read one after another. Each tested column's type `is_testable`."""

    def scan(batch: pa.RecordBatch, start: int) -> Answers:
        return _merged(_scan(batch[name], own, start) for name, own in tests.items())

    def jobs(start: int = 0) -> Iterator[partial[Answers]]:
        for batch in filter(len, batches):
            yield partial(scan, batch, start)
            start += len(batch)

    return _answered(_merged(in_order(jobs())))


def scan_parquet(path: Path, tests: Tests) -> dict[str, Found]:
    """The same for a file's numbers and dates, which every reader takes alike. A fault is left for DuckDB to name."""
    import pyarrow.parquet as pq

    def scan(names: list[str], group: int, start: int) -> Iterator[Answers]:
        with pq.ParquetFile(path, metadata=footer, pre_buffer=False, buffer_size=1 << 20) as file:
            for batch in file.iter_batches(BATCH_ROWS, [group], names, use_threads=False):
                yield from (_scan(batch[name], tests[name], start) for name in names)
                start += len(batch)

    try:
        footer = pq.read_metadata(path)
        schema = footer.schema.to_arrow_schema()
        if len(NameSet(schema.names)) < len(schema):
            return {}
        names = [each.name for each in schema if each.name in tests and each.type in _FILE_TYPES]
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        jobs = (
            partial(_merged, scan(names[first : first + FILE_COLUMNS], group, start))
            for first in range(0, len(names), FILE_COLUMNS)
            for group, (size, start) in enumerate(zip(sizes, accumulate(sizes, initial=0), strict=False))
            if size
        )
        return _answered(_merged(in_order(jobs)))
    except (OSError, pa.ArrowException):
        return {}


def _scan(array: pa.Array, tests: Mapping[str, ValueTest], start: int) -> Answers:
    """One batch of a column, whose first row is at `start`."""
    shapes = _distinct_shapes(array, tests.values())
    values = Values(array if shapes is None else shapes.dictionary)

    def found(met: np.ndarray) -> Found:
        if shapes is not None and met.any():
            met = met.take(numbers(shapes.indices))
        if not (count := int(np.count_nonzero(met))):
            return Found()
        first = np.flatnonzero(met)[:SAMPLE_ROWS].tolist()
        return Found(count, [start + position for position in first], as_python([array[each] for each in first]) or ())

    return {each: None if (met := values.meeting(test)) is None else found(met) for each, test in tests.items()}


def _distinct_shapes(texts: pa.Array, tests: Collection[ValueTest]) -> pa.DictionaryArray | None:
    """The texts by their shapes, if a pattern makes that worthwhile and no test sees more than the shape."""
    patterns = [str(test.terms[0]) for test in tests if test.operator == "unlike"]
    if not patterns or len(texts) < SHAPED_ROWS or any(test.operator in ("in", "not in") for test in tests):
        return None
    if PLAIN.get(texts.type) != STRING or texts.nbytes > LONGEST_BYTES * len(texts) or not (shape := shaper(*patterns)):
        return None
    return shape(texts).dictionary_encode(null_encoding="encode")


def _merged(batches: Iterable[Answers]) -> Answers:
    """The answers for a column's batches, which come in their order, as one."""
    whole: Answers = {}
    for condition, found in chain.from_iterable(batch.items() for batch in batches):
        before = whole.setdefault(condition, found)
        if before is not found:
            whole[condition] = before and found and before.then(found)
    return whole


def _answered(answers: Answers) -> dict[str, Found]:
    return {condition: found for condition, found in answers.items() if found}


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
    try:
        for part in key:
            whole = part.chunk(0) if part.num_chunks == 1 else _joined(part)
            hashes = (hashes ^ (hashes >> np.uint64(32)) ^ Values(whole).codes()) * _MIXER
    except pa.ArrowInvalid:
        return None
    # The upper halves sort twice as fast, and the few that repeat are then compared whole.
    halves = (hashes >> np.uint64(32)).astype(np.uint32)
    if not len(repeated := repeated_in(halves.copy())):
        return repeated
    suspects = np.flatnonzero(np.isin(halves, repeated))
    return suspects[np.isin(hashes[suspects], repeated_in(hashes[suspects]))]


def _joined(column: pa.ChunkedArray) -> pa.Array:
    return pa.concat_arrays((column.cast(pa.large_string()) if column.type == pa.string() else column).chunks)

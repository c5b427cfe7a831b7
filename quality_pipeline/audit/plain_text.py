"""A quick way for a column of plainly spelt cells, through Arrow's strict casts.

It takes a column only if `parsing` would give every cell the same value, and otherwise leaves all of it to `parsing`.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quality_pipeline.audit.parsing import Parser
from quality_pipeline.contracts.types import DATE, FLOAT, INTEGER, NUMBERS, TIMESTAMP, TIMESTAMPTZ, ColumnType
from quality_pipeline.sources.cells import strings

_FIRST_DAY = -719_162  # of the year 1, counted from 1970
_MICROSECONDS_A_DAY = 86_400_000_000
# A float keeps so many digits, and is written without an exponent from this size on.
_EXACT_DIGITS, _LEAST_PLAIN = 15, 1e-4


def quick_parse(parser: Parser, cells: pa.Array, kind: ColumnType, spelling: str | None) -> pa.Array | None:
    if parser.read.missing:
        cells = pc.if_else(pc.is_in(cells, strings(parser.read.missing)), pa.nulls(len(cells), cells.type), cells)
    with suppress(pa.ArrowInvalid):
        if kind.kind in NUMBERS:
            return _number(cells, kind, parser.plain_point)
        if kind in (DATE, TIMESTAMP, TIMESTAMPTZ) and not spelling:
            return _moment(cells, kind)
    return cells if kind.kind == "string" else None


def respelt(value: str, kind: ColumnType, length: str) -> str:
    """The SQL for a value's text. A float's may have had more zeros or fewer, as the `length` of that text tells."""
    return f"rpad({value}::VARCHAR, {length}, '0')" if kind == FLOAT else f"{value}::VARCHAR"


def spelt_as_cast(cells: pa.Array, values: pa.Array) -> bool:
    """Whether `respelt` gives every cell as it was typed, from these `values` of `quick_parse`."""
    if values.null_count != cells.null_count or values.type not in (pa.int64(), pa.float64(), pa.date32()):
        return False
    if values.type == pa.date32() or not (content := cells.buffers()[2]):
        return True
    codes, starts, lengths = np.frombuffer(content, np.uint8), _values(cells, np.int32), _lengths(cells)
    if is_float := values.type == pa.float64():
        sizes = np.abs(_values(values, np.float64))
        if lengths.max(initial=0) > _EXACT_DIGITS or sizes[sizes < _LEAST_PLAIN].any():
            return False
    elif (codes == ord(".")).any():
        return False
    first = codes.take(starts, mode="clip")
    if (signed := first == ord("-")).any():
        first = codes.take(starts := starts + signed, mode="clip")
    if first.min(initial=255) > ord("0"):
        return True
    # As in .5, 007 and the integer -0.
    padded = (first == ord("0")) & (lengths > 1)
    if is_float:
        padded &= codes.take(starts + 1, mode="clip") != ord(".")
    return not (padded | (first == ord("."))).any()


def short_lengths(cells: pa.Array) -> pa.Array:
    """The lengths of cells that are `spelt_as_cast`."""
    return pa.Array.from_buffers(pa.int8(), len(cells), [None, pa.py_buffer(_lengths(cells).astype(np.int8))])


def _number(cells: pa.Array, kind: ColumnType, plain_point: bool) -> pa.Array | None:
    codes = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    # Between these lie only the point, the slash and the digits. Arrow would also take `0x1F`, `1e999` and `nan`.
    if not _within(codes, ord("-"), ord("9")) or (not plain_point and (codes == ord(".")).any()):
        return None
    if kind == FLOAT:
        numbers = cells.cast(pa.float64())
        return numbers if _within(_values(numbers, np.float64), 1 - 2**53, 2**53 - 1) else None  # no digit is lost
    if kind == INTEGER and not (codes == ord(".")).any():
        return cells.cast(pa.int64())
    if _lengths(cells).max(initial=0) + kind.scale > 36:  # Arrow's arithmetic would overflow
        return None
    if kind == INTEGER:
        return cells.cast(pa.decimal128(18, 0)).cast(pa.int64())
    return cells.cast(pa.decimal128(kind.precision, kind.scale))


def _moment(cells: pa.Array, kind: ColumnType) -> pa.Array | None:
    """Arrow would also take the year 0, an hour without minutes, and a point without a fraction."""
    if kind == DATE:
        days = cells.cast(pa.date32())
        return days if _values(days, np.int32).min(initial=0) >= _FIRST_DAY else None
    lengths, times = _lengths(cells), cells.cast(pa.timestamp("us", "UTC" if kind == TIMESTAMPTZ else None))
    if kind == TIMESTAMPTZ:  # only in UTC, as most programs write it
        if pc.ends_with(cells, "Z").false_count:
            return None
        lengths = lengths - 1
    odd = (lengths == len("2024-01-31 12")) | (lengths == len("2024-01-31 12:00:00."))
    return None if odd.any() or _values(times, np.int64).min(initial=0) < _FIRST_DAY * _MICROSECONDS_A_DAY else times


def _within(values: np.ndarray, low: int, high: int) -> bool:
    return not len(values) or bool(low <= values.min() and values.max() <= high)


def _values(array: pa.Array, dtype: type) -> np.ndarray:
    """Whatever lies under a NULL is among them, which at worst sends a column the long way."""
    return np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset : array.offset + len(array)]


def _lengths(cells: pa.Array) -> np.ndarray:
    return _values(pc.binary_length(cells), np.int32)

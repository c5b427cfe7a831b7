"""A frame's columns cast once in Arrow, where all of their values are seen to fit. Any other is left to `casts.py`.

pandas holds dates as timestamps, and integers as floats if one is missing. SQL would cast those in every query.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from quality_pipeline.contracts.types import DATE, FLOAT, INTEGER, TIMESTAMP, ColumnType
from quality_pipeline.engines.duckdb.arrow_values import bits, numbers
from quality_pipeline.engines.threads import in_order

_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
# The days of the years 1 to 9999.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896


def cast_whole(column: pa.ChunkedArray, wanted: ColumnType) -> pa.ChunkedArray | None:
    """The column as `wanted`, or None unless every value is known to take that type unchanged."""
    kind = column.type
    is_time = pa.types.is_timestamp(kind) and not kind.tz
    try:
        if is_time and wanted == DATE:
            return _by_batch(column, partial(_days, day=_DAY[kind.unit]), pa.date32())
        if is_time and wanted == TIMESTAMP:
            return column.cast(pa.timestamp("us"))
        if (kind, wanted) == (pa.float64(), INTEGER):
            return _by_batch(column, _integers, pa.int64())
        return column.cast(pa.float64()) if pa.types.is_integer(kind) and wanted == FLOAT else None
    except pa.ArrowInvalid:
        return None


def _by_batch(
    column: pa.ChunkedArray, cast: Callable[[np.ndarray], np.ndarray | None], kind: pa.DataType
) -> pa.ChunkedArray:
    """By numpy, as Arrow's own casts drop a time of day or the sign of -0.0 without a word."""

    def converted(array: pa.Array) -> pa.Array:
        values, valid = numbers(array), None
        if array.null_count:
            present = array.is_valid()
            values, valid = np.where(bits(present, 1), values, 0), present.buffers()[1]
        if (typed := cast(values)) is None:
            raise pa.ArrowInvalid
        return pa.Array.from_buffers(kind, len(array), [valid, pa.py_buffer(typed)], array.null_count)

    jobs = [partial(converted, array) for array in column.chunks]
    return pa.chunked_array(list(in_order(jobs) if jobs[1:] else (job() for job in jobs)), kind)


def _integers(floats: np.ndarray) -> np.ndarray | None:
    if not -(2.0**63) < floats.min() <= floats.max() < 2.0**63:
        return None
    integers = floats.astype(np.int64)
    return integers if (integers.astype(np.float64).view(np.int64) == floats.view(np.int64)).all() else None


def _days(ticks: np.ndarray, day: int) -> np.ndarray | None:
    days = ticks // day
    if days.min() < _FIRST_DAY or days.max() > _LAST_DAY:
        return None
    narrow = days.astype(np.int32)
    days *= day
    return narrow if (days == ticks).all() else None

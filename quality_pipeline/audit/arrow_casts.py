"""A frame's columns cast once in Arrow, where all of their values are seen to fit. Any other is left to `casts.py`.

pandas holds dates as timestamps, and integers as floats if one is missing. SQL would cast those in every query.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from quality_pipeline.contracts.types import DATE, FLOAT, INTEGER, TIMESTAMP, ColumnType
from quality_pipeline.engines.duckdb.arrow_values import numbers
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
            jobs = [partial(_days, chunk) for chunk in column.chunks]
            return pa.chunked_array(list(in_order(jobs) if jobs[1:] else (job() for job in jobs)), pa.date32())
        if is_time and wanted == TIMESTAMP:
            return column.cast(pa.timestamp("us"))
        if (kind, wanted) == (pa.float64(), INTEGER):
            return None if any(_has_no_integer(numbers(chunk)) for chunk in column.chunks) else column.cast(pa.int64())
        return column.cast(pa.float64()) if pa.types.is_integer(kind) and wanted == FLOAT else None
    except pa.ArrowInvalid:
        return None


def _has_no_integer(floats: np.ndarray) -> bool:
    """Whether there is a -0.0 or a 2**63, in whose casts Arrow may see no loss."""
    return bool(floats.view(np.int64).min() == -(2**63) or (floats == 2.0**63).any())


def _days(times: pa.Array) -> pa.Array:
    """Arrow's own cast drops the time of day without a word."""
    if times.null_count:
        times = pa.concat_arrays([times])  # so that its validity bits start at 0
    ticks, day = numbers(times), _DAY[times.type.unit]
    if times.null_count:
        ticks = ticks * np.unpackbits(np.frombuffer(times.buffers()[0], np.uint8), count=len(times), bitorder="little")
    days = ticks // day
    if days.min() < _FIRST_DAY or days.max() > _LAST_DAY or not np.array_equal(days * day, ticks):
        raise pa.ArrowInvalid
    valid = times.buffers()[0] if times.null_count else None
    return pa.Array.from_buffers(pa.date32(), len(days), [valid, pa.py_buffer(days.astype(np.int32))])

"""Arrow tables as pandas frames, with the dtypes that every store hands to functions."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from quality_pipeline.contracts.types import FLOAT_DIGITS

# The `str` of pandas 3. pandas 2.3 has it too, but gives `object` unless asked.
_STR = pd.StringDtype("pyarrow", na_value=np.nan)
_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype(), pa.string(): _STR, pa.large_string(): _STR}


def to_pandas(table: pa.Table) -> pd.DataFrame:
    columns = [_for_pandas(column) for column in table.columns]
    # Copied, as pandas would otherwise hold read-only views of Arrow's buffers.
    return pa.table(columns, names=table.column_names).to_pandas(types_mapper=_DTYPES.get).copy()


def _for_pandas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_decimal(kind) and kind.precision <= FLOAT_DIGITS:
        return column.cast(pa.string()).cast(pa.float64())  # the direct cast is off by one bit for some values
    if pa.types.is_date(kind):
        return column.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", "UTC" if kind.tz else None), safe=False)
    return _as_duration(column) if pa.types.is_interval(kind) else column


def _as_duration(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Intervals as timedeltas, unless one has months, which have no fixed length."""
    whole = column.combine_chunks()
    fields = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
    parts = np.frombuffer(whole.buffers()[1] or b"", fields)[whole.offset : whole.offset + len(whole)]
    gaps = whole.is_null().to_numpy(zero_copy_only=False)
    if parts["months"][~gaps].any():
        return column
    microseconds = parts["days"].astype("i8") * 86_400_000_000 + parts["nanoseconds"] // 1000
    return pa.chunked_array([pa.array(microseconds, pa.duration("us"), mask=gaps)])

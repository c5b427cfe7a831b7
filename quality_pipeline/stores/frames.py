"""Arrow tables as pandas frames, with the dtypes that every store hands to functions."""

from __future__ import annotations

import pandas as pd
import pyarrow as pa

# A float64 gives back any decimal of this many digits.
FLOAT_DIGITS = 15

_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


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
    return column

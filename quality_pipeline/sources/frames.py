"""pandas, Polars and Arrow frames as raw rows. They go through Arrow, which types a column by all of its values."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.frames import BATCH_ROWS, register_frame
from quality_pipeline.engines.threads import in_order
from quality_pipeline.errors import SourceError
from quality_pipeline.names import folded
from quality_pipeline.sources.rows import ROW, Rows


def is_frame(value: object) -> bool:
    kind = type(value)
    if kind.__module__.startswith(("pandas", "polars")):
        return kind.__name__ in ("DataFrame", "LazyFrame")
    return hasattr(value, "__arrow_c_stream__")


def read_frame(engine: DuckDB, frame: Any, name: str) -> Rows:
    """`name` stands for the frame in the failing rows' SQL. Rows are numbered from 0, as `iloc` does."""
    if not is_frame(frame):
        raise SourceError(f"Expected a pandas, Polars or Arrow frame, not {type(frame).__name__}.")
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        names, columns, mixed = _from_pandas(frame)
        length = len(frame)
    else:
        table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
        names, columns, mixed, length = table.column_names, table.columns, [], table.num_rows
    mixed += [name for name, column in zip(names, columns, strict=True) if _is_wide_decimal(column.type)]
    repeated = [column for column, copies in Counter(map(folded, names)).items() if copies > 1]
    if repeated:
        raise SourceError(f"The frame has more than one column named `{repeated[0]}`. Rename or drop the others.")
    if "" in names:
        raise SourceError("The frame has a column with no name. Name or drop it.")
    # Narrow numbers halve a large frame's memory for them, and cost each query a cast.
    numbers = np.arange(length, dtype=np.int32 if BATCH_ROWS < length < 2**31 else np.int64)
    table = pa.Table.from_arrays([*map(readable, columns), pa.array(numbers)], names=[*names, ROW])
    return Rows(engine, register_frame(engine, table), frozenset(mixed), engine.dialect.name(name))


def _from_pandas(frame: Any) -> tuple[list[str], list[Any], list[str]]:
    levels = [level for level, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
    series = [(frame.index.names[level], frame.index.get_level_values(level)) for level in levels]
    series += frame.items()
    jobs = (partial(_converted, values) for _, values in series)
    done = list(in_order(jobs) if len(frame) > BATCH_ROWS else (job() for job in jobs))
    names = [str(name) for name, _ in series]
    return names, [column for column, _ in done], [name for name, (_, mixed) in zip(names, done, strict=True) if mixed]


def _converted(values: Any) -> tuple[Any, bool]:
    """Values of several kinds become text, to be judged one by one like the cells of a file; the flag says so."""
    try:
        return _to_arrow(values), False
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        gaps = np.asarray(values.isna())
        return pa.array([None if gap else str(value) for value, gap in zip(values, gaps, strict=True)]), True


def _to_arrow(values: Any) -> Any:
    if values.dtype == object:
        # Arrow would silently drop the time of a datetime among dates, or the zone of one among naive ones.
        present = values.dropna().to_numpy()
        kinds = {str if kind is np.str_ else kind for kind in set(map(type, present))}
        zoned = any(hasattr(kind, "tzinfo") for kind in kinds)
        if len(kinds) > 1 or (zoned and len({value.tzinfo is None for value in present}) > 1):
            raise TypeError
    # Arrow holds a period or an interval as bare numbers; its text is what users know.
    if getattr(values.dtype, "categories", values).dtype.name.startswith(("period", "interval")):
        values = values.astype("category").array.rename_categories(str)
    # Arrow looks for NaN one value at a time. The least value is NaN if any is.
    plain = values.dtype == np.float64 and not np.isnan(values.to_numpy().min(initial=0))
    return pa.array(values.to_numpy() if plain else values, from_pandas=not plain)


def _is_wide_decimal(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind) and kind.precision > 38)


def _decimal_texts(column: Any) -> pa.Array:
    """A decimal of more digits than DuckDB holds, as text with all of them. A contract's type then parses it."""
    texts = (None if value is None else f"{value:f}" for value in column.to_pylist())
    return pa.array([text.rstrip("0").rstrip(".") if text and "." in text else text for text in texts], pa.string())


def readable(column: Any) -> Any:
    """The column in a type that DuckDB scans and filters."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        if pa.types.is_string_view(kind.value_type):
            column = column.cast(pa.dictionary(kind.index_type, pa.large_string()))
        return readable(column.cast(column.type.value_type))
    if _is_wide_decimal(kind):
        return _decimal_texts(column)
    if pa.types.is_decimal256(kind):
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_uint64(kind):
        with suppress(pa.ArrowInvalid):  # only values past 2**63 need a decimal
            return column.cast(pa.int64())
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column

"""A Parquet file's statistics as a Delta log holds them, by which readers skip the files that they do not need."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

# Delta's own default.
INDEXED_COLUMNS = 32


def statistics(file: Path) -> str:
    """Bounds are given only for integers, dates and timestamps, which every reader compares in the same way."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    footer = pq.read_metadata(file)
    found: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    schema = footer.schema.to_arrow_schema()
    flat = {field.name: field.type for field in list(schema)[:INDEXED_COLUMNS] if not pa.types.is_nested(field.type)}
    for index in range(footer.num_columns):
        name = footer.schema.column(index).name
        if name != footer.schema.column(index).path or name not in flat:
            continue
        groups = [footer.row_group(group).column(index).statistics for group in range(footer.num_row_groups)]
        if not all(group is not None and group.has_null_count for group in groups):
            continue
        found["nullCount"][name] = sum(group.null_count for group in groups)
        filled = [group for group in groups if group.num_values]
        if filled and all(group.has_min_max for group in filled):
            with suppress(OverflowError):  # a moment that Python cannot hold, such as infinity
                if bounds := _bounds(flat[name], min(g.min_raw for g in filled), max(g.max_raw for g in filled)):
                    found["minValues"][name], found["maxValues"][name] = bounds
    return json.dumps(found)


def _bounds(kind: Any, low: Any, high: Any) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_signed_integer(kind):
        return [low, high]
    if pa.types.is_date32(kind):
        return [str(date(1970, 1, 1) + timedelta(days=days)) for days in (low, high)]
    if pa.types.is_timestamp(kind):  # Delta's are in milliseconds, so these are rounded outwards
        moments = (datetime(1970, 1, 1) + timedelta(milliseconds=ms) for ms in (low // 1000, -(-high // 1000)))
        return [moment.isoformat(timespec="milliseconds") + ("Z" if kind.tz else "") for moment in moments]
    return []

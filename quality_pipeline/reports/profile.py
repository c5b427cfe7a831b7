"""A profile for the terminal: a short block for each column, as names can be too long for a table."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from quality_pipeline.contracts.yaml_text import inline, one_line

if TYPE_CHECKING:
    from quality_pipeline.discovery.profile import ColumnProfile, Profile

_BARS = "·▁▂▃▄▅▆▇█"
_VALUE_WIDTH = 28


def profile_text(table: Profile) -> str:
    lines = [f"{table.input.name}: {table.rows:,} rows, {len(table.columns):,} columns"]
    lines += [f"read: {inline(dict(table.read))}"] if table.read else []
    for column in table.columns.values():
        lines += ["", *_column(column, table.rows)]
    return "\n".join(map(one_line, lines))


def _column(column: ColumnProfile, rows: int) -> Iterator[str]:
    kind = f"{column.type or 'no type'}" + (f" ({column.format})" if column.format else "")
    yield f"{column.name}: {kind}, {_missing(column.missing, rows)}, {column.distinct:,} distinct"
    unit = " characters" if column.type and column.type.kind == "string" else ""
    if column.sensitive:
        yield "  sensitive: it is marked so or looks like personal data, so its values are not shown"
    if column.min is not None:
        yield f"  range   {_span(column.min, column.max)}{unit}"
    if (histogram := column.histogram) and len(histogram.counts) > 1:
        bars = "".join(_BARS[math.ceil(count / max(histogram.counts) * (len(_BARS) - 1))] for count in histogram.counts)
        yield f"  spread  {bars}  {_span(histogram.low, histogram.high)}{unit}"
    if column.top:
        yield "  top     " + ", ".join(f"{_short(value)} ({count:,})" for value, count in column.top)
    if column.note:
        yield f"  note    {column.note}"


def _missing(count: int, rows: int) -> str:
    if not count:
        return "none missing"
    return f"{count:,} missing ({'under 0.1%' if count < rows / 1000 else f'{math.floor(count / rows * 1000) / 10}%'})"


def _span(low: str, high: str | None) -> str:
    return low if low == high else f"{low} to {high}"


def _short(value: str) -> str:
    return value if len(value) <= _VALUE_WIDTH else value[: _VALUE_WIDTH - 1] + "…"

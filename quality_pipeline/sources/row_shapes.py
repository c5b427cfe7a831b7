"""Tells rows of data from titles and header rows, by comparing their cells with those of the rows nearby."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

# The cells of one row, trimmed, under the table's columns.
Row = Sequence[str]

FIGURE = re.compile(r"[-+(]?[$€£]?[-(]?[.,]?\d[\d.,:/' \u00a0T+-]*([eE][+-]?\d+)?[%)Z$€£]?")
PERIOD = re.compile(r"(19|20)\d\d([-/]\d\d){0,2}|\d\d?[./]\d\d?[./](19|20)\d\d")
_DATE = re.compile(r"\d+([-/.])\d+\1\d+|\d+:\d\d")
_PLACEHOLDER = re.compile(r"(?i)#?n/?a|<na>|nan|nat|null|none|nil|-?inf|\\N|x|[-\u2013\u2014.:?* ]*")


def is_text(cell: str) -> bool:
    """Whether a cell is neither a number, a date nor one of the usual marks for a missing value."""
    return not FIGURE.fullmatch(cell) and not _PLACEHOLDER.fullmatch(cell)


def holds_figures(position: int, rows: Sequence[Row]) -> bool:
    """Whether the column mostly has numbers or dates."""
    cells = [row[position] for row in rows if not _PLACEHOLDER.fullmatch(row[position])]
    return sum(not is_text(cell) for cell in cells) > len(cells) / 2


def counts_off(cells: Sequence[str]) -> bool:
    """Whether the cells only number the columns."""
    return any(list(cells) == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))


def looks_like_data(row: Row, data: Sequence[Row], *, set_apart: bool) -> bool:
    """Whether a row above the header is like the `data` under it. `set_apart`: a blank row is between the two."""
    filled = [position for position, cell in enumerate(row) if cell]
    figures = [cell for cell in row if FIGURE.fullmatch(cell)]
    if not filled or row[filled[0]].endswith(":") or (len(figures) > 2 and counts_off(figures)):
        return False
    if row[0].startswith("#") and not any(other[0].startswith("#") for other in data):
        return False
    full = [other for other in data if sum(map(bool, other)) > len(other) / 2] or data  # notes may follow a short table
    kinds = [{_kind(other[position]) for other in full} - {None} for position in filled]
    alike = sum(not seen or _kind(row[at]) in (None, *seen) for at, seen in zip(filled, kinds, strict=True))
    if set_apart:
        return alike == len(row) > 2
    if len(row) == 1:
        return bool(alike) and len(row[0].split()) <= max((len(other[0].split()) for other in data), default=9) + 1
    as_full = len(filled) > len(row) / 2 or any([*map(bool, other)] == [*map(bool, row)] for other in data)
    return as_full and alike > len(filled) / 2 and (len(filled) > 1 or bool(figures))


def header_labels(header: Row, row: Row, below: Iterable[Row]) -> list[int]:
    """The columns of figures that the row under a header labels, as with units. Empty if that row is data."""
    figures = [cell for cell in row if FIGURE.fullmatch(cell)]
    # Years that start again under each of several headings are labels too.
    periods = not all(header[1:]) and all(map(PERIOD.fullmatch, figures)) and len(set(figures)) < len(figures)
    if figures and not periods:
        return []
    data = list(below)
    numeric = [position for position in range(len(row)) if holds_figures(position, data)]
    labels = [position for position in numeric if is_text(row[position]) or row[position] in figures]
    unnamed = len(numeric) < len(row) and not any(cell for at, cell in enumerate(row) if at not in numeric)
    # One word, such as "unknown", may as well stand in for the figures of a row of data.
    return labels if unnamed or len({row[position] for position in labels}) > 1 else []


def _kind(cell: str) -> str | None:
    if FIGURE.fullmatch(cell):
        return "date" if _DATE.match(cell) else "number"
    return "text" if is_text(cell) else None

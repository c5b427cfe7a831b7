"""The column names of a file that has no contract to give them. The readers then find the header by those names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.errors import SettingNeeded
from quality_pipeline.names import NameSet
from quality_pipeline.sources.files import reader_of
from quality_pipeline.sources.header import header_parts, number_repeats, used_width
from quality_pipeline.sources.layout import first_rows
from quality_pipeline.sources.places import File
from quality_pipeline.sources.row_shapes import FIGURE, PERIOD, Row, counts_off, header_labels
from quality_pipeline.sources.workbook import first_sheet_rows

MAX_HEADER_ROWS = 4
_EMAIL = re.compile(r"\S+@\S+\.\w+")


def header_names(path: File, read: ReadOptions) -> list[str]:
    """The names in a file's header. Empty for a format that names its own columns, and for a blank file.

    Raises SettingNeeded if the header takes several rows, and `read` does not say so.
    """
    if reader_of(path) == "workbook":
        rows = next(iter(first_sheet_rows(path, read).values()), [])
    elif reader_of(path) == "delimited":
        rows = max(first_rows(path, read), key=_evenness)
    else:
        return []
    width = max(map(len, rows), default=0)
    lines = [[*map(str.strip, row), *[""] * (width - len(row))] for row in rows]
    if not (places := [place for place, row in enumerate(lines) if any(row)]):
        return []
    rows = [lines[place] for place in places]
    at = 0 if read.header_row else _header_at(rows)
    first, last = _header_span(rows, at)
    start, height = places[at if read.header_rows == 1 else first], places[last] - places[first] + 1
    if height > 1 and not read.header_rows:
        raise SettingNeeded(f"{path} has a header of several rows. Give `read.header_rows`.", header_rows=height)
    end = start + (read.header_rows or 1)
    if not read.header_row and end - start == 1 and _is_data(rows[at], rows[at + 1 :]):
        raise SettingNeeded(
            f"{path} seems to have no header: its first row looks like the others. Add a line of column names or, "
            "if that row does name the columns, give `read.header_row`."
        )
    names = (" ".join(parts) for parts in header_parts(lines[start:end]))
    return list(NameSet(number_repeats([name for name in names if name and "\0" not in name])))


def _header_span(rows: Sequence[Row], at: int) -> tuple[int, int]:
    """The header's first and last rows: headings that tell the names of row `at` apart, and units below it."""

    def names(start: int) -> list[str]:
        return [" ".join(parts) for parts in header_parts(rows[start : at + 1]) if parts]

    def is_distinct(start: int) -> bool:
        return len(NameSet(names(start))) == len(names(start))

    starts = range(at, max(at - MAX_HEADER_ROWS, -1), -1)
    start, end = next(filter(is_distinct, starts), at), at + 1
    while end < min(len(rows), start + MAX_HEADER_ROWS) and header_labels(rows[end - 1], rows[end], rows[end + 1 :]):
        end += 1
    return start, end - 1


def _evenness(rows: Sequence[Row]) -> int:
    """How many rows share a number of cells above one. Under the right separator the header is one of them."""
    filled = [row for row in rows if used_width(row)]
    # Short rows leave out their last cells, but still have the separator.
    if len(filled) > 2 and all(1 < len(row) <= len(filled[0]) for row in filled) and not _figures(filled[0]):
        return len(filled)
    for width, count in Counter(len(row) for row in filled if len(row) > 1).most_common(1):
        start = next(
            at for at, row in enumerate(filled) if (len(row) > 1 and used_width(row) > width / 2) or len(row) == width
        )
        # Otherwise it is a mark within the cells of a single column, such as a decimal comma.
        named = not start or not all(FIGURE.fullmatch(cell.strip()) for cell in filled[start])
        if named and count > (len(filled) - start) / 2 - 1:
            return count
    return 0


def _header_at(rows: Sequence[Row]) -> int:
    """The first row that is about as full as the table. One with gaps gives way to a row of names above figures."""
    width = max(map(used_width, rows[len(rows) // 2 :]))
    wide = [at for at, row in enumerate(rows) if sum(map(bool, row)) > width / 2 or used_width(row) >= width]
    for at in wide[:12]:
        row = rows[at]
        if used_width(row) >= width and all(row[1:width]):
            names = not _figures(row) and len(set(row[:width])) == width
            return at if names and any(map(_figures, rows[at + 1 : at + 4])) else wide[0]
    return wide[0]


def _figures(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if FIGURE.fullmatch(cell) or _EMAIL.fullmatch(cell)}


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Years, dates and counted-off numbers do head the columns of wide tables."""
    cells = [row[position] for position in sorted(_figures(row))]
    if len(cells) > 1 and (all(map(PERIOD.fullmatch, cells)) or counts_off(cells)):
        return False
    alone = len(cells) == 1 and re.fullmatch(r"(19|20)\d\d", cells[0])
    return bool(cells) and not alone and any(_figures(other) == _figures(row) for other in below[:5])

"""Finds the totals and notes that exports leave below a table's data. None is dropped without `read.footer_rows`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from quality_pipeline.contracts.model import Contract
from quality_pipeline.errors import SettingNeeded
from quality_pipeline.sources.header import Header
from quality_pipeline.sources.row_shapes import FIGURE, Row, holds_figures, is_text

# How many of the last rows are compared with each other.
TAIL_ROWS = 200

_TOTAL = re.compile(
    r"(?i)\W*((grand |sub-?)?total[es]?\b.*|.*\btotal|sum|average|mean|overall|all( \w+)?"
    r"|(gesamt)?summe|(ins)?gesamt(ergebnis)?|(eind)?totaal|suma|somme|razem|итого|合计|合計)\W*"
)
_NOTE = re.compile(
    r"(?i)([*†©#]+|\(\w\)|\[\w\]) ?[^\W\d]+ |\W*(sources?|(foot)?notes?|quelle|bron|fuente) ?:"
    r"|\W*(generated|exported|printed|last updated)(:| on\b| at\b| by\b| \d)|copyright |\(?\d+ (rows?|records?)\b"
)


def data_end(
    tail: Sequence[Sequence[str]], header: Header, contract: Contract, place: Callable[[int], str], *, whole: bool
) -> int:
    """How many of a file's last rows come before its footer. `whole` says that `tail` is all of its rows.

    Raises SettingNeeded for totals or notes that `read.footer_rows` does not cover. `place` words a row's position.
    """
    declared = contract.read.footer_rows
    if declared == 0:
        return len(tail)
    rows = [header.cells_of(row) for row in tail]
    filled = [at for at, row in enumerate(tail) if any(map(str.strip, row))]
    start = _footer_start(rows, whole)
    found = [at for at in filled if at >= start]
    if declared and declared >= len(found):
        last_data = max((at for at in filled if at < start), default=-1)
        # Whoever counted the footer's blank rows as well does not mean to lose data by it.
        if found and declared < len(rows) - last_data:
            return start
        end = min(filled[-declared:], default=0)
        if filled and _is_data(rows[end], [row for row in rows[:end] if any(row)], whole):
            raise SettingNeeded(
                f"{place(end)}: this looks like data, but `read.footer_rows` would leave it out. "
                "See whether the file is complete, or mend that setting."
            )
        return end
    # A row that fails a type is the audit's to reject or quarantine.
    kept = found[: len(found) - (declared or 0)]
    if all(any(is_text(rows[at][position]) for position in header.typed) for at in kept):
        return filled[-declared] if declared else len(tail)
    raise SettingNeeded(
        f"{place(found[0])}: this looks like a total or a note, not like data. To leave out the last {len(found):,} "
        f"row{'s' * (len(found) > 1)}, set `read.footer_rows: {len(found)}`. If all rows are data, set it to 0.",
        footer_rows=len(found),
    )


def may_end_footer(row: Row) -> bool:
    """False if a file's last row is plainly data, so that the rows above it need not be looked at."""
    return not _is_full(row) or not (all(row) or any(map(is_text, row)))


def _is_full(row: Row) -> bool:
    """Whether a row fills most columns, and does not call itself a total or a note."""
    cells = [cell for cell in row if cell]
    return len(cells) > len(row) / 2 and not _NOTE.match(cells[0]) and not _is_labelled(row)


def _is_data(row: Row, above: Sequence[Row], whole: bool) -> bool:
    """Whether a row is in every cell like those above, with figures that are no sums, and is no END or TRAILER."""
    figures = [at for at, cell in enumerate(row) if FIGURE.fullmatch(cell)]
    if not above or not figures or not _is_full(row) or (row[0].isupper() and not above[-1][0].isupper()):
        return False
    alike = all(
        bool(cell) == bool(other) and is_text(cell) == is_text(other)
        for cell, other in zip(row, above[-1], strict=True)
    )
    return alike and not any(_adds_up(at, row, above, whole, labelled=is_text(row[0])) for at in figures)


def _is_labelled(row: Row) -> bool:
    texts = [cell for cell in row if is_text(cell)]
    return bool(texts) and (_says_total(texts[0]) or all(len(text) < 60 and _TOTAL.fullmatch(text) for text in texts))


def _says_total(cell: str) -> bool:
    return cell.lower().strip(":* ") in ("total", "totals", "grand total")


def _footer_start(rows: Sequence[Row], whole: bool) -> int:
    """The first total or note that no full row follows, or else the number of rows."""
    last_full = next((at for at in reversed(range(len(rows))) if _is_full(rows[at])), len(rows))
    spaced = 0 < last_full < len(rows) and not any(rows[last_full - 1])
    body = [row for row in rows[: last_full + 1] if any(row)]
    for at in (at for at in range(last_full, len(rows)) if any(rows[at])):
        if (above := [row for row in rows[:at] if any(row)]) and _is_total(rows[at], above, whole):
            return at
        if at > last_full and _is_note(rows[at], body, set_apart=not spaced and not any(rows[at - 1])):
            # A rule or a word such as "Footnotes" may lead the notes.
            while at - 1 > last_full and _is_stray(rows[at - 1], body):
                at -= 1
            return at
    return len(rows)


def _is_stray(row: Row, data: Sequence[Row]) -> bool:
    """Whether a row has no figure, and leaves other cells blank than any row of the data does."""
    return not any(map(FIGURE.fullmatch, row)) and all([*map(bool, other)] != [*map(bool, row)] for other in data)


def _is_total(row: Row, data: Sequence[Row], whole: bool) -> bool:
    has_gap = any(not cell and all(other[at] for other in data) for at, cell in enumerate(row))
    figures = [at for at, cell in enumerate(row) if FIGURE.fullmatch(cell)]
    if not _is_labelled(row):
        unnamed = has_gap and bool(figures) and not any(map(is_text, row))
        return unnamed and all(_adds_up(at, row, data, whole, labelled=False) for at in figures)
    label = next(at for at, cell in enumerate(row) if is_text(cell))
    if not figures or any(other[label] == row[label] for other in data):  # a category, as in statistics
        return False
    if _says_total(row[label]) and (has_gap or (not whole and sum(map(is_text, row)) == 1)):
        return True
    return holds_figures(label, data) or any(_adds_up(at, row, data, whole, labelled=True) for at in figures)


def _adds_up(position: int, row: Row, data: Sequence[Row], whole: bool, *, labelled: bool) -> bool:
    """Whether a figure is its column's sum, under either decimal mark. Without a label it takes more to be sure."""
    for mark in ".,":
        with suppress(ValueError):
            cells = [each[position] for each in (*data, row) if FIGURE.fullmatch(each[position])]
            *parts, total = (
                float(re.sub(rf"[^\d{mark}-]", "", cell.replace("(", "-")).replace(",", ".")) for cell in cells
            )
            if sum(map(bool, parts)) < (1 if labelled else 4) or not total:
                return False
            targets = (sum(parts), sum(parts) / len(parts)) if labelled else (sum(parts),)
            if whole and any(math.isclose(total, each, rel_tol=0.01 if labelled else 1e-6) for each in targets):
                return True
            if not whole and total >= sum(map(abs, parts)):
                return True
    return False


def _is_note(row: Row, data: Sequence[Row], *, set_apart: bool) -> bool:
    filled = [at for at, cell in enumerate(row) if cell]
    first, text = filled[0], row[filled[0]]
    if _NOTE.match(text):
        unlike_data = set_apart or len(filled) <= len(row) / 2 or (":" in text and len(row) < 3)
        return unlike_data and not any(_NOTE.match(other[first]) for other in data)
    if not is_text(text) or " " not in text or any([*map(bool, other)] == [*map(bool, row)] for other in data):
        return False
    wordy = len(text.split()) > max(len(other[first].split()) for other in data) + 2
    return len(filled) <= len(row) / 2 and (set_apart or wordy or holds_figures(first, data))

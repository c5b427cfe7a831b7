"""How two tables, or two sets of columns, differ, in words for a failing test."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import pandas as pd

from quality_pipeline.errors import nearest
from quality_pipeline.reports.terminal import grid, printable
from quality_pipeline.results import MASK

SHOWN_ROWS = 10
Row = tuple[Any, ...]
# Whether two floats count as equal.
Closeness = Callable[[Any, Any], bool]


def column_differences(actual: Sequence[str], expected: Sequence[str]) -> list[str]:
    """An absent column is taken to be renamed if an extra one has a like name, or its place."""
    extra, lines = [name for name in actual if name not in expected], []
    absent = [name for name in expected if name not in actual]
    renamed = {}
    for name in absent:
        if like := nearest(name, extra):
            renamed[name] = like
            extra.remove(renamed[name])
    for name in absent:
        place = expected.index(name)
        if name not in renamed and len(actual) == len(expected) and actual[place] in extra:
            renamed[name] = actual[place]
            extra.remove(actual[place])
        lines.append(f"{name} seems renamed to {renamed[name]}" if name in renamed else f"{name} is absent")
    return lines + [f"{name} is extra" for name in extra]


def row_differences(
    actual: pd.DataFrame, expected: pd.DataFrame, close: Closeness, exact: Collection[str], masked: Collection[str]
) -> list[str]:
    """Of frames with the same columns. Floats need only be close, unless they are the decimals of `exact`."""
    names = list(expected.columns)
    kinds = {name: {actual[name].dtype.kind, expected[name].dtype.kind} for name in names}
    floats = {name for name in names if "f" in kinds[name] and kinds[name] <= {"f", "i"} and name not in exact}

    def unmatched(columns: list[str]) -> tuple[list[Row], list[Row]]:
        loose = [index for index, name in enumerate(columns) if name in floats]
        return _unmatched(_rows(actual[columns]), _rows(expected[columns]), loose, close)

    surplus, lacking = unmatched(names)
    if not surplus and not lacking:
        return []
    lines = [f"{len(lacking):,} of {len(expected):,} expected rows are absent (-), and {len(surplus):,} are extra (+)."]
    if len(actual) == len(expected) and (differing := [name for name in names if any(unmatched([name]))]):
        lines.append(f"The values differ in: {', '.join(differing)}.")
    shown = [("-", row) for row in lacking[:SHOWN_ROWS]] + [("+", row) for row in surplus[:SHOWN_ROWS]]
    cells = (
        [sign, *(MASK if name in masked else _cell(value) for name, value in zip(names, row, strict=True))]
        for sign, row in shown
    )
    return lines + grid([["", *map(printable, names)], *cells])


def _rows(frame: pd.DataFrame) -> Counter[Row]:
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return Counter(tuple(map(_comparable, row)) for row in rows)


def _comparable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, Hashable) else repr(value)


def _unmatched(
    actual: Counter[Row], expected: Counter[Row], loose: list[int], close: Closeness
) -> tuple[list[Row], list[Row]]:
    """The rows of each side that have no partner on the other. `loose` are the places of the floats."""
    groups: defaultdict[Row, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate((actual - expected, expected - actual)):
        for row in rows.elements():
            groups[tuple(cell is None if at in loose else cell for at, cell in enumerate(row))][side].append(row)
    surplus: list[Row] = []
    lacking: list[Row] = []
    for ours, theirs in groups.values():
        places = [at for at in loose if (ours or theirs)[0][at] is not None]
        for is_ours, row in _without_partner(ours, theirs, places, close):
            (surplus if is_ours else lacking).append(row)
    return surplus, lacking


def _without_partner(
    ours: list[Row], theirs: list[Row], places: list[int], close: Closeness
) -> Iterator[tuple[bool, Row]]:
    """Noise can swap two rows that are sorted, so a partner is sought among all with a close first float."""
    if places:
        ours, theirs = (sorted(rows, key=lambda row: [row[at] for at in places]) for rows in (ours, theirs))
    waiting = deque(theirs)
    for row in ours:
        while places and waiting and waiting[0][places[0]] < row[places[0]]:
            if close(waiting[0][places[0]], row[places[0]]):
                break
            yield False, waiting.popleft()
        partner = None
        for index, other in enumerate(waiting):
            if all(close(row[at], other[at]) for at in places):
                partner = index
            if partner is not None or not close(row[places[0]], other[places[0]]):
                break
        if partner is None:
            yield True, row
        else:
            del waiting[partner]
    yield from ((False, row) for row in waiting)


def _cell(value: Any) -> str:
    return "(missing)" if value is None else repr(value) if isinstance(value, str) else str(value)

"""A table's partitions as months of days, or as years of months."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import NamedTuple

from quality_pipeline.condition import RANKS, Kind

# The calendar shows the latest ones. What is wrong with an older partition is listed all the same.
BLOCKS = 13


class Cell(NamedTuple):
    """A day or a month, with the condition and the key of its worst partition."""

    label: str
    kind: Kind
    key: str = ""


@dataclass(frozen=True)
class Month:
    """One block of the calendar. Its first cell is `offset` days after a Monday."""

    title: str
    offset: int
    cells: list[Cell]
    of_days: bool = True


def calendar_of(kinds: Mapping[str, Kind], every: str) -> list[Month]:
    """The calendar of these partitions, by key. A day takes the worst of its hours."""
    by_day = groupby(sorted(kinds), lambda key: key[:10])
    days = {date.fromisoformat(day): min(keys, key=lambda key: RANKS[kinds[key]]) for day, keys in by_day}

    def cell(label: str, key: str | None) -> Cell:
        return Cell(label, kinds[key], key) if key else Cell(label, "unbuilt")

    def cells(month: list[date]) -> list[Cell]:
        known = {day.day: days[day] for day in month}
        return [cell(str(day), known.get(day)) for day in range(month[0].day, month[-1].day + 1)]

    if every == "month":
        years = [(year, list(months)) for year, months in groupby(days, lambda day: day.year)][-BLOCKS:]
        return [Month(str(year), 0, [cell(f"{m:%b}", days[m]) for m in months], False) for year, months in years]
    months = [list(month) for _, month in groupby(days, lambda day: (day.year, day.month))][-BLOCKS:]
    return [Month(f"{month[0]:%B %Y}", month[0].weekday(), cells(month)) for month in months]

"""A table's partitions as months of days, or as years of months."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from quality_pipeline.reports.html.model import Health, worst

# The calendar shows the latest ones. What is wrong with an older partition is listed all the same.
BLOCKS = 13


@dataclass(frozen=True)
class Month:
    """One block of the calendar. `cells` have a label and a health; the first is `offset` days after a Monday."""

    title: str
    offset: int
    cells: list[tuple[str, Health]]
    of_days: bool = True


def calendar_of(healths: Mapping[str, Health], every: str) -> list[Month]:
    """The calendar of these partitions, by key. A day takes the worst of its hours."""
    by_day = groupby(sorted(healths), lambda key: key[:10])
    days = {date.fromisoformat(day): worst(healths[key] for key in keys) for day, keys in by_day}
    if every == "month":
        years = ((year, list(months)) for year, months in groupby(days, lambda day: day.year))
        return [Month(str(year), 0, [(f"{m:%b}", days[m]) for m in months], False) for year, months in years][-BLOCKS:]
    months = [list(month) for _, month in groupby(days, lambda day: (day.year, day.month))][-BLOCKS:]
    return [Month(f"{month[0]:%B %Y}", month[0].weekday(), _cells(month, days)) for month in months]


def _cells(month: list[date], days: Mapping[date, Health]) -> list[tuple[str, Health]]:
    known = {day.day: days[day] for day in month}
    return [(str(day), known.get(day, "unbuilt")) for day in range(month[0].day, month[-1].day + 1)]

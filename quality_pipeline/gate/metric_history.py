"""The earlier values that a `steady` rule may learn from, read from the store's history."""

from __future__ import annotations

from datetime import timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.partitions import Partitions, Window
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.rule import Observation, Rule
from quality_pipeline.contracts.steady import Steady
from quality_pipeline.errors import QueryError
from quality_pipeline.gate.request import Request
from quality_pipeline.stores.records import HistoryFilter
from quality_pipeline.stores.store import Session

# How many days, months or runs a rule looks back: eight of each weekday.
LOOKBACK = 56


def observations(request: Request, session: Session, redactor: Redactor, rule: Rule) -> list[Observation]:
    """Oldest first: the latest value of each earlier partition, or one for each version of a whole table."""
    assert isinstance(rule, Steady)
    table, partitions, window = request.table, request.table.contract.partitions, request.window
    if redactor.hides_measure(rule):
        raise QueryError(
            f"{rule.label} is sensitive, so it is kept in no history. Use a count or `metric`, or give its columns "
            "`sensitive: false`."
        )
    if partitions and window:
        starts = {earlier.key: earlier.start for earlier in earlier_windows(partitions, window)}
        wanted = HistoryFilter(kind="steady", name=rule.series, keys=list(starts))
        latest = {row.partition_key: row for row in session.history(table.name, wanted)} if starts else {}
        rows = [(start, latest[key]) for key, start in starts.items() if key in latest]
    else:
        # Others write an external table, so nothing tells its versions apart: an equal value counts once a day.
        repeats = 24 if table.contract.external else 1
        wanted = HistoryFilter(kind="steady", name=rule.series, keys=[None], last=LOOKBACK * repeats)
        runs = groupby(
            session.history(table.name, wanted),
            lambda row: (row.audited_at.date(), row.value) if table.contract.external else row.audited_at,
        )
        rows = [(row.audited_at, row) for _, (row, *_) in runs][-LOOKBACK:]
    return [Observation(when, row.value, row.status != "passed") for when, row in rows if row.value is not None]


def earlier_windows(partitions: Partitions, window: Window) -> list[Window]:
    """An hour is compared with the same hour of earlier days."""
    if partitions.every == "month":
        return partitions.between(window.start - timedelta(days=30 * LOOKBACK), window.start)
    local = window.start.astimezone(ZoneInfo(partitions.timezone))
    found = (partitions.containing(local - timedelta(days=days)) for days in range(LOOKBACK, 0, -1))
    return [earlier for earlier in found if earlier.end > partitions.start]

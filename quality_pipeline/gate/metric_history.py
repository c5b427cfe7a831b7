"""What rules learn from: the earlier values of `steady` in the store's history, and the published rows for `drift`."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.partitions import Partitions, Window
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.rule import Observation, Rule
from quality_pipeline.contracts.steady import MAX_GROUPS, Steady, same_days
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import QueryError
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Request
from quality_pipeline.stores.records import HistoryFilter, HistoryRow
from quality_pipeline.stores.transaction import Transaction

# How many days, months or runs a rule looks back: eight of each weekday.
LOOKBACK = 56
# How many partitions `drift` looks back: four of each weekday, so that its time does not grow with the table.
DRIFT_PARTITIONS = 28


def observations(request: Request, transaction: Transaction, redactor: Redactor, rule: Rule) -> list[Observation]:
    """Oldest first: the latest value of each earlier partition, or one for each version of a whole table."""
    assert isinstance(rule, Steady)
    table, partitions, window = request.table, request.table.contract.partitions, request.window
    if redactor.hides_measure(rule):
        label = rule.label + (f" by {', '.join(rule.by)}" if rule.by else "")
        raise QueryError(
            f"{label} is sensitive, so it is kept in no history. Use a count or `metric`, or give its columns "
            "`sensitive: false`."
        )
    wanted = HistoryFilter(kind="steady", name=None if rule.by else rule.series)

    def read(wanted: HistoryFilter) -> list[list[HistoryRow]]:
        """The rule's values of each audit: one, or one for each group."""
        audits: dict[object, list[HistoryRow]] = {}
        for row in transaction.history(table.name, wanted):
            if row.name.startswith(rule.series):
                audits.setdefault((row.partition_key, row.audited_at), []).append(row)
        return [own if rule.by else own[-1:] for own in audits.values()]

    if partitions and window:
        recent = {earlier.key: earlier.start for earlier in earlier_windows(partitions, window)}
        starts = {earlier.key: earlier.start for earlier in _months_before(partitions, window)} | recent
        latest = {own[0].partition_key: own for own in read(replace(wanted, keys=list(starts)))} if starts else {}
        found = sorted((start, key not in recent, latest[key]) for key, start in starts.items() if key in latest)
    else:
        # Others write an external table, so nothing tells its versions apart: equal values count once a day.
        last = LOOKBACK * (MAX_GROUPS * 2 if rule.by else 24)
        runs = groupby(
            read(replace(wanted, keys=[None], last=last)),
            lambda own: (
                (own[0].audited_at.date(), {row.name: row.value for row in own})
                if table.contract.external
                else own[0].audited_at
            ),
        )
        audits = [own for _, (own, *_) in runs]
        found = [(own[0].audited_at, place < len(audits) - LOOKBACK, own) for place, own in enumerate(audits)]
    return [
        Observation(when, row.value, row.status != "passed", row.name.removeprefix(rule.series), old)
        for when, old, own in found
        for row in own
        if row.value is not None
    ]


def published_before(request: Request, reader: Reader) -> Relation | None:
    """The published rows that `drift` compares with: the table's, or those of the partitions before this one."""
    table, partitions, window = request.table, request.table.contract.partitions, request.window
    sources = [] if table.contract.external else [TableInput.of(table, window)]
    if partitions and window:
        start = max(window.start - (window.end - window.start) * DRIFT_PARTITIONS, partitions.first.start)
        if earlier := partitions.between(start, window.start) if start < window.start else []:
            sources.insert(0, TableInput.of(table, Window(window.key, earlier[0].start, window.start)))
    found = (source for source in sources if table.contract.external or reader.versions(source))
    return next(map(reader.rows, found), None) if reader.exists(table.name) else None


def _months_before(partitions: Partitions, window: Window) -> list[Window]:
    """The same day, and hour, of the last few months."""
    local = window.start.astimezone(ZoneInfo(partitions.timezone))
    days = [day for month in same_days(local.date()) for day in month] if partitions.every != "month" else []
    found = (partitions.containing(datetime.combine(day, local.timetz())) for day in days)
    return [earlier for earlier in found if earlier.end > partitions.start]


def earlier_windows(partitions: Partitions, window: Window) -> list[Window]:
    """An hour is compared with the same hour of earlier days."""
    if partitions.every == "month":
        return partitions.between(window.start - timedelta(days=30 * LOOKBACK), window.start)
    local = window.start.astimezone(ZoneInfo(partitions.timezone))
    found = (partitions.containing(local - timedelta(days=days)) for days in range(LOOKBACK, 0, -1))
    return [earlier for earlier in found if earlier.end > partitions.start]

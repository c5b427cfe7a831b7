"""The lines of a table's charts, from its history."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.table_rules import AggregateRule
from quality_pipeline.names import NameMap
from quality_pipeline.project.model import TableSpec
from quality_pipeline.stores.records import HistoryRow

MAX_POINTS = 1000


@dataclass(frozen=True)
class Trend:
    """One chart: a value for each of `times`, in seconds since 1970. `marks` index those that failed or warned."""

    title: str
    times: list[int]
    values: list[float | None]
    marks: list[int]
    percent: bool = False


def trends_of(
    history: Iterable[HistoryRow], table: TableSpec, redactor: Redactor, quarantined: Mapping[str | None, int]
) -> list[Trend]:
    """A point for each partition's latest audit, or for each audit of a whole table.

    `history` is oldest first and may leave out what is zero. Rows come first, then measures, then what went wrong.
    `quarantined` has the rows that the store has set aside of each partition. A rejected attempt sets none aside.
    """
    rules, partitioned = {rule.name: rule for rule in table.rules}, bool(table.contract.partitions)
    audits: dict[object, dict[tuple[str, str], HistoryRow]] = {}
    for row in history:
        # An audit of unchanged rows repeats only some checks, so it adds to what its partition's build found.
        if bool(row.partition_key) == partitioned and (row.outcome != "unchanged" or row.kind == "check"):
            audit = audits.setdefault(row.partition_key or row.audited_at, {})
            if audit and row.outcome != "unchanged" and next(iter(audit.values())).audited_at != row.audited_at:
                audit.clear()
            audit[row.kind, row.name] = row
    counted = (audit for audit in audits.values() if (rows := audit.get(("rows", "rows"))) and rows.value is not None)
    points = sorted(((_time(audit["rows", "rows"]), audit) for audit in counted), key=lambda p: p[0])[-MAX_POINTS:]
    if len(points) < 2:
        return []
    times = [time for time, _ in points]

    def line(title: str, kind: str, name: str, default: float | None = 0, *, failing: bool = False) -> Trend:
        rows = [audit.get((kind, name)) for _, audit in points]
        values = [_short(row.failed_rows if failing else row.value) if row else default for row in rows]
        marks = [place for place, row in enumerate(rows) if row and _flagged(row) and not failing]
        return Trend(title, times, values, marks, percent=kind == "missing_share")

    # The rows of one audit come in any order, so the charts take that of the contract.
    places = NameMap((name, place) for place, name in enumerate((*rules, *table.contract.columns)))
    seen = sorted({key for _, audit in points for key in audit}, key=lambda key: (places.get(key[1], math.inf), key))
    trends = [line("Rows that came in", "rows", "rows")]
    for rule in rules.values():
        if isinstance(rule, AggregateRule) and ("check", rule.name) in seen and not redactor.hides_measure(rule):
            trends.append(line(f"{rule.name}: {rule.label}", "check", rule.name, None))

    def set_aside(audit: Mapping[tuple[str, str], HistoryRow]) -> float | None:
        key, row = audit["rows", "rows"].partition_key, audit.get(("quarantined", "quarantined"))
        return quarantined.get(key, 0) if key else _short(row.value) if row and row.outcome != "rejected" else 0

    if any(aside := [set_aside(audit) for _, audit in points]):
        trends.append(Trend("Rows set aside", times, aside, []))
    failing = {key for _, audit in points for key, row in audit.items() if row.failed_rows}
    trends += [line(f"Rows that break {key[1]}", *key, failing=True) for key in seen if key in failing]
    gaps = redactor.named({name: kind for kind, name in seen if kind == "missing_share"})
    trends += [line(f"Share of {name} that is missing", kind, name) for name, kind in gaps.items()]
    return trends


def _flagged(row: HistoryRow) -> bool:
    return row.outcome == "rejected" if row.kind == "rows" else row.status in ("warned", "failed")


def _time(row: HistoryRow) -> int:
    """A partition is placed by its key, read as UTC, so that the chart names the same day in every timezone."""
    moment = datetime.fromisoformat(row.partition_key[:16]).replace(tzinfo=UTC) if row.partition_key else row.audited_at
    return int(moment.timestamp())


def _short(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return round(value) if value % 1 == 0 or abs(value) >= 1e5 else float(f"{value:.6g}")

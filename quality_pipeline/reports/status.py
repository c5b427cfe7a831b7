"""The condition of each table, what a build would do with it, and which rejections stand."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from quality_pipeline.condition import UNBUILT, Condition
from quality_pipeline.gate.request import Decision
from quality_pipeline.planning.conditions import TableCondition, planned_condition
from quality_pipeline.reports.terminal import by_line, coloured, evidence, grid, printable, span_label
from quality_pipeline.results import TableResult

_WOULD = {"skip": "unchanged", "touch": "unchanged", "block": "blocked", "audit": "audit", "recheck": "audit"}


@dataclass(frozen=True)
class TableStatus:
    """What `status` says of a table.

    `would` is `build`, `audit`, `unchanged` or `blocked`. `standing` is a rejection or crash not yet mended.
    `overrides` tell of the rollback and the waivers that are in force.
    """

    table: str
    partition: str | None
    condition: Condition
    would: str
    reason: str
    rows: int | None
    published_at: str | None
    standing: TableResult | None
    version: int | None = None
    overrides: Sequence[str] = ()

    @classmethod
    def of(cls, decision: Decision, table: TableCondition | None) -> TableStatus:
        """An export has no `table`: it is up to date or it is not."""
        state, version = decision.state, decision.state.version
        return cls(
            state.table,
            state.partition,
            table.parts.get(state.partition, UNBUILT) if table else planned_condition(decision),
            _WOULD.get(decision.action, "build"),
            decision.reason,
            version.rows if version else None,
            version.published_at if version else None,
            state.attempt if state.failed else None,
            state.publish.number if state.publish else None,
            state.overrides,
        )


def status_json(statuses: Sequence[TableStatus], tables: Iterable[TableCondition], undeclared: Sequence[str]) -> str:
    parts = [
        {**vars(s), **s.condition.to_dict(), "standing": s.standing.to_dict() if s.standing else None} for s in statuses
    ]
    conditions = [{"table": t.table.name, **t.condition.to_dict(), "waits_for": t.condition.waits_for} for t in tables]
    ok = not any(status.standing for status in statuses)
    report = {"ok": ok, "tables": parts, "conditions": conditions, "undeclared": list(undeclared)}
    return json.dumps(report, ensure_ascii=False)


def status_text(statuses: Sequence[TableStatus], tables: Iterable[TableCondition]) -> str:
    groups = by_line(statuses, lambda status: (status.table, (status.condition.kind, status.would, status.reason)))
    standing = [line for status in statuses if status.standing for line in evidence(status.standing)]
    notes = [f"{t.table.name} is {t.condition}" for t in tables if t.condition.kind in ("waiting", "overdue", "behind")]
    notes += [
        f"{span_label(status.table, [status.partition])}: {note}"
        for status in statuses
        for note in status.overrides
        if note != status.reason
    ]
    return "\n".join([*grid([*map(_line, groups)], right=(3,)), *map(printable, notes), *standing])


def _line(statuses: Sequence[TableStatus]) -> list[str]:
    first, counts = statuses[0], [status.rows for status in statuses if status.rows is not None]
    would = f"would {first.would}" if first.would in ("build", "audit") else first.would
    label = span_label(first.table, [status.partition for status in statuses])
    return [label, coloured(first.condition.label), would, f"{sum(counts):,} rows" if counts else "", first.reason]

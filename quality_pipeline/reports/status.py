"""What a build would do with each table, and which rejections stand."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from quality_pipeline.gate.request import Decision
from quality_pipeline.reports.terminal import by_line, coloured, evidence, grid, printable, span_label
from quality_pipeline.results import TableResult

_WOULD = {"skip": "unchanged", "touch": "unchanged", "block": "blocked", "audit": "audit", "recheck": "audit"}


@dataclass(frozen=True)
class TableStatus:
    """`would` is `build`, `audit`, `unchanged` or `blocked`. `standing` is a rejection or crash not yet mended.

    `overrides` tell of the rollback and the waivers that are in force.
    """

    table: str
    partition: str | None
    would: str
    reason: str
    rows: int | None
    published_at: str | None
    standing: TableResult | None
    version: int | None = None
    overrides: Sequence[str] = ()

    @classmethod
    def of(cls, decision: Decision) -> TableStatus:
        state, version = decision.state, decision.state.version
        return cls(
            state.table,
            state.partition,
            _WOULD.get(decision.action, "build"),
            decision.reason,
            version.rows if version else None,
            version.published_at if version else None,
            state.attempt if state.failed else None,
            state.publish.number if state.publish else None,
            state.overrides,
        )


def status_json(statuses: Sequence[TableStatus], undeclared: Sequence[str] = ()) -> str:
    tables = [{**vars(s), "standing": s.standing.to_dict() if s.standing else None} for s in statuses]
    ok = not any(status.standing for status in statuses)
    return json.dumps({"ok": ok, "tables": tables, "undeclared": list(undeclared)}, ensure_ascii=False)


def status_text(statuses: Sequence[TableStatus]) -> str:
    lines = [_line(group) for group in by_line(statuses, lambda status: (status.table, (status.would, status.reason)))]
    standing = [line for status in statuses if status.standing for line in evidence(status.standing)]
    notes = [
        printable(f"{span_label(status.table, [status.partition])}: {note}")
        for status in statuses
        for note in status.overrides
        if note != status.reason
    ]
    return "\n".join([*grid(lines, right=(2,)), *notes, *standing])


def _line(statuses: Sequence[TableStatus]) -> list[str]:
    first, counts = statuses[0], [status.rows for status in statuses if status.rows is not None]
    would = f"would {first.would}" if first.would in ("build", "audit") else coloured(first.would)
    label = span_label(first.table, [status.partition for status in statuses])
    return [label, would, f"{sum(counts):,} rows" if counts else "", first.reason]

"""The text of an alert: names, counts and a link.

A check's message, a measure or a traceback may quote a row, so none of them is ever part of it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from quality_pipeline.condition import Condition
from quality_pipeline.contracts.ownership import Ownership
from quality_pipeline.results import CheckResult, TableResult

MAX_TABLES = 10
MAX_CHECKS = 10
# Of a message's title and body together. Discord takes 2,000.
MAX_CHARACTERS = 1900

Kind = Literal["failure", "warning", "success"]


@dataclass(frozen=True)
class Alert:
    """One incident, notice or recovery. `event` completes a sentence that starts with `subject`.

    It goes to each of `owners`, where None stands for whoever hears of tables that have no owner.
    """

    subject: str
    event: str
    details: Sequence[str] = ()
    link: str | None = None
    kind: Kind = "failure"
    owners: Sequence[str | None] = (None,)
    tags: Sequence[str] = ()

    def owned(self, ownership: Ownership) -> Alert:
        return replace(self, owners=(ownership.owner,), tags=ownership.tags)

    def linked(self, link: str | None) -> Alert:
        return replace(self, link=link)


@dataclass(frozen=True)
class Message:
    """What is sent to a channel."""

    title: str
    body: str
    kind: Kind = "failure"


def of_result(result: TableResult, link: str | None = None) -> Alert:
    if result.outcome == "crashed":
        return Alert(result.label, "crashed", [f"{result.condition.reason.capitalize()}."], link)
    failures = result.failures
    rows = "" if result.rows is None else f" on {result.rows:,} rows"
    details = [f"{len(failures)} of {len(result.checks)} checks failed{rows}:", *_listed(failures)]
    if result.outcome != "rejected":
        return Alert(result.label, "failed its checks", details, link)
    return of_condition(result.label, result.condition, details).linked(link)


def of_condition(subject: str, condition: Condition, details: Sequence[str]) -> Alert:
    events = {"held_back": "was rejected", "failing": "failed its checks", "overdue": "is stale"}
    return Alert(subject, events[condition.kind], [f"It is {condition}.", *details])


def notice(result: TableResult, event: str, ownership: Ownership) -> Alert | None:
    """Of the `warnings` or the `quarantine` of a table that passed, if it has any."""
    warned = [check for check in result.checks if check.status == "warned"]
    if result.ok and event == "warnings" and warned:
        return Alert(result.label, "has warnings", _listed(warned), kind="warning").owned(ownership)
    if result.ok and event == "quarantine" and result.quarantined:
        details = [f"{result.quarantined:,} of {result.rows or 0:,} rows were set aside."]
        return Alert(result.label, "has quarantined rows", details, kind="warning").owned(ownership)
    return None


def of_results(results: Sequence[TableResult], ownerships: Mapping[str, Ownership] | None = None) -> list[Alert]:
    """A blocked table is the consequence of an incident, and gets an alert only if that is not among the results."""
    owned = [(result, (ownerships or {}).get(result.table, Ownership())) for result in results]
    bad = [(result, ownership) for result, ownership in owned if not result.ok]
    causes = [of_result(result).owned(ownership) for result, ownership in bad if result.outcome != "blocked"]
    blocked = [Alert(result.label, "is blocked", [result.reason]).owned(ownership) for result, ownership in bad]
    new = [(result, ownership) for result, ownership in owned if result.outcome != "unchanged"]
    notices = (notice(result, event, ownership) for result, ownership in new for event in ownership.alert_on)
    return [*(causes or blocked), *filter(None, notices)]


def message(alerts: Sequence[Alert]) -> Message:
    """One message for all of them, so that a bad backfill does not flood a channel. The first gives it its title."""
    others = f", and {len(alerts) - 1:,} more" if len(alerts) > 1 else ""
    title = _plain(f"{alerts[0].subject} {alerts[0].event}{others}")
    room = MAX_CHARACTERS - len(title) - len(f"And {len(alerts):,} more.")
    blocks: list[str] = []
    for alert in alerts[:MAX_TABLES]:
        block = _block(alert, len(alert.details))
        if len(block) > room and blocks:
            break
        shorter = (_block(alert, count) for count in range(len(alert.details), -1, -1))
        blocks.append(next((text for text in shorter if len(text) <= room), block[:room]))
        room -= len(blocks[-1]) + 2
    blocks += [f"And {len(alerts) - len(blocks):,} more."] if len(alerts) > len(blocks) else []
    return Message(title, "\n\n".join(blocks), alerts[0].kind)


def _block(alert: Alert, details: int) -> str:
    """An alert's text, with so many of its details."""
    lines = [f"{alert.subject} {alert.event}.", *alert.details[:details], *(["..."] if alert.details[details:] else [])]
    named = {"Owner": [owner.replace("@", " at ") for owner in alert.owners if owner], "Tags": alert.tags}
    lines += [f"{label}: {', '.join(names)}" for label, names in named.items() if names]
    return "\n".join([*map(_plain, lines), *filter(None, [alert.link])])


def _listed(checks: Sequence[CheckResult]) -> list[str]:
    more = [f"- and {len(checks) - MAX_CHECKS} more"] if len(checks) > MAX_CHECKS else []
    return [*map(_counted, checks[:MAX_CHECKS]), *more]


def _counted(check: CheckResult) -> str:
    if check.status == "error":
        return f"- {check.name}: could not be evaluated"
    count = check.failed_rows
    return (
        f"- {check.name}: {count:,} {'row' if count == 1 else 'rows'}" if count else f"- {check.name}: {check.status}"
    )


def _plain(text: str) -> str:
    """The text without what a service could take for markup, a mention or a header: names can come from files."""
    return re.sub(r"[^\w .,:;+\[\]-]", "_", text)[:200]

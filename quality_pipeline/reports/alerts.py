"""The text of an alert: names, counts and a link.

A check's message, a measure or a traceback may quote a row, so none of them is ever part of it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from quality_pipeline.results import CheckResult, TableResult

MAX_TABLES = 10
MAX_CHECKS = 10


@dataclass(frozen=True)
class Alert:
    """One incident or recovery. `event` completes a sentence that starts with `subject`."""

    subject: str
    event: str
    details: Sequence[str] = ()
    link: str | None = None


@dataclass(frozen=True)
class Message:
    """What is sent to a channel."""

    title: str
    body: str
    good_news: bool = False


def of_result(result: TableResult, link: str | None = None) -> Alert:
    if result.outcome == "crashed":
        cause = "Its own code raised an error." if result.own_fault else "It could not be read or written."
        return Alert(result.label, "crashed", [cause], link)
    failures = result.failures
    rows = "" if result.rows is None else f" on {result.rows:,} rows"
    details = [f"{len(failures)} of {len(result.checks)} checks failed{rows}:", *map(_counted, failures[:MAX_CHECKS])]
    details += [f"- and {len(failures) - MAX_CHECKS} more"] if len(failures) > MAX_CHECKS else []
    return Alert(result.label, "was rejected" if result.outcome == "rejected" else "failed its checks", details, link)


def of_results(results: Iterable[TableResult]) -> list[Alert]:
    """A blocked table is the consequence of an incident, and gets an alert only if that is not among the results."""
    bad = [result for result in results if not result.ok]
    causes = [of_result(result) for result in bad if result.outcome != "blocked"]
    return causes or [Alert(result.label, "is blocked", [result.reason]) for result in bad]


def message(alerts: Sequence[Alert], *, good_news: bool = False) -> Message:
    """One message for all of them, so that a bad backfill does not flood a channel."""
    blocks = [
        "\n".join([*map(_plain, (f"{alert.subject} {alert.event}.", *alert.details)), *filter(None, [alert.link])])
        for alert in alerts[:MAX_TABLES]
    ]
    blocks += [f"And {len(alerts) - MAX_TABLES:,} more."] if len(alerts) > MAX_TABLES else []
    others = f", and {len(alerts) - 1:,} more" if len(alerts) > 1 else ""
    return Message(_plain(f"{alerts[0].subject} {alerts[0].event}{others}"), "\n\n".join(blocks), good_news)


def _counted(check: CheckResult) -> str:
    if check.status == "error":
        return f"- {check.name}: could not be evaluated"
    count = check.failed_rows
    return f"- {check.name}: {count:,} {'row' if count == 1 else 'rows'}" if count else f"- {check.name}: failed"


def _plain(text: str) -> str:
    """The text without what a service could take for markup, a mention or a header: names can come from files."""
    return re.sub(r"[^\w .,:+\[\]-]", "_", text)[:200]

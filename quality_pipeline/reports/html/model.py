"""What the page says of a table: its health, what is wrong with it, and each check's verdict."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.project.model import TableSpec
from quality_pipeline.results import CheckResult, TableResult
from quality_pipeline.stores.records import HistoryRow

if TYPE_CHECKING:
    from quality_pipeline.reports.html.calendar import Month
    from quality_pipeline.reports.html.trends import Trend
    from quality_pipeline.runner.version_diff import VersionDiff

Health = Literal["failed", "error", "waiting", "warned", "unbuilt", "passed", "closed"]
# Worst first, each with the word that the page has for it.
HEALTH_LABELS: dict[Health, str] = {
    "failed": "Failed",
    "error": "Error",
    "waiting": "Waiting",
    "warned": "Warning",
    "unbuilt": "Not built",
    "passed": "Passed",
    "closed": "No data",
}
RANKS = {health: rank for rank, health in enumerate(HEALTH_LABELS)}


def worst(healths: Iterable[Health]) -> Health:
    return min(healths, key=RANKS.__getitem__, default="unbuilt")


def health_of(result: TableResult) -> Health:
    if result.outcome in ("crashed", "blocked"):
        return "error" if result.outcome == "crashed" else "waiting"
    return worst({"passed", *(check.status for check in result.checks)})


@dataclass(frozen=True)
class Finding:
    """A check's worst verdict, or without one a crash: its latest `result`, and all the partitions that share it."""

    result: TableResult
    check: CheckResult | None
    partitions: list[str]

    @property
    def health(self) -> Health:
        return self.check.status if self.check else "error"

    @property
    def message(self) -> str:
        return self.check.message if self.check else self.result.error or self.result.reason

    @property
    def is_traceback(self) -> bool:
        if self.check:
            return self.check.rule == "python" and self.check.status == "error"
        return self.result.own_fault and not (self.result.file or "").endswith(".sql")


def findings_of(results: Iterable[tuple[TableResult, list[str]]]) -> list[Finding]:
    """One for each check, the worst first. Each result is the latest of some partitions that fared alike, in order."""
    seen: dict[str | None, list[Finding]] = defaultdict(list, {None: []})
    for result, keys in sorted(results, key=lambda pair: pair[1]):
        seen[None] += [Finding(result, None, keys)] if result.outcome == "crashed" else []
        for check in result.checks:
            seen[check.name].append(Finding(result, check, keys))
    found = []
    for findings in filter(None, seen.values()):
        health = worst(finding.health for finding in findings)
        group = [finding for finding in findings if finding.health == health]
        latest = max(group, key=lambda finding: finding.partitions[-1:])
        found.append(replace(latest, partitions=sorted(key for finding in group for key in finding.partitions)))
    return sorted(found, key=lambda finding: RANKS[finding.health])


@dataclass(frozen=True)
class Quarantine:
    """A table's quarantine. `sample` has its first rows, or those of the latest `partition` that has any."""

    table: str
    rows: int
    partition: str | None
    sample: list[dict[str, Any]]


@dataclass(kw_only=True)
class TableReport:
    """Everything that the page says of one table.

    `problems` are what is wrong now; `findings` also has what passed, and the warnings of old partitions.
    A report made from results alone has no `table`, nor the fields after it. Its `rows` are those that came in.
    """

    name: str
    health: Health
    findings: list[Finding]
    problems: list[Finding]
    rows: int | None = None
    waits_for: list[str] = field(default_factory=list)
    file: str | None = None
    table: TableSpec | None = None
    checked_at: str = ""
    published_at: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    redactor: Redactor = field(default_factory=Redactor)
    gaps: list[str] = field(default_factory=list)
    quarantine: Quarantine | None = None
    latest_change: VersionDiff | None = None
    calendar: list[Month] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    overrides: list[HistoryRow] = field(default_factory=list)


def reports_of(results: Sequence[TableResult]) -> list[TableReport]:
    """A report for each table of a check or a build."""
    tables: dict[str, list[TableResult]] = defaultdict(list)
    for result in results:
        tables[result.table].append(result)
    return [_report_of(name, own) for name, own in tables.items()]


def _report_of(name: str, results: list[TableResult]) -> TableReport:
    findings = findings_of((result, [result.partition] if result.partition else []) for result in results)
    counts = [result.rows for result in results if result.rows is not None]
    return TableReport(
        name=name,
        health=worst(map(health_of, results)),
        findings=findings,
        problems=[finding for finding in findings if finding.health != "passed"],
        rows=sum(counts) if counts else None,
        waits_for=list(dict.fromkeys(result.reason for result in results if result.outcome == "blocked")),
        file=results[-1].file,
    )

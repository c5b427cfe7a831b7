"""What the page says of a table: how it stands, what is wrong with it, and each check's verdict."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.results import CheckResult, TableResult

if TYPE_CHECKING:
    from quality_pipeline.project.model import TableSpec
    from quality_pipeline.reports.html.calendar import Month
    from quality_pipeline.reports.html.trends import Trend

Standing = Literal["failed", "error", "waiting", "warned", "unbuilt", "passed", "closed"]
# Worst first, each with the word that the page has for it.
STANDINGS: dict[Standing, str] = {
    "failed": "Failed",
    "error": "Error",
    "waiting": "Waiting",
    "warned": "Warning",
    "unbuilt": "Not built",
    "passed": "Passed",
    "closed": "No data",
}
RANKS = {standing: rank for rank, standing in enumerate(STANDINGS)}


def worst(standings: Iterable[Standing]) -> Standing:
    return min(standings, key=RANKS.__getitem__, default="unbuilt")


def standing_of(result: TableResult) -> Standing:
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
    def standing(self) -> Standing:
        return self.check.status if self.check else "error"


def findings_of(results: Iterable[tuple[TableResult, list[str]]]) -> list[Finding]:
    """One for each check, the worst first. Each result is the latest of some partitions that fared alike, in order."""
    seen: dict[str | None, list[Finding]] = defaultdict(list, {None: []})
    for result, keys in sorted(results, key=lambda pair: pair[1]):
        seen[None] += [Finding(result, None, keys)] if result.outcome == "crashed" else []
        for check in result.checks:
            seen[check.name].append(Finding(result, check, keys))
    found = []
    for findings in filter(None, seen.values()):
        standing = worst(finding.standing for finding in findings)
        alike = [finding for finding in findings if finding.standing == standing]
        latest = max(alike, key=lambda finding: finding.partitions[-1:])
        found.append(replace(latest, partitions=sorted(key for finding in alike for key in finding.partitions)))
    return sorted(found, key=lambda finding: RANKS[finding.standing])


@dataclass(frozen=True)
class Quarantine:
    """`sample` has the first rows of the table, or of its latest `partition` that has any."""

    table: str
    rows: int
    partition: str | None
    sample: list[dict[str, Any]]


@dataclass(kw_only=True)
class Sheet:
    """`problems` are what is wrong now; `findings` also has what passed, and the warnings of old partitions.

    Results alone have no `table`, and none of what follows it. `rows` are then those that came in.
    """

    name: str
    standing: Standing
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
    calendar: list[Month] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)


def sheets_of(results: Sequence[TableResult]) -> list[Sheet]:
    tables: dict[str, list[TableResult]] = {}
    for result in results:
        tables.setdefault(result.table, []).append(result)
    sheets = []
    for name, own in tables.items():
        findings = findings_of((result, [result.partition] if result.partition else []) for result in own)
        counts = [result.rows for result in own if result.rows is not None]
        sheets.append(
            Sheet(
                name=name,
                standing=worst(map(standing_of, own)),
                findings=findings,
                problems=[finding for finding in findings if finding.standing != "passed"],
                rows=sum(counts) if counts else None,
                waits_for=list(dict.fromkeys(result.reason for result in own if result.outcome == "blocked")),
                file=own[-1].file,
            )
        )
    return sheets

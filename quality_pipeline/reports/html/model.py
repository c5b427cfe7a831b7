"""What the page says of a table: its condition, what is wrong with it, and each check's verdict."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from quality_pipeline.condition import Condition, worst
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.names import grouped
from quality_pipeline.project.model import TableSpec
from quality_pipeline.results import STATUSES, CheckResult, Status, TableResult
from quality_pipeline.stores.records import HistoryRow

if TYPE_CHECKING:
    from quality_pipeline.reports.html.calendar import Month
    from quality_pipeline.reports.html.trends import Trend
    from quality_pipeline.runner.version_diff import VersionDiff


@dataclass(frozen=True)
class Finding:
    """A check's verdict, or without one a crash: its latest `result`, and all the partitions that share it."""

    result: TableResult
    check: CheckResult | None
    partitions: list[str]

    @property
    def status(self) -> Status:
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
    """The worst first. Each result is the latest of some partitions that fared alike, in order.

    There is one for each error, and for each verdict of a check. A check has passed only if it did so everywhere.
    """
    alike: dict[Hashable, list[Finding]] = defaultdict(list)
    for result, keys in sorted(results, key=lambda pair: pair[1]):
        if result.outcome == "crashed":
            alike[result.error].append(Finding(result, None, keys))
        for check in result.checks:
            alike[check.name, check.status, check.blocks and result.audited].append(Finding(result, check, keys))
    found = [
        replace(
            max(group, key=lambda finding: finding.partitions[-1:]),
            partitions=sorted(key for finding in group for key in finding.partitions),
        )
        for group in alike.values()
    ]
    troubled = {finding.check.name for finding in found if finding.check and finding.status != "passed"}
    found = [f for f in found if f.status != "passed" or (f.check and f.check.name not in troubled)]
    return sorted(found, key=lambda finding: (STATUSES.index(finding.status), finding.check is not None))


def problems_of(findings: Iterable[Finding], since: str = "") -> list[Finding]:
    """What did not pass, less the warnings that no partition has had `since` a day."""
    return [f for f in findings if f.status != "passed" and (f.status != "warned" or max(["", *f.partitions]) >= since)]


@dataclass(frozen=True)
class PartitionReport:
    """One partition that the calendar can open."""

    key: str
    condition: Condition
    problems: list[Finding]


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
    condition: Condition
    findings: list[Finding]
    problems: list[Finding]
    rows: int | None = None
    file: str | None = None
    table: TableSpec | None = None
    checked_at: str = ""
    published_at: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    redactor: Redactor = field(default_factory=Redactor)
    quarantine: Quarantine | None = None
    latest_change: VersionDiff | None = None
    partitions: list[PartitionReport] = field(default_factory=list)
    partitions_left_out: int = 0
    calendar: list[Month] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    overrides: list[HistoryRow] = field(default_factory=list)


def reports_of(results: Sequence[TableResult]) -> list[TableReport]:
    """A report for each table of a check or a build."""
    return [_report_of(name, own) for name, own in grouped(results, lambda result: result.table).items()]


def _report_of(name: str, results: list[TableResult]) -> TableReport:
    findings = findings_of((result, [result.partition] if result.partition else []) for result in results)
    counts = [result.rows for result in results if result.rows is not None]
    return TableReport(
        name=name,
        condition=worst(result.condition for result in results),
        findings=findings,
        problems=problems_of(findings),
        rows=sum(counts) if counts else None,
        file=results[-1].file,
    )

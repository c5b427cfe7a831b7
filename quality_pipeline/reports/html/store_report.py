"""Reading a store, a table at a time, into what the page says of each. Nothing is written."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from functools import cache

from quality_pipeline.audit.quarantine import FAILED_CHECKS
from quality_pipeline.audit.samples import first_rows
from quality_pipeline.condition import RANKS
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.diff.model import Diff
from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate.inputs import reading
from quality_pipeline.planning.conditions import TableCondition, read_conditions
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline.reports.html.calendar import calendar_of
from quality_pipeline.reports.html.model import PartitionReport, Quarantine, TableReport, findings_of, problems_of
from quality_pipeline.reports.html.records import histories_of
from quality_pipeline.reports.html.trends import trends_of
from quality_pipeline.runner.version_diff import VersionDiff, diff_versions
from quality_pipeline.stores.marks import Marks, StoreMarks
from quality_pipeline.stores.records import HistoryRow, StateSummary
from quality_pipeline.stores.store import QUARANTINE_PARTITION, PartitionRange, Session, Store, quarantine_name
from quality_pipeline.stores.wrapper import session_or_empty

QUARANTINE_ROWS = 10
OVERRIDES = ("rollback", "waiver")
# The partitions that can be opened on one page. The tables that have any share them equally.
OPENED_PARTITIONS = 1000


def read_reports(projects: Iterable[Project], store: Store, now: datetime) -> list[TableReport]:
    """A report for each table, in build order."""
    with ExitStack() as stack:
        gc.disable()  # the records are many and hold no cycles: looking for some would take a quarter of the time
        stack.callback(gc.enable)
        session = stack.enter_context(session_or_empty(store))
        tables = [(project, found) for project in projects for found in read_conditions(project, store, now)]
        share = OPENED_PARTITIONS // max(1, sum(1 for _, found in tables if _notable(found)))
        reader = _ReportReader(store, session, [found for _, found in tables], max(1, share))
        histories = histories_of(session, [found.table.name for _, found in tables])
        return [reader.report(project, found, next(histories)) for project, found in tables]


class _ReportReader:
    """Makes the reports of a store's tables, each with up to `opened` partitions in full."""

    def __init__(self, store: Store, session: Session, tables: Iterable[TableCondition], opened: int) -> None:
        self._store, self._session, self._opened = store, session, opened
        self._records, self._stored_marks = {found.table: found.records for found in tables}, StoreMarks(session)
        self._sensitivity = cache(lambda project: Sensitivity(project, self._marks))

    def report(self, project: Project, found: TableCondition, history: Sequence[HistoryRow]) -> TableReport:
        table, records, partitions = found.table, found.records, found.table.contract.partitions
        redactor, published, notable = self._sensitivity(project).redactor(table), records.published, _notable(found)
        groups = [replace(group, state=group.state.redacted(redactor)) for group in records.groups]
        findings = findings_of((group.state.attempt, group.keys) for group in groups if group.state.attempt)
        kinds = {key: own.kind for key, own in found.parts.items() if key}
        audits = (r for r in history if r.kind not in OVERRIDES and kinds.get(r.partition_key or "") != "closed")
        return TableReport(
            name=table.name,
            condition=found.condition,
            findings=findings,
            problems=problems_of(findings, found.recent),
            rows=sum(summary.rows for summary in published) if published else _external_rows(table, records.summaries),
            table=table,
            checked_at=max((summary.attempted_at for summary in records.summaries), default=""),
            published_at=max((summary.published_at for summary in published), default=""),
            columns=redactor.named(records.whole.columns) if records.whole else {},
            redactor=redactor,
            quarantine=self._quarantine(table, redactor, published),
            latest_change=self._latest_change(project, table, published),
            partitions=[_partition(found, key, redactor) for key in sorted(notable[: self._opened], reverse=True)],
            partitions_left_out=len(notable[self._opened :]),
            calendar=calendar_of(kinds, partitions.every) if partitions else [],
            trends=trends_of(audits, table, redactor, {s.partition: s.quarantined for s in published}),
            overrides=[row for row in reversed(history) if row.kind in OVERRIDES],
        )

    def _marks(self, table: TableSpec) -> Marks:
        if table.contract.external:
            return self._stored_marks.of_table(table.name)
        return Marks.of(self._records[table].whole)

    def _latest_change(
        self, project: Project, table: TableSpec, published: Sequence[StateSummary]
    ) -> VersionDiff | None:
        """None if what the latest publish replaced is no longer kept."""
        if not published:
            return None
        latest = max(published, key=lambda summary: (summary.published_at, summary.partition or ""))
        state = self._records[table].load[latest.partition]()
        if state.log.earlier:
            with suppress(QualityPipelineError), reading(self._store, table.contract.timezone) as reader:
                return diff_versions(reader, project, table, latest.partition)
        elif state.publish and state.publish.number == state.log.first:
            diff = Diff(new_rows=latest.rows, added=latest.rows)
            return VersionDiff(latest.partition, None, state.publish.number, diff)
        return None

    def _quarantine(self, table: TableSpec, redactor: Redactor, published: Sequence[StateSummary]) -> Quarantine | None:
        counts = {summary.partition: summary.quarantined for summary in published if summary.quarantined}
        if not counts:
            return None
        engine, name, key = self._session.engine, quarantine_name(table.name), max(counts, key=str)
        rows = self._session.table(name, PartitionRange([key]) if key else None)
        if rows and key:
            rows = rows.where(f"{QUARANTINE_PARTITION} = {engine.dialect.text(key)}")
        sample = [*map(redactor.quarantined, first_rows(engine, rows, limit=QUARANTINE_ROWS))] if rows else []
        # The reason comes first, where a wide table does not hide it.
        sample = [{FAILED_CHECKS: None} | {k: v for k, v in row.items() if k != QUARANTINE_PARTITION} for row in sample]
        return Quarantine(name, sum(counts.values()), key, sample)


def _notable(found: TableCondition) -> list[str]:
    """The partitions of which there is more to say than a colour does, the worst first and then the latest."""
    keys = sorted((key for key, own in found.parts.items() if key and own.reason), reverse=True)
    return sorted(keys, key=lambda key: RANKS[found.parts[key].kind])


def _partition(found: TableCondition, key: str, redactor: Redactor) -> PartitionReport:
    attempt = load().redacted(redactor).attempt if (load := found.records.load.get(key)) else None
    return PartitionReport(key, found.parts[key], problems_of(findings_of([(attempt, [])] if attempt else [])))


def _external_rows(table: TableSpec, summaries: Iterable[StateSummary]) -> int | None:
    counts = [summary.rows_in for summary in summaries if summary.rows_in is not None]
    return sum(counts) if counts and table.contract.external else None

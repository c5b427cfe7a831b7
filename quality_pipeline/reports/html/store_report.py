"""Reading a store, a table at a time, into what the page says of each. Nothing is written."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from itertools import repeat

from quality_pipeline.audit.quarantine import FAILED_CHECKS
from quality_pipeline.audit.samples import first_rows
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.diff.model import Diff
from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate.inputs import reading
from quality_pipeline.planning.planner import due_partitions
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline.reports.html.calendar import calendar_of
from quality_pipeline.reports.html.model import Health, Quarantine, TableReport, findings_of, health_of, worst
from quality_pipeline.reports.html.records import PartitionGroup, groups_of, histories_of
from quality_pipeline.reports.html.trends import trends_of
from quality_pipeline.runner.version_diff import VersionDiff, diff_versions
from quality_pipeline.stores.records import HistoryRow, State, StateSummary
from quality_pipeline.stores.store import QUARANTINE_PARTITION, PartitionRange, Session, Store, quarantine_name

QUARANTINE_ROWS = 10
OVERRIDES = ("rollback", "waiver")
# A warning this much older than the table's latest partition is no longer among what is wrong now.
RECENT = timedelta(days=7)


def read_reports(projects: Iterable[Project], store: Store, now: datetime) -> list[TableReport]:
    """A report for each table, in build order."""
    with ExitStack() as stack:
        gc.disable()  # the records are many and hold no cycles: looking for some would take a quarter of the time
        stack.callback(gc.enable)
        session = stack.enter_context(store.session(read_only=True)) if store.exists() else None
        reader = _ReportReader(store, session, now)
        tables = [(project, table) for project in projects for table in project.tables.values()]
        histories = histories_of(session, [table.name for _, table in tables]) if session else repeat(())
        return [reader.report(project, table, next(histories)) for project, table in tables]


class _ReportReader:
    """Makes the reports of a store's tables, which must be asked for in build order."""

    def __init__(self, store: Store, session: Session | None, now: datetime) -> None:
        self._store, self._session, self._now = store, session, now
        self._sensitivity = cache(lambda project: Sensitivity.in_store(project, session))
        # Of each table: the failed tables that block it, itself included, and which of its partitions they block.
        self._blocked: dict[str, tuple[list[str], set[str | None]]] = {}

    def report(self, project: Project, table: TableSpec, history: Sequence[HistoryRow]) -> TableReport:
        overrides = [row for row in history if row.kind in OVERRIDES]
        history = [row for row in history if row.kind not in OVERRIDES]
        session, partitions = self._session, table.contract.partitions
        recorded = groups_of(session, table.name) if session else []
        whole = next((group.state.version for group in recorded if not group.keys), None)
        redactor = self._sensitivity(project).redactor(table)
        gone = session and not table.contract.external and not session.exists(table.name)
        parts = []
        for group in (each for each in recorded if bool(each.keys) == bool(partitions)):
            state = group.state.redacted(redactor)
            parts.append(replace(group, state=state.unpublished() if gone and state.holds_rows else state))
        due = [window.key for window in due_partitions(project, table, self._now)] if partitions else [None]
        healths: dict[str | None, Health] = dict.fromkeys(due, "unbuilt")
        for part in parts:
            healths |= dict.fromkeys((summary.partition for summary in part.summaries), _health(part.state))
        waits_for = self._mark_waiting(project, table, healths)

        results = [(part.state.attempt, part.keys) for part in parts if part.state.attempt]
        since = _recent_from(max((result.partition or "" for result, _ in results), default=""))
        current = [
            (result, [key for key in keys if key >= since] if result.ok else keys)
            for result, keys in results
            if not result.ok or (result.partition or "") >= since
        ]
        published = [summary for part in parts if part.state.holds_rows for summary in part.summaries]
        built = {
            health
            for key, health in healths.items()
            if health not in ("unbuilt", "closed") and (health != "warned" or (key or "") >= since)
        }
        return TableReport(
            name=table.name,
            health=worst(built or (["passed"] if published else [])),
            findings=findings_of(results),
            problems=[finding for finding in findings_of(current) if finding.health != "passed"],
            rows=sum(summary.rows for summary in published) if published else _external_rows(table, parts),
            waits_for=waits_for,
            table=table,
            checked_at=max((summary.attempted_at for part in parts for summary in part.summaries), default=""),
            published_at=max((summary.published_at for summary in published), default=""),
            columns=redactor.named(whole.columns) if whole else {},
            redactor=redactor,
            gaps=sorted(key for key, health in healths.items() if key and health == "unbuilt") if results else [],
            quarantine=self._quarantine(table, redactor, published),
            latest_change=self._latest_change(project, table, published),
            calendar=calendar_of({k: s for k, s in healths.items() if k}, partitions.every) if partitions else [],
            trends=trends_of((row for row in history if healths.get(row.partition_key) != "closed"), table, redactor),
            overrides=overrides[::-1],
        )

    def _mark_waiting(self, project: Project, table: TableSpec, healths: dict[str | None, Health]) -> list[str]:
        """Mark what waits for a failed input, which leaves no record of its own, and give the tables at fault."""
        causes: list[str] = []
        failed = {key for key, health in healths.items() if health in ("failed", "error")}
        waiting: set[str | None] = set()
        for name in table.dependencies:
            roots, keys = self._blocked[name]
            if affected := _affected(project.tables[name], keys, table, healths):
                causes += roots
                waiting |= affected
        healths |= dict.fromkeys(waiting - failed, "waiting")
        causes = list(dict.fromkeys(causes))
        self._blocked[table.name] = ([*causes, *([table.name] if failed else [])], failed | waiting)
        return causes

    def _latest_change(
        self, project: Project, table: TableSpec, published: Sequence[StateSummary]
    ) -> VersionDiff | None:
        """None if what the latest publish replaced is no longer kept."""
        if not published or not self._session:
            return None
        latest = max(published, key=lambda summary: (summary.published_at, summary.partition or ""))
        state = self._session.states(table.name, [latest.partition]).get(latest.partition)
        if state and state.log.earlier:
            with suppress(QualityPipelineError), reading(self._store, table.contract.timezone) as reader:
                return diff_versions(reader, project, table, latest.partition)
        elif state and state.publish and state.publish.number == state.log.first:
            diff = Diff(new_rows=latest.rows, added=latest.rows)
            return VersionDiff(latest.partition, None, state.publish.number, diff)
        return None

    def _quarantine(self, table: TableSpec, redactor: Redactor, published: Sequence[StateSummary]) -> Quarantine | None:
        counts = {summary.partition: summary.quarantined for summary in published if summary.quarantined}
        if not counts or not self._session:
            return None
        engine, name, key = self._session.engine, quarantine_name(table.name), max(counts, key=str)
        rows = self._session.table(name, PartitionRange([key]) if key else None)
        if rows and key:
            rows = rows.where(f"{QUARANTINE_PARTITION} = {engine.dialect.text(key)}")
        sample = [*map(redactor.quarantined, first_rows(engine, rows, limit=QUARANTINE_ROWS))] if rows else []
        # The reason comes first, where a wide table does not hide it.
        sample = [{FAILED_CHECKS: None} | {k: v for k, v in row.items() if k != QUARANTINE_PARTITION} for row in sample]
        return Quarantine(name, sum(counts.values()), key, sample)


def _health(state: State) -> Health:
    if state.version and state.version.absent and not state.failed:
        return "closed"
    return health_of(state.attempt) if state.attempt else "unbuilt"


def _recent_from(latest: str) -> str:
    return f"{datetime.fromisoformat(latest[:10]) - RECENT + timedelta(days=1):%Y-%m-%d}" if latest else ""


def _external_rows(table: TableSpec, parts: Iterable[PartitionGroup]) -> int | None:
    counts = [summary.rows_in for part in parts for summary in part.summaries if summary.rows_in is not None]
    return sum(counts) if counts and table.contract.external else None


def _affected(
    source: TableSpec, blocked: set[str | None], table: TableSpec, keys: Iterable[str | None]
) -> set[str | None]:
    """Those of a table's `keys` that would read a blocked partition of `source`."""
    theirs, own = source.contract.partitions, table.contract.partitions
    if not blocked or not theirs or not own:
        return set(keys) if blocked else set()
    windows = [theirs.containing(theirs.span(key, key)[0]) for key in blocked if key]
    if source.name in table.parents:  # a reference looks in all earlier partitions too
        first = own.containing(min(window.start for window in windows)).key
        return {key for key in keys if key and key >= first}
    return set(keys) & {found.key for window in windows for found in own.between(window.start, window.end)}

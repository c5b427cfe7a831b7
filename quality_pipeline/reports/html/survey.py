"""Reading a store, a table at a time, into what the page says of each. Nothing is written."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta

from quality_pipeline.audit.counting import FAILED_CHECKS
from quality_pipeline.audit.samples import first_rows
from quality_pipeline.gate.planner import due_partitions
from quality_pipeline.project.model import Project, Table
from quality_pipeline.reports.html.calendar import calendar_of
from quality_pipeline.reports.html.model import Quarantine, Sheet, Standing, findings_of, standing_of, worst
from quality_pipeline.reports.html.trends import trends_of
from quality_pipeline.reports.masking import Mask
from quality_pipeline.stores.records import HistoryFilter, State
from quality_pipeline.stores.store import QUARANTINE_PARTITION, Session, Store, quarantine_name

QUARANTINE_ROWS = 10
# A warning this much older than the table's latest partition is no longer among what is wrong now.
RECENT = timedelta(days=7)


def survey(projects: Iterable[Project], store: Store, now: datetime) -> list[Sheet]:
    """A sheet for each table, in build order."""
    with _uncollected(), store.session(read_only=True) if store.exists() else nullcontext() as session:
        reading = _Survey(session, now)
        return [reading.sheet(project, table) for project in projects for table in project.tables.values()]


@contextmanager
def _uncollected() -> Iterator[None]:
    """The records are many and hold no cycles: looking for some would take a quarter of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class _Survey:
    def __init__(self, session: Session | None, now: datetime) -> None:
        self._session, self._now = session, now
        self._masks: dict[str, Mask] = {}
        # Of each table: the failed tables that hold it up, itself included, and which of its partitions they hold up.
        self._stuck: dict[str, tuple[list[str], set[str | None]]] = {}

    def sheet(self, project: Project, table: Table) -> Sheet:
        session, partitions = self._session, table.contract.partitions
        states = session.states(table.name) if session else {}
        whole = states[None].version if None in states else None
        mask = self._masks[table.name] = Mask.of(table, whole, self._masks)
        parts = {
            key: mask.state(states[key], self._masks)
            for key in sorted(states, key=str)
            if bool(key) == bool(partitions)
        }
        if session and not table.contract.external and not session.exists(table.name):
            parts = {key: state.unpublished() if state.holds_rows else state for key, state in parts.items()}
        due = [window.key for window in due_partitions(project, table, self._now)] if partitions else [None]
        standings: dict[str | None, Standing] = dict.fromkeys(due, "unbuilt")
        standings |= {key: _standing(state) for key, state in parts.items()}
        waits_for = self._hold_up(table, standings)

        results = [state.attempt for state in parts.values() if state.attempt]
        since = _recent_from(max((result.partition or "" for result in results), default=""))
        current = [result for result in results if not result.ok or (result.partition or "") >= since]
        held = [state.version for state in parts.values() if state.version and state.holds_rows]
        built = [
            s
            for key, s in standings.items()
            if s not in ("unbuilt", "closed") and (s != "warned" or (key or "") >= since)
        ]
        history = session.history(table.name, HistoryFilter(notable=True)) if session else []
        return Sheet(
            name=table.name,
            standing=worst(built or (["passed"] if held else [])),
            findings=findings_of(results),
            problems=[finding for finding in findings_of(current) if finding.standing != "passed"],
            rows=sum(version.rows for version in held) if held else _external_rows(table, parts.values()),
            waits_for=waits_for,
            table=table,
            checked_at=max((state.attempted_at for state in parts.values()), default=""),
            published_at=max((version.published_at for version in held), default=""),
            columns=whole.columns if whole else {},
            sensitive=mask.sensitive,
            gaps=sorted(key for key, standing in standings.items() if key and standing == "unbuilt") if results else [],
            quarantine=self._quarantine(mask, parts),
            calendar=calendar_of({k: s for k, s in standings.items() if k}, partitions.every) if partitions else [],
            trends=trends_of((row for row in history if standings.get(row.partition_key) != "closed"), mask),
        )

    def _hold_up(self, table: Table, standings: dict[str | None, Standing]) -> list[str]:
        """Mark what waits for a failed input, which leaves no record of its own, and give the tables at fault."""
        causes: list[str] = []
        failed = {key for key, standing in standings.items() if standing in ("failed", "error")}
        waiting: set[str | None] = set()
        for name in table.dependencies:
            roots, keys = self._stuck[name]
            if reached := _reached(self._masks[name].table, keys, table, standings):
                causes += roots
                waiting |= reached
        standings |= dict.fromkeys(waiting - failed, "waiting")
        causes = list(dict.fromkeys(causes))
        self._stuck[table.name] = ([*causes, *([table.name] if failed else [])], failed | waiting)
        return causes

    def _quarantine(self, mask: Mask, parts: Mapping[str | None, State]) -> Quarantine | None:
        counts = {key: state.version.quarantined for key, state in parts.items() if state.version}
        keys, name = [key for key, count in counts.items() if count], quarantine_name(mask.table.name)
        if not keys or not self._session:
            return None
        engine, key = self._session.engine, keys[-1]
        rows = self._session.table(name, [key] if key else None)
        if rows and key:
            rows = rows.where(f"{QUARANTINE_PARTITION} = {engine.dialect.text(key)}")
        sample = mask.rows(first_rows(engine, rows, limit=QUARANTINE_ROWS)) if rows else []
        # The reason comes first, where a wide table does not hide it.
        sample = [{FAILED_CHECKS: row.get(FAILED_CHECKS)} | row for row in sample]
        sample = [{name: value for name, value in row.items() if name != QUARANTINE_PARTITION} for row in sample]
        return Quarantine(name, sum(counts.values()), key, sample)


def _standing(state: State) -> Standing:
    if state.version and state.version.absent and not state.failed:
        return "closed"
    return standing_of(state.attempt) if state.attempt else "unbuilt"


def _recent_from(latest: str) -> str:
    return f"{datetime.fromisoformat(latest[:10]) - RECENT + timedelta(days=1):%Y-%m-%d}" if latest else ""


def _external_rows(table: Table, states: Iterable[State]) -> int | None:
    counts = [state.attempt.rows for state in states if state.attempt and state.attempt.rows is not None]
    return sum(counts) if counts and table.contract.external else None


def _reached(source: Table, stuck: set[str | None], table: Table, keys: Iterable[str | None]) -> set[str | None]:
    """Those of a table's `keys` that would read a stuck partition of `source`."""
    theirs, own = source.contract.partitions, table.contract.partitions
    if not stuck or not theirs or not own:
        return set(keys) if stuck else set()
    windows = [theirs.containing(theirs.span(key, key)[0]) for key in stuck if key]
    if source.name in table.parents:  # a reference looks in all earlier partitions too
        first = own.containing(min(window.start for window in windows)).key
        return {key for key in keys if key and key >= first}
    return set(keys) & {found.key for window in windows for found in own.between(window.start, window.end)}

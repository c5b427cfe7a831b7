"""The condition of every table of a pipeline now, from its records, its inputs, its sources and the clock."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from quality_pipeline.condition import HEALTHY, RANKS, UNBUILT, Condition, lapsed, listed, worst
from quality_pipeline.gate.inputs import Reader, reading
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.planning.lag import lagging
from quality_pipeline.planning.partition_groups import TableRecords
from quality_pipeline.planning.planner import due_partitions
from quality_pipeline.planning.staleness import stale_checks
from quality_pipeline.planning.waiting import late_files, missing_file
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.stores.store import Store

# A warning or waiver this much older than the table's latest partition no longer counts for the table as a whole.
RECENT = timedelta(days=7)
PLANNED_PARTS = 1000

Parts = dict[str | None, Condition]
Decisions = Mapping[str, Mapping[str | None, Decision]]


@dataclass(frozen=True)
class TableCondition:
    """The condition of a table as a whole, and of its `parts`: its partitions that are due or recorded, or itself.

    `recent` is the first day whose warnings still count.
    """

    table: TableSpec
    condition: Condition
    parts: Parts
    records: TableRecords
    recent: str = ""


def read_conditions(
    project: Project,
    store: Store,
    now: datetime,
    decisions: Iterable[Decision] | None = None,
    planned: int = PLANNED_PARTS,
) -> list[TableCondition]:
    """In build order. Given `decisions` that were already made, it covers only their tables and what those read.

    A pipeline with up to `planned` parts has each of them planned. A larger one is planned where it may be behind.
    """
    known: dict[str, dict[str | None, Decision]] = {}
    for decision in decisions or ():
        known.setdefault(decision.state.table, {})[decision.state.partition] = decision
    wanted = set(project.tables if decisions is None else known)
    for table in reversed(list(project.tables.values())):
        wanted |= set(table.dependencies) if table.name in wanted else set()
    tables = [table for table in project.tables.values() if table.name in wanted]
    with reading(store) if store.exists() else nullcontext() as reader:
        records = {t.name: TableRecords.read(reader.session, t) if reader else TableRecords() for t in tables}
        is_large = sum(len(own.load) for own in records.values()) > planned
        return [*map(_Conditions(project, store, reader, now, records, known, is_large).of, tables)]


def planned_condition(decision: Decision) -> Condition:
    """As far as a build's decision tells."""
    if decision.action in ("skip", "touch"):
        return HEALTHY
    return Condition("waiting" if decision.action == "block" else "behind", decision.reason)


@dataclass
class _Conditions:
    """Works out the conditions of a pipeline's tables, which must be asked for in build order."""

    project: Project
    store: Store
    reader: Reader | None
    now: datetime
    records: Mapping[str, TableRecords]
    known: Decisions
    is_large: bool
    # Of each table, by what they wait for: its parts that nothing can be built on.
    blocking: dict[str, dict[Condition, list[str | None]]] = field(default_factory=dict)

    def of(self, table: TableSpec) -> TableCondition:
        records, partitions = self.records[table.name], table.contract.partitions
        due = due_partitions(self.project, table, self.now, self._published_keys) if partitions else []
        parts: Parts = dict.fromkeys([window.key for window in due] if partitions else [None], UNBUILT)
        for group in records.groups:
            parts |= dict.fromkeys((summary.partition for summary in group.summaries), group.state.condition)
        gaps = [window for window in due if records.groups and parts[window.key] is UNBUILT]
        missing = {window.key: found for window in gaps if (found := missing_file(table, window, self.now))}
        parts |= missing.items()
        self._mark_waiting(table, parts)
        _worsen(parts, self._behind(table, parts))
        _worsen(parts, self._stale(table))

        latest = max((summary.partition or "" for summary in records.summaries), default="")
        recent = f"{datetime.fromisoformat(latest[:10]) - RECENT + timedelta(days=1):%Y-%m-%d}" if latest else ""
        late = late_files(table, due[-1], self.now) if due and records.published else None
        return TableCondition(table, worst([_overall(parts, recent), *filter(None, [late])]), parts, records, recent)

    def _published_keys(self, name: str) -> set[str | None]:
        return {summary.partition for summary in self.records[name].published}

    def _mark_waiting(self, table: TableSpec, parts: Parts) -> None:
        """What waits for an input leaves no record of its own."""
        blocking: dict[Condition, list[str | None]] = {}
        for group in (group for group in self.records[table.name].groups if group.state.failed):
            assert group.state.attempt
            wait = Condition("waiting", f"{group.state.label} {group.state.attempt.failure_phrase}", (table.name,))
            blocking.setdefault(wait, []).extend(summary.partition for summary in group.summaries)
        for key in (key for key, own in parts.items() if own.kind in ("overdue", "waiting")):
            if key not in self.records[table.name].load:
                wait = Condition("waiting", f"a file of {table.name} is missing", (table.name,))
                blocking.setdefault(wait, []).append(key)
        causes: dict[str | None, dict[Condition, None]] = {}
        for name in table.dependencies:
            for wait, keys in self.blocking[name].items():
                # A table that reads all partitions takes those that there are, unless one was tried and failed.
                whole = not table.contract.partitions and wait.waits_for == (name,)
                keys = [key for key in keys if key in self.records[name].load] if whole else keys
                affected = _readers(self.project.tables[name], keys, table, parts)
                blocking.setdefault(wait, []).extend(affected)
                for key in affected:
                    causes.setdefault(key, {})[wait] = None
        _worsen(parts, {key: _for_all(waits) for key, waits in causes.items()})
        self.blocking[table.name] = {wait: list(dict.fromkeys(keys)) for wait, keys in blocking.items() if keys}

    def _behind(self, table: TableSpec, parts: Parts) -> Parts:
        records = self.records[table.name]
        open_ = [s for s in records.summaries if RANKS["behind"] < RANKS[parts[s.partition].kind] != RANKS["unbuilt"]]
        if not open_ or not self.reader or table.contract.external:
            return {}
        suspects = self._with_newer_inputs(table, parts) if self.is_large and table.contract.partitions else None
        # A decision that was made without a fingerprint only says that an input may change.
        known = {key: each for key, each in self.known.get(table.name, {}).items() if each.fingerprint}
        found = lagging(Request(self.project, table, now=self.now), self.reader, open_, suspects, known)
        return {key: planned_condition(decision) for key, decision in found.items()}

    def _with_newer_inputs(self, table: TableSpec, parts: Parts) -> set[str | None]:
        attempted = {summary.partition: summary.attempted_at for summary in self.records[table.name].summaries}
        first, found = min(attempted.values()), set[str | None]()
        for source in (self.project.tables[name] for name in table.dependencies):
            aligned = source.contract.partitions and source.name not in (*table.parents, *table.reads)
            newer = [s for s in self.records[source.name].summaries if s.published_at > first]
            if aligned:
                pairs = ((s, key) for s in newer for key in _readers(source, [s.partition], table, attempted))
                found.update(key for summary, key in pairs if summary.published_at > attempted[key])
            elif latest := max((summary.published_at for summary in newer), default=""):
                found.update(key for key, at in attempted.items() if at < latest)
        return found

    def _stale(self, table: TableSpec) -> Parts:
        """A `fresh` rule that held at the latest build may have lapsed since."""
        built = [g.state for g in self.records[table.name].groups if g.state.version or table.contract.external]
        if not built:
            return {}
        last = max(built, key=lambda state: state.partition or "")
        names = stale_checks(self.project, table, {last.partition: last}, self.store, self.now) or ()
        return {last.partition: lapsed(names)} if names else {}


def _worsen(parts: Parts, found: Parts) -> None:
    parts |= {key: worst([parts[key], condition]) for key, condition in found.items()}


def _for_all(waits: Collection[Condition]) -> Condition:
    tables = dict.fromkeys(name for wait in waits for name in wait.waits_for)
    return Condition("waiting", listed(wait.reason for wait in waits), tuple(tables))


def _overall(parts: Parts, recent: str) -> Condition:
    """The worst of the parts that count, and of equally bad ones the latest. Partitions that are due make it behind."""
    faded = ("warned", "waived")
    counted = [
        HEALTHY if own.kind in faded and (key or "") < recent else own
        for key, own in sorted(parts.items(), key=lambda item: item[0] or "", reverse=True)
    ]
    unbuilt = sorted(key for key, own in parts.items() if key and own.kind == "unbuilt")
    if unbuilt and any(own.kind not in ("unbuilt", "closed") for own in counted):
        counted.append(Condition("behind", f"{listed(unbuilt)} {'have' if unbuilt[1:] else 'has'} not been built"))
    found = worst(counted)
    waits_for = dict.fromkeys(name for own in dict.fromkeys(counted) for name in own.waits_for)
    return UNBUILT if found.kind == "closed" else replace(found, waits_for=tuple(waits_for))


def _readers(
    source: TableSpec, changed: Iterable[str | None], table: TableSpec, keys: Collection[str | None]
) -> list[str | None]:
    """Those of a table's `keys` that read one of these parts of `source`."""
    theirs, own, span = source.contract.partitions, table.contract.partitions, table.reads.get(source.name, timedelta())
    if not theirs or not own or span is None:
        return list(keys) if changed else []
    if (theirs.every, theirs.timezone) == (own.every, own.timezone) and not span and source.name not in table.parents:
        return [key for key in changed if key in keys]
    windows = []
    for key in changed:
        with suppress(ValueError):  # the contract has since left it out
            windows.append(theirs.window(key or ""))
    if windows and source.name in table.parents:  # a reference looks in all earlier partitions too
        first = own.containing(min(window.start for window in windows)).key
        return [key for key in keys if key and key >= first]
    return [found.key for w in windows for found in own.between(w.start, w.end + span) if found.key in keys]

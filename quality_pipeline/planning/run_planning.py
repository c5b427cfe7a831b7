"""From the tables that want building to the runs that can start now.

A Dagster run holds one partition, and runs are not ordered. So work goes in rounds: what needs the result of another
run is left out, and `behind` finds it in the store's records once that run has ended.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.gate.inputs import TableInput
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.planning.blocking import PlannedStates
from quality_pipeline.planning.fingerprints import depends_on_other_partitions
from quality_pipeline.planning.planner import due_partitions, plan
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import Store

States = Mapping[str, Mapping[str | None, State]]
# Tables of one calendar have the same partitions, so they can share a run. None: unpartitioned.
Calendar = tuple[str, str, datetime, datetime | None] | None


class Part(NamedTuple):
    """A table, or one partition of it."""

    table: TableSpec
    window: Window | None

    @property
    def key(self) -> str | None:
        return self.window.key if self.window else None

    @property
    def label(self) -> str:
        return f"{self.table.name}[{self.key}]" if self.window else self.table.name


@dataclass(frozen=True)
class PlannedRun:
    """One Dagster run to ask for: the parts that it builds, of one partition and of the unpartitioned tables."""

    calendar: Calendar
    partition: str | None
    parts: list[Part]

    @property
    def window(self) -> Window | None:
        return next((part.window for part in self.parts if part.window), None)


def calendar_of(table: TableSpec) -> Calendar:
    if not (partitions := table.contract.partitions):
        return None
    end = partitions.containing(partitions.last).end if partitions.last else None
    return partitions.every, partitions.timezone, partitions.first.start, end


def read_states(project: Project, store: Store) -> States:
    if not store.exists():
        return {name: {} for name in project.tables}
    with store.session(read_only=True) as session:
        return {name: session.states(name) for name in project.tables}


class RunPlanner:
    """Plans the runs of a pipeline at one moment. Only `runs` and `outdated` open the store."""

    def __init__(self, project: Project, store: Store, states: States, now: datetime) -> None:
        self.project, self.store, self.states, self.now = project, store, states, now

        def published(table: str) -> set[str | None]:
            return {key for key, state in states.get(table, {}).items() if state.holds_rows}

        self.due = {
            name: [Part(table, window) for window in due_partitions(project, table, now, published)]
            if table.contract.partitions
            else [Part(table, None)]
            for name, table in project.tables.items()
        }

    def state(self, part: Part) -> State:
        return self.states[part.table.name].get(part.key) or State(table=part.table.name, partition=part.key)

    def behind(self) -> list[Part]:
        """The parts that have not been tried since something that they read was."""
        return [
            part
            for parts in self.due.values()
            for part in parts
            if self._may_ask(part)
            and (
                self._may_be_freed(part)
                or any(self._since(p) > self._since(part) for p in self._read_by(part, self.due))
            )
        ]

    def waiting_for(self, parts: Iterable[Part]) -> list[Part]:
        """The parents that were rejected as they would orphan rows, which these parts' new rows may mend."""
        reached = {part.table for part in self.with_downstream(set(parts))}
        return [
            part
            for name in dict.fromkeys(name for table in reached for name in table.parents)
            for part in self.due[name]
            if (attempt := self.state(part).attempt) and any(check.rule == "orphans" for check in attempt.failures)
        ]

    def outdated(self, parts: Iterable[Part], *, rerun: bool = False) -> list[Part]:
        """Those that a build would run. Without `rerun`, not merely because nobody can know whether they changed."""
        found = []
        for alike in _by_table(parts).values():
            for part, decision in zip(alike, self._plan(alike, {}), strict=True):
                if decision.action not in ("skip", "touch", "block") and (rerun or decision.outdated):
                    found.append(part)
        return found

    def runs(self, wanted: Iterable[Part], calendars: Sequence[Calendar]) -> list[PlannedRun]:
        """The runs that can start now for `wanted`, its downstream, and the unbuilt parents that these need."""
        wanted = set(wanted)
        todo = self._unblocked(self._with_parents(self.with_downstream(wanted)), wanted)
        listed = _by_table(todo)
        places = {(calendar_of(part.table), part.key) for part in todo} - {(None, None)}
        if len(places) == 1 and (place := places.pop())[0] in calendars:
            return [PlannedRun(*place, todo)]
        placed: dict[Part, tuple[Calendar, str | None]] = {}
        runs: dict[tuple[Calendar, str | None], PlannedRun] = {}
        for part in todo:
            place = calendar_of(part.table), part.key
            if place[0] in (None, *calendars) and all(placed.get(p) == place for p in self._read_by(part, listed)):
                placed[part] = place
                runs.setdefault(place, PlannedRun(*place, [])).parts.append(part)
        return list(runs.values())

    def with_downstream(self, wanted: set[Part]) -> set[Part]:
        """The parts, and those that read them, however indirectly."""
        found = _by_table(wanted)
        for name, table in self.project.tables.items():
            if any(parent in found for parent in table.dependencies):
                reached = [part for part in self.due[name] if self._read_by(part, found) and self._may_ask(part)]
                found |= _by_table({*found.get(name, ()), *reached})
        return {part for parts in found.values() for part in parts}

    def _with_parents(self, parts: set[Part]) -> set[Part]:
        unbuilt = {
            name: [part for part in self.due[name] if not self.state(part).attempt and self._may_ask(part)]
            for name, table in self.project.tables.items()
            if not table.contract.external
        }
        new = parts
        while new := {parent for part in new for parent in self._read_by(part, unbuilt)} - parts:
            parts = parts | new
        return parts

    def _unblocked(self, parts: set[Part], wanted: set[Part]) -> list[Part]:
        """In build order, without what the gate would skip or refuse."""
        listed, todo = _by_table(parts), []
        planned: PlannedStates = {}
        for name, table in self.project.tables.items():
            alike = listed.get(name, [])
            if not table.dependencies:  # nothing can block it, and planning would read its files
                planned[name] = {part.key: "pending" for part in alike}
                todo += alike
                continue
            if not self.store.exists():  # a plan would say "never built" of all, whatever they lack
                coming = _by_table(todo)
                alike = [part for part in alike if self._is_fed(part, coming)]
            for part, decision in zip(alike, self._plan(alike, planned), strict=True):
                if decision.action != "block" and (part in wanted or decision.action not in ("skip", "touch")):
                    todo.append(part)
        return todo

    def _plan(self, parts: Sequence[Part], planned: PlannedStates) -> list[Decision]:
        """One table at a time, so that a writer never waits long for the store."""
        return plan(map(self._request, parts), self.store, planned)

    def _request(self, part: Part) -> Request:
        return Request(self.project, part.table, part.key, now=self.now)

    def _is_fed(self, part: Part, coming: Mapping[str, list[Part]]) -> bool:
        return {parent.table.name for parent in self._read_by(part, coming)} == set(part.table.dependencies)

    def _may_ask(self, part: Part) -> bool:
        """A source file that has yet to come is not asked for on another table's account."""
        return not isinstance(part.table.contract.source, FileSource) or self.state(part).attempt is not None

    def _may_be_freed(self, part: Part) -> bool:
        """Whether its verdict depends on other partitions, and one was published since."""
        attempt, whole = self.state(part).attempt, self.state(Part(part.table, None)).version
        later = bool(whole and whole.published_at > self._since(part))
        return later and attempt is not None and depends_on_other_partitions(part.table, attempt)

    def _since(self, part: Part) -> str:
        return self.state(part).attempted_at

    def _read_by(self, part: Part, among: Mapping[str, list[Part]]) -> list[Part]:
        sources = [source for group in self._request(part).inputs() for source in group]
        return [found for source in sources for found in _overlapping(source, among.get(source.table.name, []))]


def _overlapping(source: TableInput, parts: list[Part]) -> list[Part]:
    if not source.window:
        return parts
    first = bisect_right(parts, source.window.start, key=lambda part: part.window.end)  # type: ignore[union-attr]
    return parts[first : bisect_left(parts, source.window.end, key=lambda part: part.window.start)]  # type: ignore[union-attr]


def _by_table(parts: Iterable[Part]) -> dict[str, list[Part]]:
    found: dict[str, list[Part]] = {}
    for part in sorted(parts, key=lambda part: part.window.start.timestamp() if part.window else 0):
        found.setdefault(part.table.name, []).append(part)
    return found

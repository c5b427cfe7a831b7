"""Which tables and partitions go into one commit, and what becomes of each if that is called off."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import TableInput
from quality_pipeline.gate.recording import history_of
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.names import grouped
from quality_pipeline.planning.planner import due_keys
from quality_pipeline.project.model import TableSpec
from quality_pipeline.runner.references import Orphans
from quality_pipeline.stores.store import Change

# A table's name and a partition's key.
Place = tuple[str, str | None]
Completion = Callable[[Request], AbstractContextManager[Request]]


@dataclass(frozen=True)
class Scope:
    """What else a run covers, for when a table cannot be committed alone.

    keys:     a table's partitions in the run. [None] for a table without partitions; nothing for one that is left out.
    complete: gives a request for any table its run configuration, context and resources.
    closed:   not even `publish_with` brings in a table that is left out.
    """

    keys: Callable[[TableSpec], Sequence[str | None]] = lambda table: ()
    complete: Completion = nullcontext
    closed: bool = False

    @classmethod
    def of(cls, requests: Iterable[Request], complete: Completion = nullcontext) -> Scope:
        by_table = grouped(requests, lambda request: request.table.name)
        return cls(lambda table: [request.key for request in by_table.get(table.name, ())], complete)


@dataclass
class Group:
    """The members of one commit, which grows from the request that started it.

    `bound` are the members that are committed only if all of them pass. Any other may fail by itself, and keep its
    published rows. `exchanging` are partitions that may take over each other's unique keys, and so must all be
    replaced. `done` has what the run has built already.
    """

    origin: Request
    scope: Scope
    done: Collection[Place]
    members: dict[Place, Request] = field(default_factory=dict)
    bound: set[Place] = field(default_factory=set)
    exchanging: set[Place] = field(default_factory=set)

    def __post_init__(self) -> None:
        origin = self.origin
        self._join(origin)
        for table in origin.project.tables.values() if origin.flags.together else ():
            self.add(table, self.scope.keys(table), bound=True)

    @property
    def requests(self) -> list[Request]:
        """In build order."""
        order = {name: place for place, name in enumerate(self.origin.project.tables)}
        members = sorted(self.members.values(), key=lambda r: (order.get(r.table.name, 0), r.window and r.window.start))
        for index, request in enumerate(members):
            if request.place in self.exchanging:
                later = (r.key for r in members[index + 1 :] if r.table is request.table and r.place in self.exchanging)
                members[index] = replace(request, replaced_later=tuple(filter(None, later)))
        return members

    def add(self, table: TableSpec, keys: Iterable[str | None], *, bound: bool = False) -> bool:
        """Whether the group has grown."""
        before, covered = len(self.members), set(self.scope.keys(table))
        for key in keys:
            flags = self.origin.flags if key in covered else Flags(allow_stale=self.origin.flags.allow_stale)
            self.bound |= {(table.name, key)} if bound else set()
            if (table.name, key) not in self.members:
                run = self.origin
                self._join(Request(run.project, table, key, flags, run_id=run.run_id, now=run.now, preview=run.preview))
        return len(self.members) > before

    def add_from_run(self, table: TableSpec, keys: Iterable[str | None] | None) -> bool:
        """Those of the partitions, or of all, that the run covers and has yet to build."""
        wanted = None if keys is None else set(keys)
        covered = (key for key in self.scope.keys(table) if wanted is None or key in wanted)
        return self.add(table, [key for key in covered if (table.name, key) not in self.done])

    def _join(self, request: Request) -> None:
        """With the tables that it is published with, and what the run would have built before it."""
        table, project = request.table, request.project
        self.members[request.place] = request
        for partner in (project.tables[name] for name in table.publish_with):
            if self.scope.closed and not self.scope.keys(partner):
                continue
            self.bound.add(request.place)
            due = due_keys(project, partner, request.now)
            self.add(partner, TableInput.of(partner, request.window).keys or due, bound=True)
        if request is not self.origin:
            for source in (source for sources in request.inputs() for source in sources):
                self.add_from_run(source.table, source.keys)


def if_refused(group: Group, attempts: Sequence[Attempt], broken: Sequence[Orphans]) -> dict[Place, Attempt] | None:
    """None if the group can be committed. A member that is neither at fault nor bound is left to its own turn."""
    attempts = [_rejected_for(attempt, broken) for attempt in attempts]
    culprits = [
        attempt
        for attempt in attempts
        if any(check.rule == "orphans" for check in attempt.result.checks)
        or (attempt.request.place in group.bound and not attempt.result.ok)
        or (attempt.request.place in group.exchanging and attempt.result.outcome != "published")
    ]
    if not culprits:
        return None
    culprit = min(culprits, key=lambda attempt: attempt.result.outcome == "blocked").result
    reason = f"it is published together with {culprit.label}, which {culprit.failure_phrase}"
    uncommitted = {attempt.request.table.name for attempt in attempts if attempt.result.outcome == "published"}
    uncommitted |= {found.parent.name for found in broken}
    final = {}
    for attempt in (attempt for attempt in attempts if attempt.request.place not in group.exchanging):
        request, result = attempt.request, attempt.result
        # Published rows that fail against another table's candidate have done nothing wrong.
        on_candidates = bool(uncommitted.intersection(request.table.dependencies))
        hypothetical = on_candidates and not attempt.has_candidate
        if result.outcome == "crashed" or (result.outcome == "rejected" and not hypothetical):
            final[request.place] = (
                replace(attempt, result=replace(result, audited="candidate")) if on_candidates else attempt
            )
        elif request.place in group.bound:
            held = result.outcome == "published" or (hypothetical and result.outcome != "blocked")
            blocked = replace(result, outcome="blocked", reason=reason, checks=[] if hypothetical else result.checks)
            final[request.place] = Attempt(request, blocked, has_candidate=attempt.has_candidate) if held else attempt
    return final


def _rejected_for(attempt: Attempt, broken: Sequence[Orphans]) -> Attempt:
    request = attempt.request
    checks = [found.check for found in broken if found.parent.name == request.table.name]
    if not checks or not attempt.replaces_rows:
        return attempt
    result = replace(attempt.result, outcome="rejected", checks=[*attempt.result.checks, *checks])
    history = history_of(request, result, attempt.audit and replace(attempt.audit, checks=result.checks))
    return replace(attempt, result=result, change=Change(history=history), preview=[])

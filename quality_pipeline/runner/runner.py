"""The one path of every build: lock, decide, stage, audit, commit."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate import gate
from quality_pipeline.gate.comments import with_comments
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.growing.gate import GrowingGate
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.marking import add_marks
from quality_pipeline.gate.recording import attempted, history_of
from quality_pipeline.gate.request import Decision, Flags, Request
from quality_pipeline.planning.blocking import PlannedStates, identity, unaudited
from quality_pipeline.planning.decision import decide
from quality_pipeline.planning.fingerprints import depends_on_other_partitions
from quality_pipeline.planning.widening import widened
from quality_pipeline.project.model import TableSpec
from quality_pipeline.results import TableResult
from quality_pipeline.runner.groups import Group, Place, Scope, if_refused
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.references import Orphans, children_of, key_holders, orphans
from quality_pipeline.stores.store import Change, Store
from quality_pipeline.stores.transaction import Transaction


class Runner:
    """One build on one store.

    `results` has what became of each table and partition so far, and `ahead` the attempts that were made before their
    turn, in another table's commit. `scope` is what else the run covers. Several threads may `build` and `report` at
    once if their footprints do not meet (jobs.py), so what they share is only ever changed in place, by table.
    """

    def __init__(self, store: Store, observer: Observer | None = None) -> None:
        self.store, self.observer, self.scope = store, observer or Observer(), Scope()
        self.results: dict[Place, TableResult] = {}
        self.ahead: dict[Place, Attempt] = {}
        # The store knows of a rejected input, but not of one that a rejection further up has blocked.
        self.blocked: PlannedStates = {}
        self._done: set[Place] = set()
        self._verified: set[tuple[str, str]] = set()
        self._reported: set[str] = set()
        self._replaced: set[TableSpec] = set()

    def tables_to_repeat(self, tables: Iterable[TableSpec]) -> set[str]:
        """Those with a partition that may fare otherwise since this run replaced another, and their downstream."""
        replaced, self._replaced, self._done = self._replaced, set(), set()
        again = {
            table.name
            for table in replaced
            if any(depends_on_other_partitions(table, r) for r in self.results.values() if r.table == table.name)
        }
        for table in tables:
            again |= {table.name} if again.intersection(table.dependencies) else set()
        return again

    def build(self, request: Request) -> Attempt:
        """Bring a table up to date, in one commit with whatever must be published together with it."""
        if request.place not in self.ahead:
            self.ahead |= self._build_group(Group(request, self.scope, self._done))
        return self.ahead.pop(request.place)

    def build_together(self, requests: Sequence[Request]) -> list[Attempt]:
        """Commit all of these or, if one fails, only the records of that. Later ones read the earlier ones' rows."""
        members = {request.place: request for request in requests}
        attempts = self._build_group(Group(requests[0], Scope(closed=True), (), members, set(members)))
        return [attempts[request.place] for request in requests]

    def stage(self, request: Request, transaction: Transaction) -> Attempt:
        """Take a table through the gate, and add its rows or its rejection to the transaction."""
        start = time.perf_counter()
        self.observer.started(request.label)
        try:
            transaction.next_table(request.table.contract.timezone)
            reader = Reader(transaction)
            kind = GrowingGate if request.table.contract.write else None
            attempt = _made_by_this_run(request, reader) or gate.attempt(
                request, self._decide(request, reader), reader, kind
            )
            if attempt.change and attempt.change.writes and not request.table.contract.write:
                self._verified.update(map(identity, attempt.change.states))
            if attempt.change:
                transaction.stage(with_comments(attempt.change, request.table, reader))
        except QualityPipelineError as error:  # it was not even tried, so nothing is recorded
            attempt = replace(gate.crashed(request, error), change=Change())
        if attempt.result.outcome in ("blocked", "crashed"):
            self.blocked.setdefault(request.table.name, {})[request.key] = "blocked"
        self.observer.audited(attempt)
        return _timed(attempt, time.perf_counter() - start)

    def report(self, result: TableResult) -> TableResult:
        """Take a result as final."""
        self._reported.add(result.table)
        earlier = self.results.get((result.table, result.partition))
        if earlier and earlier.ok and result.outcome == "unchanged":
            return earlier
        self.results[result.table, result.partition] = result
        if result.outcome == "blocked":
            self.blocked.setdefault(result.table, {})[result.partition] = "blocked"
        else:
            self.blocked.get(result.table, {}).pop(result.partition, None)
        self.observer.finished(result)
        return result

    def report_rest(self) -> None:
        """Report the tables that were brought into a commit, and get no turn of their own."""
        for place in sorted(self.ahead, key=lambda place: place[0]):  # in one order, however many jobs there are
            self.report(self.ahead.pop(place).result)

    def _build_group(self, group: Group) -> dict[Place, Attempt]:
        """If the members cannot be committed without others, all are let go and staged again with those."""
        alone: dict[Place, Attempt] = {}
        try:
            while True:
                requests = group.requests
                # A child's lock keeps its rows from coming to refer to a key while that is being removed.
                children = [child.name for r in requests for child, _ in children_of(r.project, r.table)]
                with Transaction(self.store, [*(r.table.name for r in requests), *children]) as transaction:
                    attempts = self._stage_group(group, transaction)
                    broken = list(orphans(attempts, transaction))
                    refused = if_refused(group, attempts, broken)
                    if not self._widen(group, attempts, broken, transaction):
                        final = self._commit(attempts, transaction) if refused is None else alone | refused
                        self._record_failures(final.values(), transaction, rejections=refused is not None)
                        break
                    alone = alone or refused or {attempt.request.place: attempt for attempt in attempts}
        except QualityPipelineError as error:  # a lock could not be had, or the store failed
            final = {request.place: gate.crashed(request, error) for request in group.requests}
        for place in group.members.keys() - final.keys():
            self.blocked.get(place[0], {}).pop(place[1], None)
        for attempt in (attempt for attempt in final.values() if attempt.exception):
            self.observer.crashed(attempt)
        self._done.update(final)
        return {place: replace(attempt, change=None, rows=None, audit=None) for place, attempt in final.items()}

    def _stage_group(self, group: Group, transaction: Transaction) -> list[Attempt]:
        requests, attempts = group.requests, []
        self._add_marks(requests, transaction)
        self._convert(requests, transaction)
        for request in requests:
            self.blocked.get(request.table.name, {}).pop(request.key, None)
        for request in requests:
            with nullcontext(request) if request.place == group.origin.place else group.scope.complete(request) as own:
                attempts.append(self.stage(replace(own, replaced_later=request.replaced_later), transaction))
        return attempts

    def _widen(self, group: Group, attempts: list[Attempt], broken: list[Orphans], transaction: Transaction) -> bool:
        """Add the children whose new rows may mend a reference, and the changed partitions that hold a wanted key."""
        grown = [group.add_from_run(found.child, found.keys) for found in broken]
        for attempt in (attempt for attempt in attempts if attempt.result.outcome == "rejected"):
            request, reader = attempt.request, Reader(transaction)
            holders = [replace(request, partition=key, flags=Flags()) for key in key_holders(attempt, reader)]
            decisions = [(other, decide(other, reader)) for other in holders if other.place not in group.members]
            if changed := [other for other, found in decisions if found.action == "build" and found.outdated]:
                group.exchanging |= {each.place for each in (request, *changed)}
                grown.append(group.add(request.table, [other.key for other in changed]))
        return any(grown)

    def _add_marks(self, requests: Sequence[Request], transaction: Transaction) -> None:
        """New `sensitive` marks get a commit of their own, so that they hold whatever becomes of the build."""
        transaction.next_table(requests[0].table.contract.timezone)
        reader = Reader(transaction)
        if states := [state for request in requests for state in add_marks(request, reader)]:
            transaction.stage(Change(states=states))
            transaction.commit()

    def _convert(self, requests: Sequence[Request], transaction: Transaction) -> None:
        """A column's new type gets a commit of its own, as all partitions must have it before one is written."""
        for request in {request.table: request for request in requests if request.key}.values():
            transaction.next_table(request.table.contract.timezone)
            if change := widened(request, Reader(transaction)):
                transaction.stage(change)
                transaction.commit()

    def _decide(self, request: Request, reader: Reader) -> Decision:
        decision = decide(request, reader, self.blocked)
        if decision.action in ("build", "restore", "audit", "recheck"):
            if reason := unaudited(request, reader, self._verified, self._reported):
                return Decision("block", reason, decision.state)
        return decision

    def _commit(self, attempts: list[Attempt], transaction: Transaction) -> dict[Place, Attempt]:
        start = time.perf_counter()
        try:
            transaction.commit()
        except QualityPipelineError as error:
            attempts = [gate.crashed(each.request, error, each.result.reason, each.redactor) for each in attempts]
        self._replaced.update(attempt.request.table for attempt in attempts if attempt.replaces_rows)
        seconds = (time.perf_counter() - start) / len(attempts)
        return {attempt.request.place: _timed(attempt, seconds) for attempt in attempts}

    def _record_failures(self, attempts: Iterable[Attempt], transaction: Transaction, *, rejections: bool) -> None:
        """In a commit of their own: crashes, and the `rejections` of a commit that was called off."""
        transaction.rollback()
        with suppress(QualityPipelineError):  # the store itself may be what failed
            for attempt in (attempt for attempt in attempts if not attempt.request.undo):  # which changes nothing
                request, result = attempt.request, attempt.result
                if (result.outcome == "crashed" and not attempt.change) or (
                    result.outcome == "rejected" and rejections
                ):
                    state = Reader(transaction).state(*request.place)
                    history = attempt.change.history if attempt.change else history_of(request, result, None)
                    recorded = attempted(request, state, result, state.version, attempt.redactor)
                    recorded = replace(recorded, rejected_content=(attempt.state or recorded).rejected_content)
                    transaction.stage(Change(states=[recorded], history=history))
            transaction.commit()


def _made_by_this_run(request: Request, reader: Reader) -> Attempt | None:
    """Another step of the same Dagster run, perhaps in another process, may have committed it with its own table."""
    state = reader.state(*request.place)
    if not request.run_id or state.run_id != request.run_id or request.table.contract.external:
        return None
    if not (result := state.result) or not result.ok:
        return None
    redactor = reader.redactor(request.project, request.table)
    return Attempt(
        request, result, state.version, has_candidate=result.outcome == "published", redactor=redactor, state=state
    )


def _timed(attempt: Attempt, seconds: float) -> Attempt:
    return replace(attempt, result=replace(attempt.result, seconds=attempt.result.seconds + seconds))

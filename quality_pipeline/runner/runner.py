"""The one path of every build: lock, decide, stage, audit, commit."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain

from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate import gate
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.planning.decision import decide
from quality_pipeline.planning.fingerprints import depends_on_other_partitions
from quality_pipeline.project.model import TableSpec
from quality_pipeline.results import TableResult
from quality_pipeline.runner.batches import Batcher, BatchLimits
from quality_pipeline.runner.failures import record_failures
from quality_pipeline.runner.groups import Group, Place, Scope, if_refused
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.preparation import prepare
from quality_pipeline.runner.references import Orphans, key_holders, locked_with, orphans
from quality_pipeline.runner.staging import Stager, timed
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.transaction import Transaction


class Runner:
    """One build on one store.

    `results` has what became of each table and partition so far, and `ahead` the attempts that were made before their
    turn, in another's commit. `scope` is what else the run covers. Several threads may `build` and `report` at
    once if their footprints do not meet (jobs.py), so what they share is only ever changed in place, by table.
    """

    def __init__(self, store: Store, observer: Observer | None = None, limits: BatchLimits | None = None) -> None:
        self.store, self.observer, self.scope = store, observer or Observer(), Scope()
        self.results: dict[Place, TableResult] = {}
        self.ahead: dict[Place, Attempt] = {}
        self._stager = Stager(self.observer)
        self._batcher = Batcher(self._stager, limits or BatchLimits())
        self.blocked = self._stager.blocked
        self._done: set[Place] = set()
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

    def build(self, request: Request, following: Iterable[Request] = ()) -> Attempt:
        """Bring a table up to date, in one commit with whatever must be published together with it.

        `following` are the requests that come next, of which the first few may share that commit (batches.py).
        """
        if request.place not in self.ahead:
            following = (other for other in following if other.place not in self.ahead)
            self.ahead |= self._build_group(Group(request, self.scope, self._done), following)
        return self.ahead.pop(request.place)

    def build_together(self, requests: Sequence[Request]) -> list[Attempt]:
        """Commit all of these or, if one fails, only the records of that. Later ones read the earlier ones' rows."""
        members = {request.place: request for request in requests}
        attempts = self._build_group(Group(requests[0], Scope(closed=True), (), members, set(members)))
        return [attempts[request.place] for request in requests]

    def report(self, result: TableResult) -> TableResult:
        """Take a result as final."""
        self._stager.reported.add(result.table)
        earlier = self.results.get((result.table, result.partition))
        if earlier and earlier.ok and result.outcome == "unchanged":
            return earlier
        self.results[result.table, result.partition] = result
        if result.outcome == "blocked":
            self._stager.block((result.table, result.partition))
        else:
            self._stager.unblock((result.table, result.partition))
        self.observer.finished(result)
        return result

    def report_rest(self) -> None:
        """Report the tables that were brought into a commit, and get no turn of their own."""
        for place in sorted(self.ahead, key=lambda place: place[0]):  # in one order, however many jobs there are
            self.report(self.ahead.pop(place).result)

    def _build_group(self, group: Group, following: Iterable[Request] = ()) -> dict[Place, Attempt]:
        """If the members cannot be committed without others, all are let go and staged again with those."""
        alone: dict[Place, Attempt] = {}
        try:
            while True:
                with Transaction(self.store, chain.from_iterable(map(locked_with, group.requests))) as transaction:
                    attempts = self._stage_group(group, transaction)
                    broken = list(orphans(attempts, transaction))
                    refused = if_refused(group, attempts, broken)
                    if self._widen(group, attempts, broken, transaction):
                        alone, following = alone or refused or {each.request.place: each for each in attempts}, ()
                        continue
                    final = alone | refused if refused is not None else self._commit(attempts, following, transaction)
                    if final is not None:
                        record_failures(final.values(), transaction, rejections=refused is not None)
                        break
                    following = ()
        except QualityPipelineError as error:  # a lock could not be had, or the store failed
            final = {request.place: gate.crashed(request, error) for request in group.requests}
        for place in group.members.keys() - final.keys():
            self._stager.unblock(place)
        for attempt in (attempt for attempt in final.values() if attempt.exception):
            self.observer.crashed(attempt)
        self._done.update(final)
        return {place: replace(attempt, change=None, rows=None, audit=None) for place, attempt in final.items()}

    def _stage_group(self, group: Group, transaction: Transaction) -> list[Attempt]:
        requests, attempts = group.requests, []
        prepare(requests, transaction)
        for request in requests:
            self._stager.unblock(request.place)
        for request in requests:
            with nullcontext(request) if request.place == group.origin.place else group.scope.complete(request) as own:
                transaction.next_table(request.table.contract.timezone)
                attempts.append(self._stager.stage(replace(own, replaced_later=request.replaced_later), transaction))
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

    def _commit(
        self, attempts: list[Attempt], following: Iterable[Request], transaction: Transaction
    ) -> dict[Place, Attempt] | None:
        """Commit the attempts, with a batch of the following if there is but one. None if such a batch fails."""
        batch = [] if attempts[1:] else list(self._batcher.fill(attempts[0], following, transaction))
        attempts, start = [*attempts, *batch], time.perf_counter()
        try:
            transaction.commit(independent=bool(batch))
        except QualityPipelineError as error:
            if batch:
                self._batcher.suspects.update(attempt.request.place for attempt in batch)
                return None
            attempts = [gate.crashed(each.request, error, each.result.reason, each.redactor) for each in attempts]
        self._replaced.update(attempt.request.table for attempt in attempts if attempt.replaces_rows)
        seconds = (time.perf_counter() - start) / len(attempts)
        return {attempt.request.place: timed(attempt, seconds) for attempt in attempts}

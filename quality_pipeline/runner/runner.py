"""The one path of every build: lock, decide, stage, audit, commit."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate import gate
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.marking import add_marks
from quality_pipeline.gate.recording import attempted, history_of
from quality_pipeline.gate.request import Decision, Flags, Request
from quality_pipeline.planning.blocking import PlannedStates, identity, unaudited
from quality_pipeline.planning.decision import decide
from quality_pipeline.planning.fingerprints import depends_on_other_partitions
from quality_pipeline.project.model import TableSpec
from quality_pipeline.results import TableResult
from quality_pipeline.runner.observer import Observer
from quality_pipeline.stores.store import Change, Store
from quality_pipeline.stores.transaction import Transaction


class Runner:
    """One build on one store. `results` has what became of each table and partition so far."""

    def __init__(self, store: Store, observer: Observer | None = None) -> None:
        self.store, self.observer = store, observer or Observer()
        self.results: dict[tuple[str, str | None], TableResult] = {}
        # The store knows of a rejected input, but not of one that a rejection further up has blocked.
        self.blocked: PlannedStates = {}
        self._verified: set[tuple[str, str]] = set()
        self._reported: set[str] = set()
        self._replaced: set[TableSpec] = set()

    def run(self, requests: Iterable[Request]) -> list[TableResult]:
        """Build them in their order, each in a commit of its own."""
        todo = requests = list(requests)
        while todo:
            for request in todo:
                self.report(self.build(request).result)
            again = self.tables_to_repeat(request.table for request in requests)
            todo = [replace(r, flags=Flags(allow_stale=r.flags.allow_stale)) for r in requests if r.table.name in again]
        return [self.results[request.table.name, request.key] for request in requests]

    def tables_to_repeat(self, tables: Iterable[TableSpec]) -> set[str]:
        """Those with a partition that may fare otherwise since this run replaced another, and their downstream."""
        replaced, self._replaced = self._replaced, set()
        again = {
            table.name
            for table in replaced
            if any(depends_on_other_partitions(table, r) for r in self.results.values() if r.table == table.name)
        }
        for table in tables:
            again |= {table.name} if again.intersection(table.dependencies) else set()
        return again

    def build(self, request: Request) -> Attempt:
        return self.build_together([request])[0]

    def build_together(self, requests: Sequence[Request]) -> list[Attempt]:
        """Commit all of these or, if one fails, only the records of that. Later ones read the earlier ones' rows."""
        try:
            with Transaction(self.store, [request.table.name for request in requests]) as transaction:
                self._add_marks(requests, transaction)
                attempts = self._commit([self.stage(request, transaction) for request in requests], transaction)
        except QualityPipelineError as error:  # a lock could not be had
            attempts = [gate.crashed(request, error) for request in requests]
        for attempt in (attempt for attempt in attempts if attempt.exception):
            self.observer.crashed(attempt)
        return attempts

    def stage(self, request: Request, transaction: Transaction) -> Attempt:
        """Take a table through the gate, and add its rows or its rejection to the transaction."""
        start = time.perf_counter()
        self.observer.started(request.label)
        try:
            transaction.next_table(request.table.contract.timezone)
            reader = Reader(transaction)
            decision = self._decide(request, reader)
            attempt, before = gate.attempt(request, decision, reader), decision.state.version
            if attempt.change and attempt.change.writes:
                self._verified.update(map(identity, attempt.change.states))
                if before and attempt.version and before.content != attempt.version.content:
                    self._replaced.add(request.table)
            if attempt.change:
                transaction.stage(attempt.change)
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

    def _add_marks(self, requests: Sequence[Request], transaction: Transaction) -> None:
        """New `sensitive` marks get a commit of their own, so that they hold whatever becomes of the build."""
        transaction.next_table(requests[0].table.contract.timezone)
        reader = Reader(transaction)
        if states := [state for request in requests for state in add_marks(request, reader)]:
            transaction.stage(Change(states=states))
            transaction.commit()

    def _decide(self, request: Request, reader: Reader) -> Decision:
        decision = decide(request, reader, self.blocked)
        if decision.action in ("build", "audit", "recheck"):
            if reason := unaudited(request, reader, self._verified, self._reported):
                return Decision("block", reason, decision.state)
        return decision

    def _commit(self, attempts: list[Attempt], transaction: Transaction) -> list[Attempt]:
        start = time.perf_counter()
        if failed := next((attempt.result for attempt in attempts if not attempt.result.ok), None):
            attempts = [_held_back(attempt, failed) for attempt in attempts]
        else:
            try:
                transaction.commit()
            except QualityPipelineError as error:
                attempts = [gate.crashed(each.request, error, each.result.reason, each.redactor) for each in attempts]
        with suppress(QualityPipelineError):  # the store itself may be what failed
            self._record_failures(attempts, transaction)
        seconds = (time.perf_counter() - start) / len(attempts)
        return [_timed(replace(attempt, change=None, rows=None, audit=None), seconds) for attempt in attempts]

    def _record_failures(self, attempts: list[Attempt], transaction: Transaction) -> None:
        failures = [attempt for attempt in attempts if attempt.result.outcome in ("rejected", "crashed")]
        transaction.rollback()
        for attempt in failures:
            request, result = attempt.request, attempt.result
            state = Reader(transaction).state(result.table, result.partition)
            crash = Change(
                states=[attempted(request, state, result, state.version, attempt.redactor)],
                history=history_of(request, result, None),
            )
            transaction.stage(attempt.change or crash)
        transaction.commit()


def _held_back(attempt: Attempt, failed: TableResult) -> Attempt:
    """What becomes of an accepted candidate when another table of its commit has failed."""
    if attempt.result.outcome != "published":
        return attempt
    reason = f"it is published together with {failed.label}, which {failed.failure_phrase}"
    return Attempt(attempt.request, replace(attempt.result, outcome="blocked", reason=reason))


def _timed(attempt: Attempt, seconds: float) -> Attempt:
    return replace(attempt, result=replace(attempt.result, seconds=attempt.result.seconds + seconds))

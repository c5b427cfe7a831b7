"""Taking one table or partition through the gate and into a transaction, given what the run has done so far."""

from __future__ import annotations

import time
from dataclasses import replace

from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate import gate
from quality_pipeline.gate.comments import with_comments
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.growing.gate import GrowingGate
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.planning.blocking import PlannedStates, identity, unaudited
from quality_pipeline.planning.decision import decide
from quality_pipeline.runner.observer import Observer
from quality_pipeline.stores.store import Change
from quality_pipeline.stores.transaction import Transaction


class Stager:
    """Stages the requests of one run.

    blocked:  what the store cannot tell. It knows of a rejected input, but not of one that a rejection has blocked.
    reported: the tables that have a result.
    """

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self.blocked: PlannedStates = {}
        self.reported: set[str] = set()
        self._verified: set[tuple[str, str]] = set()

    def stage(self, request: Request, transaction: Transaction) -> Attempt:
        """Add the table's rows or its rejection to the transaction, if the attempt has a `change`."""
        start = time.perf_counter()
        self._observer.started(request.label)
        try:
            transaction.use_timezone(request.table.contract.timezone)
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
            self.block(request.place)
        self._observer.audited(attempt)
        return timed(attempt, time.perf_counter() - start)

    def block(self, place: tuple[str, str | None]) -> None:
        self.blocked.setdefault(place[0], {})[place[1]] = "blocked"

    def unblock(self, place: tuple[str, str | None]) -> None:
        self.blocked.get(place[0], {}).pop(place[1], None)

    def _decide(self, request: Request, reader: Reader) -> Decision:
        decision = decide(request, reader, self.blocked)
        if decision.action in ("build", "restore", "audit", "recheck"):
            if reason := unaudited(request, reader, self._verified, self.reported):
                return Decision("block", reason, decision.state)
        return decision


def timed(attempt: Attempt, seconds: float) -> Attempt:
    """The attempt, having taken so much longer."""
    return replace(attempt, result=replace(attempt.result, seconds=attempt.result.seconds + seconds))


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

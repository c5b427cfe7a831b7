"""Recording the attempts that no commit has recorded."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.recording import attempted, history_of
from quality_pipeline.stores.store import Change
from quality_pipeline.stores.transaction import Transaction


def record_failures(attempts: Iterable[Attempt], transaction: Transaction, *, rejections: bool) -> None:
    """In a commit of their own: crashes, and the `rejections` of a commit that was called off."""
    transaction.rollback()
    with suppress(QualityPipelineError):  # the store itself may be what failed
        for attempt in (attempt for attempt in attempts if not attempt.request.undo):  # which changes nothing
            request, result = attempt.request, attempt.result
            if (result.outcome == "crashed" and not attempt.change) or (result.outcome == "rejected" and rejections):
                state = Reader(transaction).state(*request.place)
                history = attempt.change.history if attempt.change else history_of(request, result, None)
                recorded = attempted(request, state, result, state.version, attempt.redactor)
                recorded = replace(recorded, rejected_content=(attempt.state or recorded).rejected_content)
                transaction.stage(Change(states=[recorded], history=history))
        transaction.commit()

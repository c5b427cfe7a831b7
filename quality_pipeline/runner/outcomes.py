"""What becomes of each member of a group whose commit is called off."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.recording import history_of
from quality_pipeline.runner.groups import Group, Place
from quality_pipeline.runner.references import Orphans
from quality_pipeline.stores.store import Change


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

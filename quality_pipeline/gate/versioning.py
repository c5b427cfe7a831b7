"""Making an accepted candidate its table's next version, and recording a rollback with it."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.names import folded
from quality_pipeline.stores.records import FORMAT, HistoryRow, Publish, Rollback, State, Version
from quality_pipeline.stores.store import Change
from quality_pipeline.stores.version_log import numbered


def versioned(change: Change, request: Request, decision: Decision, reader: Reader) -> Change:
    """The change that publishes a table or partition, now also numbering it and keeping what it replaces."""
    name, before = request.table.name, decision.state
    after = next(state for state in change.states if state.partition == request.key)
    intact = before.holds_rows and not decision.altered and reader.exists(name, request.key)
    publish, keep = _publish(request, decision, after), request.table.contract.keep_versions
    change = numbered(change, before, reader.state(name), publish, keep, intact=intact)
    states = [_settled(request, before, s) if s.partition == request.key else s for s in change.states]
    history = list(change.history)
    if rollback := next((state.rollback for state in states if state.partition == request.key), None):
        history.append(
            override_row(after, request, "rollback", f"to version {rollback.to}", rollback.reason, rollback.user)
        )
    return replace(change, states=states, history=history)


def override_row(state: State, request: Request, kind: str, name: str, reason: str, user: str) -> HistoryRow:
    """The history's row for a rollback or a waiver."""
    outcome = state.attempt.outcome if state.attempt else ""
    table, note = folded(state.table), f"by {user}: {reason}"
    return HistoryRow(FORMAT, table, state.partition, request.now, outcome, kind, name, note, None, None)


def _publish(request: Request, decision: Decision, after: State) -> Publish:
    publish, undo = Publish(at=request.now.isoformat(), cause=decision.reason), request.undo
    if undo:
        own = undo.to.get(request.table.name)
        cause = f"rollback to version {own}" if own else f"rollback of {', '.join(undo.to)}"
        return replace(publish, cause=cause, reason=undo.reason, user=undo.user)
    if waivers := [waiver for waiver in after.waivers if after.version and waiver.content == after.version.content]:
        cause = f"waiver of {', '.join(waiver.check for waiver in waivers)}"
        reason = "; ".join(dict.fromkeys(waiver.reason for waiver in waivers))
        return replace(publish, cause=cause, reason=reason, user=", ".join(dict.fromkeys(w.user for w in waivers)))
    return publish


def _settled(request: Request, before: State, after: State) -> State:
    """Any other publish ends a rollback, and a waiver lasts for as long as its rows are kept."""
    old, new, undo = before.version or Version(), after.version or Version(), request.undo
    kept = {new.content, *(earlier.version.content for earlier in after.log.earlier)}
    waivers = after.waivers if new.content == old.content else [w for w in after.waivers if w.content in kept]
    if not undo or request.table.name not in undo.to:
        return replace(after, waivers=waivers, rollback=None)
    contents = {*(before.rollback.contents if before.rollback else ()), old.content} - {new.content}
    rollback = Rollback(
        to=undo.to[request.table.name],
        contents=sorted(contents),
        reason=undo.reason,
        user=undo.user,
        at=request.now.isoformat(),
    )
    return replace(after, waivers=waivers, rollback=rollback)

"""The decision for a table that grows. Its published rows are the only copy, so a build only ever brings a batch."""

from __future__ import annotations

from quality_pipeline.errors import ProjectError, StoreError
from quality_pipeline.gate import integrity
from quality_pipeline.gate.growing.published import START_AGAIN
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Request
from quality_pipeline.stores.records import State, Version


def reason_for_batch(
    request: Request, state: State, exists: bool, made_from: list[str], volatile: str | None
) -> str | None:
    """Why there may be a new batch. `made_from` are the changed parts of the fingerprint that decide the rows."""
    if request.replay:
        return "replay of its quarantine"
    if not exists:
        return "it is not in the store" if state.holds_rows else "never built"
    if request.flags.full_refresh or request.flags.force:
        return "full refresh" if request.flags.full_refresh else "forced"
    if state.failed and state.attempt:
        return f"its last attempt {state.attempt.failure_phrase}"
    return f"{made_from[0]} changed" if made_from else volatile


def is_altered(request: Request, reader: Reader, state: State, *, has_batch: bool) -> bool:
    """A large table is not read before a batch. Its checksum goes on from the recorded one, so a change still shows."""
    if state.version and not state.version.content and not request.flags.full_refresh:
        if integrity.altered(reader, request.table, [state], thorough=True):
            raise StoreError(
                f"The last publish of {state.table} was cut short after its rows had changed, so its batch would be "
                f"loaded twice. {START_AGAIN}."
            )
    large = (state.version or Version()).rows > integrity.CHECKSUM_ROWS
    if request.flags.full_refresh or not large or request.flags.force or not has_batch:
        return bool(integrity.altered(reader, request.table, [state], thorough=request.flags.force))
    stored = reader.transaction.read(state.table)
    return not stored or not all(map(stored.find, (state.version or Version()).columns))


def refuse_to_replace(request: Request, state: State) -> None:
    """A table that has grown is replaced only on request, as its source need not have its rows any more."""
    if state.version and state.version.progress and not request.flags.full_refresh:
        raise StoreError(
            f"{state.table} has grown by `{state.version.progress.layout[0]}`, and its contract now replaces it. "
            f"Restore `write`; {START_AGAIN}."
        )


def refuse_to_leave_behind(request: Request, reader: Reader, state: State) -> None:
    """In a rollback of its input: a table that has since grown cannot be built again without those rows."""
    assert request.undo
    for name in (name for name in request.table.inputs if name in request.undo.to or _is_restaged(reader, name)):
        stored = reader.session.states(name).values()
        number = request.undo.to.get(name)
        since = [e.replaced_at for s in stored for e in s.log.earlier if number and e.replaced_by > number]
        since = since or [s.publish.at for s in stored if s.publish]
        if state.publish and since and state.publish.at >= min(since):
            raise ProjectError(
                f"{state.table} has grown from the rows of {name} that would be rolled back. Roll it back too: "
                f"--with {state.table}."
            )


def _is_restaged(reader: Reader, name: str) -> bool:
    return (
        reader.state(name).last_number
        != (reader.session.states(name, [None]).get(None) or State(table=name)).last_number
    )

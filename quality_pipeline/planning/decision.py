"""Whether a table must be built, only audited again, or left alone, and why."""

from __future__ import annotations

from datetime import datetime

from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.table_rules import Fresh
from quality_pipeline.errors import ProjectError, StoreError
from quality_pipeline.gate import comments, integrity
from quality_pipeline.gate.auditing import sees_whole_table
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import CHECKS, OTHER_PARTITIONS, PARENTS, ROW_RULES, Action, Decision, Request, Undo
from quality_pipeline.planning import fingerprints, growing
from quality_pipeline.planning.blocking import InputStatus, PlannedStates, obstacle
from quality_pipeline.planning.retention import reason_to_keep
from quality_pipeline.project.model import Check
from quality_pipeline.project.source_files import Stamps, database_files, source_files, source_store, stamp
from quality_pipeline.stores.records import FORMAT, State, Version

_VERDICT_PARTS = (ROW_RULES, OTHER_PARTITIONS, PARENTS, CHECKS)


def decide(request: Request, reader: Reader, planned: PlannedStates | None = None) -> Decision:
    """`planned` has what the run will have built, or found blocked, before it comes to this request."""
    table, state = request.table, reader.state(request.table.name, request.window.key if request.window else None)
    owner = None if table.contract.external else reader.other_owner(table)
    if owner and not request.flags.adopt:
        raise StoreError(
            f"{table.name} in {reader.transaction.store.url} belongs to {owner}. Rename one of the two tables, use "
            "another --schema, or pass --adopt (in Dagster, the run tag quality_pipeline/adopt=true) to move it here."
        )
    if request.undo and table.name in request.undo.to:
        return _for_rollback(request, request.undo, reader, state)
    sources = (source for group in request.inputs() for source in group)
    waiting = [(source, InputStatus.of(source, planned or {}, reader, request.now)) for source in sources]
    for source, status in waiting:
        if reason := obstacle(source, status, reader, request):
            return Decision("block", reason, state)
    if pending := next((source for source, status in waiting if status.pending), None):
        return Decision("build", f"{pending.table.name} may change" if state.version else "never built", state)
    if table.contract.external:
        return Decision("audit", "others write it", state, outdated=not state.attempt or state.failed)
    if table.contract.write:
        return _for_growing(request, reader, state)
    if state.version and state.version.progress and reader.exists(table.name):
        growing.refuse_to_replace(request, state)
    return _by_fingerprint(request, reader, state)


def _for_rollback(request: Request, undo: Undo, reader: Reader, state: State) -> Decision:
    """The earlier rows get the fingerprint of those that they replace, so that a build sees nothing to do."""
    table, version, number = request.table, state.version or Version(), undo.to[request.table.name]
    stored = reader.session.states(table.name, [None]).get(None)
    if not stored or stored.last_number != undo.latest[table.name]:
        raise StoreError(f"{table.name} has just been published again. Look at its versions, then roll it back.")
    reason, earlier = f"rolled back to version {number}: {undo.reason}", None
    for each in state.log.earlier:
        earlier = each if each.publish.number <= number < each.replaced_by and not each.version.absent else earlier
    action: Action = "restore" if earlier else "close"
    return Decision(action, reason, state, version.fingerprint, version.files, earlier=earlier)


def _for_growing(request: Request, reader: Reader, state: State) -> Decision:
    version, exists = state.version or Version(), state.holds_rows and reader.exists(state.table)
    stamps, volatile_reason = (
        (version.files, None) if request.replay or request.undo else _source(request, reader, version)
    )
    fingerprint, changed = fingerprints.compare(request, reader, stamps, state)
    made_from = [part for part in changed if part not in _VERDICT_PARTS]
    batch = growing.reason_for_batch(request, state, exists, made_from, volatile_reason)
    if request.undo:
        growing.refuse_to_leave_behind(request, reader, state)
    if request.replay or request.undo:  # its source is not read, so that is still to be done
        fingerprint |= _as_built(version, changed)
    altered = exists and growing.is_altered(request, reader, state, has_batch=bool(batch))
    action: Action
    if batch:
        action, reason = "audit" if request.undo else "build", batch
    else:
        action, reason = _for_verdicts(request, state, changed)
    if altered and not request.flags.full_refresh:
        action, reason = action if batch else "audit", "its published rows were changed by someone else"
    elif state.rollback and not batch:
        reason = str(state.rollback)
    return Decision(
        "touch" if action == "skip" and not _is_recorded(request, reader, version, stamps) else action,
        reason,
        state,
        fingerprint,
        stamps,
        altered=altered,
        outdated=bool(changed or altered or state.failed or not exists),
    )


def _by_fingerprint(request: Request, reader: Reader, state: State) -> Decision:
    table, version = request.table, state.version or Version()
    stamps, volatile_reason = _source(request, reader, version)
    exists = state.holds_rows and reader.exists(table.name, state.partition)
    may_be_empty, no_source = _closed(request, reader, stamps)
    if no_source and (not exists or (request.undo and table.body)):  # what a rollback removes, it removes downstream
        closed = version.absent and not state.failed
        return Decision("skip" if closed else "close", "closed: it has no source", state, outdated=not closed)

    fingerprint, changed = fingerprints.compare(request, reader, stamps, state)
    if request.undo and "configuration" in changed and "code" not in changed and exists:
        raise ProjectError(f"{state.label} was built with another run configuration. Give the rollback that one.")
    if state.rollback and version.absent and not (request.flags.force or state.failed or volatile_reason):
        if set(changed) <= set(_VERDICT_PARTS):
            return Decision("skip", str(state.rollback), state, fingerprint, stamps, outdated=False)
    kept = reason_to_keep(request, version, stamps, volatile_reason, no_source=no_source) if exists else None
    built_anyway = exists and not kept and (request.flags.force or state.failed)
    altered = None if built_anyway else exists and bool(integrity.altered(reader, table, [state]))
    if kept:
        # What made the rows is remembered as it was, so that they are built when their source is back.
        fingerprint |= _as_built(version, changed)
        changed = [
            ROW_RULES if part == "contract" else part for part in changed if part in (*_VERDICT_PARTS, "contract")
        ]
        fingerprint |= {"source": ""} if version.quarantined and set(changed) - {CHECKS} else {}
        action, reason = _for_kept(request, state, kept, changed, altered=bool(altered))
        stamps = version.files
    else:
        settled = request.has_ended(version) and not request.flags.refetch
        action, reason = _for_rebuildable(
            request, state, exists, bool(altered), None if settled else volatile_reason, changed
        )
    reason = str(state.rollback) if state.rollback and action != "build" else reason
    return Decision(
        "touch" if action == "skip" and not _is_recorded(request, reader, version, stamps) else action,
        reason,
        state,
        fingerprint,
        stamps,
        closed=may_be_empty,
        kept=bool(kept),
        altered=altered,
        outdated=bool(changed or altered or state.failed or not exists or not version.fingerprint),
    )


def _is_recorded(request: Request, reader: Reader, version: Version, stamps: Stamps) -> bool:
    """Whether the records of rows that are up to date are so too."""
    same = (version.fingerprint_format, version.pipeline, version.files) == (FORMAT, request.table.pipeline, stamps)
    return same and comments.are_current(request.table, reader)


def _as_built(version: Version, changed: list[str]) -> dict[str, str]:
    """The recorded value of each changed part that decides the rows, for when those are not made again."""
    return {part: version.fingerprint.get(part, "") for part in changed if part not in _VERDICT_PARTS}


def _for_rebuildable(
    request: Request, state: State, exists: bool, altered: bool, volatile_reason: str | None, changed: list[str]
) -> tuple[Action, str]:
    version = state.version
    if request.flags.force or (version and version.progress):
        return "build", "forced"
    if state.failed and state.attempt:
        return "build", f"its last attempt {state.attempt.failure_phrase}"
    if not version or not exists:
        return "build", "it is not in the store" if state.holds_rows else "never built"
    if not version.fingerprint:
        return "build", "its last publish was cut short"
    if altered:
        return "build", "its published rows were changed or damaged"
    if rebuilt := [part for part in changed if part not in _VERDICT_PARTS]:
        return "build", f"{rebuilt[0]} changed"
    if volatile_reason:
        return "build", volatile_reason
    action, reason = _for_verdicts(request, state, changed)
    # Row rules also judge the rows that were quarantined.
    return "build" if action == "audit" and version.quarantined else action, reason


def _for_kept(request: Request, state: State, kept: str, changed: list[str], *, altered: bool) -> tuple[Action, str]:
    """Rows that cannot be made again are still judged."""
    if altered:
        return "audit", f"its published rows were changed by someone else; {kept}"
    if state.failed or request.flags.force:
        return "audit", kept
    action, reason = _for_verdicts(request, state, changed)
    return action, kept if action == "skip" else f"{reason}; {kept}"


def _for_verdicts(request: Request, state: State, changed: list[str]) -> tuple[Action, str]:
    rules, judged = request.table.rules, {check.name for check in state.attempt.checks} if state.attempt else set()
    if OTHER_PARTITIONS in changed:
        return "audit", "other partitions changed"
    if ROW_RULES in changed or any(rule.name not in judged and not sees_whole_table(rule) for rule in rules):
        return "audit", "checks changed"
    timely = [rule for rule in rules if _may_differ(rule, request, state)]
    if of_rows := [rule for rule in timely if not sees_whole_table(rule)]:
        return "audit", f"{of_rows[0].name} is not deterministic"
    if changed:
        return "recheck", "checks changed"
    return ("recheck", f"{timely[0].name} must run again") if timely else ("skip", "nothing changed")


def _may_differ(rule: Rule, request: Request, state: State) -> bool:
    """Whether the rule may give another verdict on the same rows."""
    if isinstance(rule, Check):
        return bool(rule.body.volatile_reason)
    window = request.window
    if isinstance(rule, Fresh) and window and datetime.fromisoformat(state.attempted_at) >= window.end:
        return bool(rule.where and rule.where.is_volatile)
    return rule.is_volatile


def _closed(request: Request, reader: Reader, stamps: Stamps) -> tuple[bool, bool]:
    """Whether a partition may be empty, as some of what feeds it has no source; and whether all of that has none."""
    table, partitions = request.table, request.table.contract.partitions
    if partitions and isinstance(table.contract.source, FileSource):
        return (partitions.absent_is_empty and not stamps,) * 2
    own = (TableInput.of(request.project.tables[name], request.window) for name in table.inputs)
    closed = [all(s.version and s.version.absent for s in reader.parts(source)) for source in own if source.window]
    reads_more = any(span is None or span for span in table.reads.values())
    return any(closed), bool(closed) and all(closed) and not reads_more


def _source(request: Request, reader: Reader, version: Version) -> tuple[Stamps, str | None]:
    """The stamps of the table's source files, and why its rows may have changed all the same."""
    table, source = request.table, request.table.contract.source
    if not source:
        return {}, table.body.volatile_reason if table.body else None
    if isinstance(source, FileSource):
        return stamp(source_files(table, request.window), version.files), None
    database = source_store(table)
    files = [] if database.url == reader.transaction.store.url else database_files(database, source.table)
    return stamp(files, version.files), None if files else "its source cannot tell whether it changed"

"""Whether a table must be built, only audited again, or left alone, and why."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.table_rules import Fresh
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.judging import sees_whole_table
from quality_pipeline.gate.request import CHECKS, ROW_RULES, Action, Decision, Request
from quality_pipeline.gate.source_files import Stamps, database_files, source_files, source_store, stamp
from quality_pipeline.planning import fingerprints, format_1
from quality_pipeline.project.model import Check
from quality_pipeline.stores.records import State, Version
from quality_pipeline.stores.store import Store

# What a run has settled so far that the store cannot tell, by table and partition.
PlannedStates = dict[str, dict[str | None, Literal["pending", "blocked"]]]
MISSING = "it is not in the store"


def decide(request: Request, reader: Reader, planned: PlannedStates | None = None) -> Decision:
    table, window = request.table, request.window
    state = reader.state(table.name, window.key if window else None)
    inputs, parents, check_inputs = request.inputs()
    sources = [*inputs, *parents, *check_inputs]
    waiting = [(source, _outlook(source, planned or {})) for source in sources]
    for source, ahead in waiting:
        if obstacle := _obstacle(source, ahead, reader, request):
            return Decision("block", obstacle, state)
    if pending := next((source for source, ahead in waiting if "pending" in ahead.values()), None):
        return Decision("build", f"{pending.table.name} may change" if state.version else "never built", state)
    if table.contract.external:
        return Decision("audit", "others write it", state)

    version = state.version or Version()
    stamps, volatile_reason = _source(request, reader.transaction.store, version)
    closed = [all(s.version and s.version.absent for s in reader.parts(i)) for i in inputs if i.window]
    no_file = isinstance(table.contract.source, FileSource) and not stamps
    may_close = table.contract.partitions and table.contract.partitions.absent_is_empty
    exists = state.holds_rows and reader.exists(table.name, state.partition)
    if (no_file and may_close) or (closed and all(closed)):
        if exists:
            return Decision("block" if state.failed else "skip", "it has no source now; its published rows stay", state)
        return Decision("skip" if version.absent and not state.failed else "close", "closed: it has no source", state)

    fingerprint = fingerprints.of(request, reader, stamps, inputs, parents, check_inputs)
    comparable = fingerprint
    if version.fingerprint_format == 1:
        comparable = format_1.fingerprint(request, reader, stamps, inputs, parents, check_inputs)
    changed = [part for part in comparable if comparable[part] != version.fingerprint.get(part)]
    action, reason = _compare(request, state, exists, volatile_reason, changed)
    if action == "skip" and (stamps != version.files or comparable is not fingerprint):
        action = "touch"
    return Decision(action, reason, state, fingerprint, stamps, any(closed) or bool(may_close and not stamps))


def _compare(
    request: Request, state: State, exists: bool, volatile_reason: str | None, changed: list[str]
) -> tuple[Action, str]:
    version = state.version
    if request.flags.force:
        return "build", "forced"
    if state.failed and state.attempt:
        return "build", f"its last attempt {state.attempt.failure_phrase}"
    if not version or not exists:
        return "build", MISSING if state.holds_rows else "never built"
    if not version.fingerprint:
        return "build", "its last publish was cut short"
    if rebuilt := [part for part in changed if part not in (ROW_RULES, CHECKS)]:
        return "build", f"{rebuilt[0]} changed"
    if volatile_reason:
        return "build", volatile_reason
    if ROW_RULES in changed:  # these also judge the rows that were quarantined
        return ("build" if version.quarantined else "audit"), "checks changed"
    if changed:
        return "recheck", "checks changed"
    timely = [rule for rule in request.table.rules if _may_differ(rule, request, state)]
    if any(not sees_whole_table(rule) for rule in timely):
        return ("build" if version.quarantined else "audit"), f"{timely[0].name} depends on the clock"
    return ("recheck", f"{timely[0].name} must run again") if timely else ("skip", "nothing changed")


def _may_differ(rule: Rule, request: Request, state: State) -> bool:
    """Whether the rule may give another verdict on the same rows."""
    if isinstance(rule, Check):
        return bool(rule.body.volatile_reason)
    window = request.window
    if isinstance(rule, Fresh) and window and datetime.fromisoformat(state.attempted_at) >= window.end:
        return bool(rule.where and rule.where.reads_clock)
    return rule.reads_clock


def _source(request: Request, store: Store, version: Version) -> tuple[Stamps, str | None]:
    """The stamps of the table's source files, and why its rows may have changed all the same."""
    table, source = request.table, request.table.contract.source
    if not source:
        return {}, table.body.volatile_reason if table.body else None
    if isinstance(source, FileSource):
        return stamp(source_files(table, request.window), version.files), None
    database = source_store(table)
    files = [] if database.url == store.url else database_files(database, source.table)
    return stamp(files, version.files), None if files else "its source cannot tell whether it changed"


def _outlook(source: TableInput, planned: PlannedStates) -> Mapping[str | None, str]:
    ahead, keys = planned.get(source.table.name, {}), source.keys
    return ahead if keys is None else {key: ahead[key] for key in keys if key in ahead}


def _obstacle(source: TableInput, ahead: Mapping[str | None, str], reader: Reader, request: Request) -> str | None:
    """Why `source` cannot be read."""
    table = source.table

    def label(key: str | None) -> str:
        return f"{table.name}[{key}]" if key else table.name

    parts = [state for state in reader.parts(source) if ahead.get(state.partition) != "pending"]
    if not request.flags.allow_stale:
        for state in parts:
            if state.failed and state.attempt:
                return f"{label(state.partition)} {state.attempt.failure_phrase}"
        if blocked := [key for key, planned in ahead.items() if planned == "blocked"]:
            return f"{label(blocked[0])} is blocked"
    if table.contract.external:
        return None
    future = {window.key for window in source.windows or () if window.start > request.now}
    for state in parts:
        expected = source.window is not None and not source.cumulative and state.partition not in future
        gone = state.holds_rows and not reader.exists(table.name, state.partition)
        if gone or (not state.version and (expected or not table.contract.partitions)):
            return f"{label(state.partition)} has not been built"
    if source.windows is None and "pending" not in ahead.values() and not any(state.version for state in parts):
        return f"{table.name} has not been built"
    return None

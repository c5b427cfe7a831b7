"""Why a table cannot be built on its inputs: they failed, are missing, or are not the rows that were audited."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from quality_pipeline.gate import integrity
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Request
from quality_pipeline.stores.records import State, Version

# What a run has settled so far that the store cannot tell, by table and partition.
PlannedStates = dict[str, dict[str | None, Literal["pending", "blocked"]]]


@dataclass
class InputStatus:
    """What the records and the run so far say of an input. Each label is that of the first such partition.

    failed:    why its last attempt stands in the way.
    blocked:   the label of one that the run has found blocked.
    absent:    the label of one that is needed and not in the store.
    pending:   the run has yet to build some of it.
    published: some of the rest has a version.
    """

    failed: str | None = None
    blocked: str | None = None
    absent: str | None = None
    pending: bool = False
    published: bool = False

    @classmethod
    def of(cls, source: TableInput, planned: PlannedStates, reader: Reader, now: datetime) -> InputStatus:
        status, rest = reader.resume(source, cls)
        table, ahead, keys = source.table, planned.get(source.table.name, {}), rest.keys
        ahead = ahead if keys is None else {key: ahead[key] for key in keys if key in ahead}
        status.pending |= "pending" in ahead.values()
        for key in (key for key, plan in ahead.items() if plan == "blocked"):
            status.blocked = status.blocked or State(table=table.name, partition=key).label
        future = {window.key for window in rest.windows or () if window.start > now}
        for state in (state for state in reader.parts(rest) if ahead.get(state.partition) != "pending"):
            status.published |= bool(state.version)
            if state.failed and state.attempt:
                status.failed = status.failed or f"{state.label} {state.attempt.failure_phrase}"
            if not status.absent and not table.contract.external:
                expected = source.window is not None and not source.cumulative and state.partition not in future
                gone = state.holds_rows and not reader.exists(table.name, state.partition)
                if gone or (not state.version and (expected or not table.contract.partitions)):
                    status.absent = state.label
        return status


def obstacle(source: TableInput, status: InputStatus, reader: Reader, request: Request) -> str | None:
    """Why `source` cannot be read, as far as the records tell."""
    table = source.table
    if not request.flags.allow_stale and (status.failed or status.blocked):
        return status.failed or f"{status.blocked} is blocked"
    if table.contract.external:
        return None
    if (owner := reader.other_owner(table)) and not status.pending:
        return f"{table.name} belongs to {owner}"
    if status.absent or not (source.window or status.pending or status.published):
        return f"{status.absent or table.name} has not been built"
    return None


def unaudited(request: Request, reader: Reader, verified: set[tuple[str, str]], audited: Collection[str]) -> str | None:
    """Why the rows that the request would read are not known to have passed their gate.

    `verified` has the label and content of what this run has published or compared already, and gains the rest.
    `audited` are the external tables that it has audited.
    """
    inputs, *others = request.inputs()
    for source in (source for source in inputs if source.table.contract.external):
        table, parts = source.table, reader.parts(source)
        if failing := integrity.failing_checks(request, source, reader):
            return f"{table.name} now fails {', '.join(failing)}"
        in_run = table.name in audited or any(request.run_id and s.run_id == request.run_id for s in parts)
        if not in_run and any(function.provided or function.configs for function in table.functions):
            return f"{table.name} must be audited first. Select it too"
    for source in (source for group in (inputs, *others) for source in group if not source.table.contract.external):
        states = [s for s in reader.parts(source) if identity(s) not in verified and not _published_by(request, s)]
        for state in integrity.altered(reader, source.table, states, thorough=True):
            # Unless another run has published it just now.
            if (
                reader.session.states(state.table, [state.partition]).get(state.partition, state).version
                == state.version
            ):
                return f"the rows of {state.label} are not those that were audited. Build it first"
        verified.update(map(identity, states))
    return None


def identity(state: State) -> tuple[str, str]:
    return state.label, (state.version or Version()).content


def _published_by(request: Request, state: State) -> bool:
    if state.version and state.version.progress:  # only its batch was read
        return False
    return bool(request.run_id == (state.run_id or "") and state.attempt and state.attempt.outcome == "published")

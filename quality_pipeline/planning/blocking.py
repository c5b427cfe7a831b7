"""Why a table cannot be built on its inputs: they failed, are missing, or are not the rows that were audited."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Literal

from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Request
from quality_pipeline.planning import integrity
from quality_pipeline.stores.records import State, Version

# What a run has settled so far that the store cannot tell, by table and partition.
PlannedStates = dict[str, dict[str | None, Literal["pending", "blocked"]]]


def planned_for(source: TableInput, planned: PlannedStates) -> Mapping[str | None, str]:
    ahead, keys = planned.get(source.table.name, {}), source.keys
    return ahead if keys is None else {key: ahead[key] for key in keys if key in ahead}


def obstacle(source: TableInput, ahead: Mapping[str | None, str], reader: Reader, request: Request) -> str | None:
    """Why `source` cannot be read, as far as the records tell."""
    table = source.table
    parts = [state for state in reader.parts(source) if ahead.get(state.partition) != "pending"]
    if not request.flags.allow_stale:
        for state in parts:
            if state.failed and state.attempt:
                return f"{state.label} {state.attempt.failure_phrase}"
        if blocked := [key for key, planned in ahead.items() if planned == "blocked"]:
            return f"{State(table=table.name, partition=blocked[0]).label} is blocked"
    if table.contract.external:
        return None
    if (owner := reader.other_owner(table)) and "pending" not in ahead.values():
        return f"{table.name} belongs to {owner}"
    future = {window.key for window in source.windows or () if window.start > request.now}
    for state in parts:
        expected = source.window is not None and not source.cumulative and state.partition not in future
        gone = state.holds_rows and not reader.exists(table.name, state.partition)
        if gone or (not state.version and (expected or not table.contract.partitions)):
            return f"{state.label} has not been built"
    if source.windows is None and "pending" not in ahead.values() and not any(state.version for state in parts):
        return f"{table.name} has not been built"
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

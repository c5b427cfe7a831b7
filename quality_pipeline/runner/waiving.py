"""Giving a waiver: letting the latest rejected candidate of a table past one check."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime

from quality_pipeline.errors import StoreError
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Request
from quality_pipeline.gate.versioning import override_row
from quality_pipeline.gate.waivers import obstacle_to_waiving
from quality_pipeline.names import same_name
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.results import CheckResult
from quality_pipeline.runner.overrides import current_user, own_table, stated
from quality_pipeline.stores.records import State, Waiver
from quality_pipeline.stores.store import Change, Store
from quality_pipeline.stores.transaction import Transaction


def waive(
    project: Project,
    store: Store,
    name: str,
    check: str,
    *,
    reason: str,
    partition: str | None = None,
    user: str | None = None,
) -> State:
    """The state of the table or partition, whose last waiver is the new one."""
    table, reason, now = project.table(name), stated(reason), datetime.now(UTC)
    if not store.exists():
        raise StoreError(f"{table.name} has no rejected candidate, so there is nothing to waive.")
    with Transaction(store, [table.name]) as transaction:
        reader = Reader(transaction)
        table = table if table.contract.external else own_table(project, name, reader)
        state, failure = _rejection(reader, table, check, partition)
        if obstacle := obstacle_to_waiving(failure):
            raise StoreError(
                f"{failure.name} of {state.label} cannot be waived: {obstacle}. Mend the rows or the check."
            )
        if not state.rejected_content:
            others = [c.name for c in (state.attempt.failures if state.attempt else ()) if obstacle_to_waiving(c)]
            raise StoreError(
                f"{state.label} also fails {others[0]}, which cannot be waived. Mend that first."
                if others
                else f"The records do not say which rows of {state.label} were rejected. Build it again, then waive."
            )
        waiver = Waiver(
            check=failure.name,
            content=state.rejected_content,
            failed_rows=failure.failed_rows,
            reason=reason,
            user=user or current_user(),
            at=now.isoformat(),
        )
        others_given = [w for w in state.waivers if (w.check, w.content) != (waiver.check, waiver.content)]
        state = replace(state, waivers=[*others_given, waiver])
        row = override_row(state, Request(project, table, now=now), "waiver", waiver.check, reason, waiver.user)
        transaction.stage(Change(states=[state], history=[row]))
        transaction.commit()
    return state


def _rejection(reader: Reader, table: TableSpec, check: str, partition: str | None) -> tuple[State, CheckResult]:
    """The one standing rejection that the check has caused."""
    if partition and not table.contract.partitions:
        raise StoreError(f"{table.name} has no partitions. Leave out --partition.")
    label = State(table=table.name, partition=partition).label
    states = reader.states(table.name, [partition] if partition else None).values()
    failures = [(s, c) for s in states if s.attempt and s.attempt.outcome == "rejected" for c in s.attempt.failures]
    if not failures:
        raise StoreError(f"{label} has no rejected candidate, so there is nothing to waive.")
    found = [(state, failure) for state, failure in failures if same_name(failure.name, check)]
    if not found:
        names = list(dict.fromkeys(failure.name for _, failure in failures))
        raise StoreError(f"{label} was not rejected for `{check}`, but for {', '.join(names)}.")
    if found[1:]:
        keys = sorted(state.partition or "" for state, _ in found)
        raise StoreError(
            f"{check} has rejected {len(keys)} partitions of {label}, from {keys[0]} to {keys[-1]}. "
            "Name one with --partition."
        )
    return found[0]

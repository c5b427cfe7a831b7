"""Ordinary `@dg.asset` functions on a store: their frames take the same atomic publish, with no rules to pass."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import dagster as dg

from quality_pipeline.audit.scope import in_window
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.partitions import Partitions, Window
from quality_pipeline.engines.handle import OpenTables
from quality_pipeline.engines.handle import Table as Handle
from quality_pipeline.errors import StoreError
from quality_pipeline.gate.calls import as_argument
from quality_pipeline.gate.request import Request
from quality_pipeline.names import same_name
from quality_pipeline.orchestration.assets import fail
from quality_pipeline.orchestration.metadata import PARTITION_COLUMN, TABLE_NAME, of_publish
from quality_pipeline.orchestration.naming import flags_of
from quality_pipeline.project.code import Code
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.store import Store

_EVERY = {"HOURLY": "hour", "DAILY": "day", "MONTHLY": "month"}


def publish(context: dg.OutputContext, frame: Any, store: Store) -> None:
    """An asset that returned nothing has written its table itself, as a gated one has."""
    if frame is None:
        return
    name, keys = _name(context), {"checks": [{"rows": {"min": 0}}]}
    window = _window(context, context.definition_metadata, name)
    contract = Contract(**keys, **(_partitions(context, name) if window else {}))  # type: ignore[arg-type]
    table = TableSpec(
        name=name,
        pipeline="plain assets",
        contract=contract,
        file=Path(name),
        body=Function(lambda: frame, Code(""), {}, {}),
    )
    key = _key(name, contract.partitions, window) if contract.partitions and window else None
    flags = flags_of(context.step_context.run_tags) if _in_run(context) else flags_of({})
    flags = replace(flags, refetch=True)  # its rows are here already
    attempt = Runner(store).build(Request(Project(Path.cwd(), {name: table}), table, key, flags))
    if not attempt.result.ok:
        fail(attempt.result)
    # No preview: without a contract, nothing says which columns are sensitive.
    context.add_output_metadata({key: fact for key, fact in of_publish(attempt, store).items() if key != "preview"})


def load(context: dg.InputContext, store: Store) -> Any:
    metadata = context.upstream_output.definition_metadata if context.upstream_output else {}
    name = metadata.get(TABLE_NAME) or _name(context)
    window = _window(context, metadata, name)
    timezone = getattr(context.asset_partitions_def, "timezone", None) if window else None

    @contextmanager
    def enter() -> Iterator[OpenTables]:
        with store.session(timezone, read_only=True) as session:
            engine, rows = session.engine, session.require(name)
            if window and (column := rows.find(metadata[PARTITION_COLUMN])):
                value = f"t.{engine.dialect.name(column)}"
                rows = rows.where(in_window(engine.dialect, value, rows.columns[column], window, timezone or "UTC"))
            yield OpenTables(engine, lambda table: rows if same_name(table, name) else session.require(table))

    handle, annotation = Handle(name, enter), context.dagster_type.typing_type
    if annotation is Handle:
        return handle
    with handle.opened() as (engine, rows):
        return as_argument(engine, rows, name, annotation)


def _name(context: dg.OutputContext | dg.InputContext) -> str:
    """A key's prefix is part of the name, so that two assets never share a table."""
    if context.has_asset_key:
        return "__".join(context.asset_key.path)
    output = context.upstream_output if isinstance(context, dg.InputContext) else context
    assert output
    return f"{output.step_key.replace('.', '__')}__{output.name}"


def _window(context: dg.OutputContext | dg.InputContext, metadata: Any, name: str) -> Window | None:
    if not context.has_asset_key or not context.has_asset_partitions:
        return None
    if PARTITION_COLUMN not in metadata or not isinstance(
        context.asset_partitions_def, dg.TimeWindowPartitionsDefinition
    ):
        raise StoreError(
            f"{name} is partitioned. A store keeps time partitions, and needs to know their column: "
            f'give the asset metadata={{"{PARTITION_COLUMN}": "COLUMN"}}.'
        )
    span = context.asset_partitions_time_window
    return Window("", span.start, span.end)


def _partitions(context: dg.OutputContext, name: str) -> dict[str, Any]:
    definition = context.asset_partitions_def
    assert isinstance(definition, dg.TimeWindowPartitionsDefinition)
    every = _EVERY.get(definition.schedule_type.value if definition.schedule_type else "")
    if not every or len(context.asset_partition_keys) != 1:
        raise StoreError(f"{name}: a store publishes one hourly, daily or monthly partition at a time.")
    column = context.definition_metadata[PARTITION_COLUMN]
    partitions = {"every": every, "column": column, "start": definition.start.isoformat()}
    return {"timezone": definition.timezone, "partitions": partitions}


def _key(name: str, partitions: Partitions, window: Window) -> str:
    own = partitions.containing(window.start)
    if own.start.timestamp() != window.start.timestamp():
        raise StoreError(f"{name}: its partitions have an offset. A store's are whole {partitions.every}s.")
    return own.key


def _in_run(context: dg.OutputContext) -> bool:
    try:
        return bool(context.step_context)
    except dg.DagsterInvariantViolationError:  # a context built by hand, in a test
        return False

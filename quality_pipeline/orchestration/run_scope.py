"""What else a Dagster run covers, for a step whose table must be committed together with others."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from quality_pipeline.gate.request import Request
from quality_pipeline.orchestration.direct_invocation import completed
from quality_pipeline.orchestration.naming import QUIET_TAG, asset_key
from quality_pipeline.planning.arrivals import wait_until_quiet
from quality_pipeline.planning.planner import due_keys, published_keys
from quality_pipeline.project.model import TableSpec
from quality_pipeline.runner.groups import Scope
from quality_pipeline.stores.store import Store


def scope_of(context: dg.AssetExecutionContext, request: Request, store: Store) -> Scope:
    """The run's selection. A run of the toolkit's own schedules and sensors stands for the whole pipeline."""
    run, published = context.run, published_keys(store)

    def keys(table: TableSpec) -> Sequence[str | None]:
        partitions, key = table.contract.partitions, run.tags.get("dagster/partition")
        if QUIET_TAG in run.tags and not request.flags.together:
            return due_keys(request.project, table, request.now, published)
        if asset_key(table) not in context.job_def.asset_layer.selected_asset_keys:
            return []
        return [None] if not partitions else [key] if key in partitions else []

    @contextmanager
    def complete(other: Request) -> Iterator[Request]:
        wait_for_source(context, other, store)
        with completed(other, context.job_def.resource_defs, run.run_config) as found:
            yield found

    return Scope(keys, complete)


def wait_for_source(context: dg.AssetExecutionContext, request: Request, store: Store) -> None:
    if (quiet := context.run.tags.get(QUIET_TAG, "")).isdecimal():
        wait_until_quiet(request, int(quiet), store.options)

"""Tables that a Dagster run leaves as they are because of another table, and how the UI is told why."""

from collections.abc import Iterator, Sequence

import dagster as dg

from quality_pipeline.condition import Condition, listed
from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate.request import Request
from quality_pipeline.orchestration import metadata
from quality_pipeline.orchestration.naming import asset_key
from quality_pipeline.planning.partition_groups import TableRecords
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import Store


def other_partitions(context: dg.AssetExecutionContext, request: Request, store: Store) -> Condition | None:
    """What an unpartitioned table waits for in the run of one partition: another that failed, or a backfill's rest.

    That is no fault of this run. The run that completes its inputs builds it.
    """
    run, feeds = context.run, [t for t in _upstream(request.project, request.table) if t.contract.partitions]
    if request.key or "dagster/partition" not in run.tags or request.flags.allow_stale or not feeds:
        return None
    with store.session(read_only=True) as session:
        records = {table: TableRecords.read(session, table) for table in feeds}
    backfill = context.instance.get_backfill(run.tags["dagster/backfill"]) if "dagster/backfill" in run.tags else None
    coming = (backfill and backfill.partition_names) or []
    selected = context.job_def.asset_layer.selected_asset_keys
    for table, own in records.items():
        partitions = table.contract.partitions or ()
        for group in (group for group in own.groups if group.state.failed):
            if group.state.attempt and (keys := [key for key in group.keys if key in partitions]):
                reason = f"{table.name}[{keys[-1]}] {group.state.attempt.failure_phrase}"
                return Condition("waiting", reason, (table.name,))
        if asset_key(table) in selected and (keys := [key for key in coming if key not in own.load]):
            reason = f"the backfill has yet to build {listed(f'{table.name}[{key}]' for key in keys)}"
            return Condition("waiting", reason, (table.name,))
    return None


def not_run(
    context: dg.AssetExecutionContext, request: Request, store: Store, own: Condition | None, below: Condition
) -> Iterator[dg.AssetObservation | dg.AssetCheckEvaluation]:
    """Events for the run's tables below this one, and for itself if it has its `own` reason to give no verdicts.

    Dagster would show their checks as failed, with no cause. They keep their verdicts on the published rows instead.
    """
    layer, key = context.job_def.asset_layer, context.run.tags.get("dagster/partition")
    conditions = dict.fromkeys(_downstream(request.project, request.table), below)
    for table, condition in (conditions | ({request.table: own} if own else {})).items():
        asset, partition = asset_key(table), key if table.contract.partitions else None
        if asset not in layer.selected_asset_keys or not layer.asset_graph.asset_check_keys:
            continue
        yield dg.AssetObservation(asset, str(condition), condition.to_dict(), partition)
        names = [r.name for r in table.rules if dg.AssetCheckKey(asset, r.name) in layer.asset_graph.asset_check_keys]
        last = _state(store, table, partition).attempt
        verdicts = {c.name: c for c in last.checks} if last and (last.ok or last.audited == "published") else {}
        yield from (metadata.check_not_run(asset, partition, name, verdicts.get(name), condition) for name in names)


def _state(store: Store, table: TableSpec, key: str | None) -> State:
    """A blank one if the store is what failed."""
    blank = State(table=table.name, partition=key)
    try:
        with store.session(read_only=True) as session:
            return session.states(table.name, [key]).get(key, blank)
    except QualityPipelineError:
        return blank


def _upstream(project: Project, table: TableSpec) -> Sequence[TableSpec]:
    names = set(table.dependencies)
    for other in reversed(list(project.tables.values())):
        names |= set(other.dependencies) if other.name in names else set()
    return [other for other in project.tables.values() if other.name in names]


def _downstream(project: Project, table: TableSpec) -> Sequence[TableSpec]:
    names = {table.name}
    for other in project.tables.values():
        names |= {other.name} if names.intersection(other.dependencies) else set()
    return [other for other in project.tables.values() if other.name in names and other is not table]

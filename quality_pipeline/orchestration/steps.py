"""Which assets and partitions a build covers, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.orchestration.naming import DEFAULT_STORE_KEY, STORE_KEY, asset_key, gated, store_of
from quality_pipeline.orchestration.ownership import with_teams
from quality_pipeline.planning.planner import PublishedKeys, due_partitions, published_keys
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.runner.observer import Observer
from quality_pipeline.stores.deferred import DeferredStore
from quality_pipeline.stores.store import Store


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """What a build covers, and how.

    `select` is in Dagster's selection syntax; `partitions` is KEY or FROM..TO; `run_config` is Dagster's.
    A `preview` covers the gated tables alone, and keeps no notebook page. Up to `jobs` tables are built at once.
    """

    select: str | None = None
    partitions: str | None = None
    flags: Flags = field(default_factory=Flags)
    run_config: Mapping[str, Any] = field(default_factory=dict)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    preview: bool = False
    jobs: int = 1


@dataclass(frozen=True, eq=False)
class Step:
    """One asset, or one partition of it. `request` is None for an asset that the toolkit did not make."""

    key: dg.AssetKey
    partition: str | None
    parents: frozenset[dg.AssetKey]
    op: str
    request: Request | None
    name: str


def batches(defs: dg.Definitions, options: BuildOptions) -> list[list[Step]]:
    """Steps in build order. A batch's assets share their partitions, and need only themselves and earlier batches."""
    graph = _graph(defs)
    chosen = _selected(graph, options.select)
    waiting = [graph.get(key) for key in graph.toposorted_asset_keys if key in chosen]
    if options.partitions and not any(node.partitions_def for node in waiting):
        raise ProjectError("None of the selected tables is partitioned. Leave --partition out.")
    found, published = [], published_keys(store_for(defs, options)) if STORE_KEY in (defs.resources or {}) else None
    while waiting:
        batch: list[Any] = []
        later: list[Any] = []
        shared = waiting[0].partitions_def
        for node in waiting:
            ready = node.partitions_def == shared and not any(other.key in node.parent_keys for other in later)
            (batch if ready and not _reads_all_of(node, batch) else later).append(node)
        steps = [step for node in batch for step in _steps(node, options, published)]
        steps = [step for step in steps if step.request or not options.preview]
        found.append(sorted(steps, key=lambda step: step.partition or ""))
        waiting = later
    if options.partitions and not any(step.partition for batch in found for step in batch):
        raise ProjectError(f"--partition {options.partitions} covers no partition of the selected tables.")
    return found


def store_for(defs: dg.Definitions, options: BuildOptions, observer: Observer | None = None) -> Store:
    """The build's store. Under `--defer`, it takes the inputs that it lacks and will not build from the default one."""
    store = store_of(defs, observer)
    if not (default := (defs.resources or {}).get(DEFAULT_STORE_KEY)):
        return store
    graph = _graph(defs)
    built = _selected(graph, options.select)
    ours = {key: found for key in graph.materializable_asset_keys if (found := gated(graph.get(key).assets_def))}
    built |= {
        asset_key(p.tables[name]) for key, (p, table) in ours.items() if key in built for name in table.publish_with
    }
    inputs = dg.AssetSelection.assets(*built).upstream().resolve(graph) - built
    names = (ours[key][1].name if key in ours else "__".join(key.path) for key in inputs)
    return DeferredStore(store, default.open(store.options.say), names)


def own_assets_first(work: list[list[Step]]) -> list[list[Step]]:
    """For one commit of all gated tables: the users' own assets run before it, or after it if they read one of them."""
    below: set[dg.AssetKey] = set()
    later_own: dict[dg.AssetKey, str] = {}
    for step in (step for batch in work for step in batch if step.request or step.parents & below):
        below.add(step.key)
        if not step.request:
            later_own[step.key] = step.name
        elif between := [later_own[key] for key in step.parents if key in later_own]:
            raise ProjectError(
                f"--together cannot commit {step.name} with the tables before it: {between[0]} runs in between, and "
                "would not see them. Select the tables on one side of it."
            )
    return [[step for step in batch if (step.key in below) == late] for late in (False, True) for batch in work]


def refuse_unknown_config(defs: dg.Definitions, options: BuildOptions, steps: Iterable[Step]) -> None:
    ops = {assets.node_def.name for assets in defs.resolve_asset_graph().assets_defs if assets.is_executable}
    for op in options.run_config.get("ops", {}):
        if op not in ops:
            raise ProjectError(f"The run configuration names `{op}`, which is no table. {did_you_mean(op, ops)}")
    for request in {step.name: step.request for step in steps if step.request}.values():
        request.table.refuse_unknown_settings(request.config)
        request.variables  # noqa: B018 - refuses a value of the wrong kind
        for function in request.table.functions:
            function.configured(request.config)


def _reads_all_of(node: Any, others: Iterable[Any]) -> bool:
    """Whether each of its partitions reads later partitions too, of one of the others."""
    ours = gated(node.assets_def)
    whole = {asset_key(ours[0].tables[name]) for name, span in ours[1].reads.items() if span is None} if ours else ()
    return any(other.key in whole for other in others)


def _graph(defs: dg.Definitions) -> Any:
    try:
        return defs.resolve_asset_graph()
    except dg.DagsterError as error:
        raise ProjectError(f"Dagster refuses the definitions: {error}") from None


def _selected(graph: Any, select: str | None) -> set[dg.AssetKey]:
    runnable = set(graph.materializable_asset_keys)
    if not select:
        return runnable
    names = [key.to_user_string() for key in runnable]
    chosen: set[dg.AssetKey] = set()
    # A comma is not part of the syntax, but Dagster's own commands take a list so.
    for part in select.split(","):
        try:
            keys = dg.AssetSelection.from_string(with_teams(part.strip())).resolve(graph)
        except dg.DagsterError:
            keys = set()
        keys = {*keys, *(dg.AssetKey(["audited", "__".join(key.path)]) for key in keys)} & runnable
        if not keys:
            raise ProjectError(f"--select {part} matches no table. {did_you_mean(part.strip('+* '), names)}")
        chosen |= keys
    return chosen


def _steps(node: Any, options: BuildOptions, published: PublishedKeys | None) -> Iterator[Step]:
    op, ours = node.assets_def.node_def.name, gated(node.assets_def)
    config = (options.run_config.get("ops", {}).get(op) or {}).get("config") or {}
    keys: list[Any] = [None]
    if node.partitions_def:
        keys = _table_keys(*ours, options, published) if ours else _asset_keys(node.partitions_def, options)
    # An asset that writes an external table shares its name with that table's audit.
    audited = any(child.path[0] == "audited" for child in node.child_keys)
    name = ours[1].name if ours else node.key.to_user_string() + (" (asset)" if audited else "")
    for key in keys:
        request = Request(*ours, key, options.flags, config, now=options.now, preview=options.preview) if ours else None
        yield Step(node.key, key, frozenset(node.parent_keys), op, request, name)


def _table_keys(
    project: Project, table: TableSpec, options: BuildOptions, published: PublishedKeys | None
) -> list[str]:
    partitions = table.contract.partitions
    assert partitions
    if not options.partitions:
        return [window.key for window in due_partitions(project, table, options.now, published)]
    try:
        start, end = partitions.span(options.partitions)
    except ValueError as error:
        raise ProjectError(f"--partition: {error}") from None
    return [window.key for window in partitions.between(start, min(end, options.now))]


def _asset_keys(definition: dg.PartitionsDefinition[str], options: BuildOptions) -> list[str]:
    keys = list(definition.get_partition_keys())
    if not options.partitions:
        return keys
    first, _, last = options.partitions.partition("..")
    last = last or first
    # A bare day or month stands for all of it.
    length = len(last) if isinstance(definition, dg.TimeWindowPartitionsDefinition) else None
    return [key for key in keys if first <= key and key[:length] <= last]

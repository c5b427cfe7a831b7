"""Which assets and partitions a build covers, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.orchestration.code_location import Asset, CodeLocation
from quality_pipeline.orchestration.keys import Key, table_key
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
    """One asset, or one partition of it. `request` is None unless it is a gated table."""

    asset: Asset
    partition: str | None
    request: Request | None
    name: str

    @property
    def key(self) -> Key:
        return self.asset.key

    @property
    def parents(self) -> frozenset[Key]:
        return self.asset.parents


def batches(code: CodeLocation, options: BuildOptions) -> list[list[Step]]:
    """Steps in build order. A batch's assets share their partitions, and need only themselves and earlier batches."""
    chosen = code.selected(options.select)
    waiting = [asset for key, asset in code.assets.items() if key in chosen]
    if options.partitions and not any(asset.calendar for asset in waiting):
        raise ProjectError("None of the selected tables is partitioned. Leave --partition out.")
    found, published = [], published_keys(store_for(code, options)) if code.tables else None
    # An asset that writes an external table shares its name with that table's audit.
    audited = {key for asset in code.assets.values() if asset.key[0] == "audited" for key in asset.parents}
    while waiting:
        batch: dict[Key, Asset] = {}
        later: dict[Key, Asset] = {}
        for asset in waiting:
            ready = asset.calendar == waiting[0].calendar and later.keys().isdisjoint(asset.parents)
            (batch if ready and batch.keys().isdisjoint(_read_whole(asset)) else later)[asset.key] = asset
        steps = [step for key, asset in batch.items() for step in _steps(asset, key in audited, options, published)]
        steps = [step for step in steps if step.request or not options.preview]
        found.append(sorted(steps, key=lambda step: step.partition or ""))
        waiting = list(later.values())
    if options.partitions and not any(step.partition for batch in found for step in batch):
        raise ProjectError(f"--partition {options.partitions} covers no partition of the selected tables.")
    return found


def store_for(code: CodeLocation, options: BuildOptions, observer: Observer | None = None) -> Store:
    """The build's store. Under `--defer`, it takes the inputs that it lacks and will not build from the default one."""
    store = code.store(observer)
    if code.default_schema is None:
        return store
    built, ours = code.selected(options.select), {key: a.table for key, a in code.assets.items() if a.table}
    built |= {
        table_key(p.tables[name]) for key, (p, table) in ours.items() if key in built for name in table.publish_with
    }
    inputs = (key for key in code.upstream(built) - built if code.assets[key].op)
    names = (ours[key][1].name if key in ours else "__".join(key) for key in inputs)
    return DeferredStore(store, code.store(observer, code.default_schema), names)


def own_assets_first(work: list[list[Step]]) -> list[list[Step]]:
    """For one commit of all gated tables: the users' own assets run before it, or after it if they read one of them."""
    below: set[Key] = set()
    later_own: dict[Key, str] = {}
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


def refuse_unknown_config(code: CodeLocation, options: BuildOptions, steps: Iterable[Step]) -> None:
    ops = {asset.op for asset in code.assets.values() if asset.op}
    for op in options.run_config.get("ops", {}):
        if op not in ops:
            raise ProjectError(f"The run configuration names `{op}`, which is no table. {did_you_mean(op, ops)}")
    for request in {step.name: step.request for step in steps if step.request}.values():
        request.table.refuse_unknown_settings(request.config)
        request.variables  # noqa: B018 - refuses a value of the wrong kind
        for function in request.table.functions:
            function.configured(request.config)


def _read_whole(asset: Asset) -> list[Key]:
    """The inputs of which each of its partitions reads later partitions too."""
    if not asset.table:
        return []
    project, table = asset.table
    return [table_key(project.tables[name]) for name, span in table.reads.items() if span is None]


def _steps(asset: Asset, audited: bool, options: BuildOptions, published: PublishedKeys | None) -> Iterator[Step]:
    config, ours = (options.run_config.get("ops", {}).get(asset.op) or {}).get("config") or {}, asset.table
    keys: list[Any] = [None]
    if asset.calendar:
        keys = _table_keys(*ours, options, published) if ours else _asset_keys(asset.calendar, options)
    name = ours[1].name if ours else asset.label + (" (asset)" if audited else "")
    for key in keys:
        request = Request(*ours, key, options.flags, config, now=options.now, preview=options.preview) if ours else None
        yield Step(asset, key, request, name)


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


def _asset_keys(definition: Any, options: BuildOptions) -> list[str]:
    """Of one of the user's own assets, whose calendar is Dagster's partitions definition."""
    import dagster as dg

    keys = list(definition.get_partition_keys())
    if not options.partitions:
        return keys
    first, _, last = options.partitions.partition("..")
    last = last or first
    # A bare day or month stands for all of it.
    length = len(last) if isinstance(definition, dg.TimeWindowPartitionsDefinition) else None
    return [key for key in keys if first <= key and key[:length] <= last]

"""A gated table as one Dagster step: the asset, and an asset check for each rule."""

import keyword
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any
from weakref import WeakKeyDictionary

import dagster as dg

from quality_pipeline.errors import ProjectError, QualityPipelineError
from quality_pipeline.gate.gate import inspect
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.orchestration import metadata
from quality_pipeline.orchestration.partitions import partitions_definition
from quality_pipeline.planning.arrivals import wait_until_quiet
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline.results import TableResult
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.store import Store

STORE_KEY = "quality_store"
TAG_PREFIX = "quality_pipeline/"
# On runs that nobody asked for by hand: how long a source file must have been left alone before it is read.
QUIET_TAG = TAG_PREFIX + "quiet_seconds"
_UNATTENDED = (QUIET_TAG, "dagster/schedule_name", "dagster/sensor_name", "dagster/auto_materialize")

# Names that Dagster refuses for an op or its output.
_RESERVED = {*keyword.kwlist, *"context conf config meta dict int str float bool input output type".split()}
_gated: WeakKeyDictionary[dg.OpDefinition, tuple[Project, TableSpec]] = WeakKeyDictionary()


def gated(definition: dg.AssetsDefinition) -> tuple[Project, TableSpec] | None:
    """The table behind an asset, if the toolkit made it."""
    node = definition.node_def if definition.is_executable else None
    return _gated.get(node) if isinstance(node, dg.OpDefinition) else None


def store_of(defs: dg.Definitions, observer: Observer | None = None) -> Store:
    if STORE_KEY not in (defs.resources or {}):
        raise ProjectError("The definitions have no gated table. Add `qp.load_pipeline(folder)` to them.")
    store: Store = (defs.resources or {})[STORE_KEY].open(observer.waiting if observer else None)
    return store


def asset_key(table: TableSpec) -> dg.AssetKey:
    """An external table's own key is left to the asset that writes it, so its audit is an asset downstream of that."""
    return dg.AssetKey(["audited", table.name] if table.contract.external else op_name(table))


def writer_key(table: TableSpec) -> dg.AssetKey:
    """The asset that a store would keep under this table's name."""
    return dg.AssetKey(table.name.split("__") if table.name.strip("_") == table.name else table.name)


def group_name(table: TableSpec) -> str | None:
    return re.sub("[^A-Za-z0-9_]", "_", table.group) or None


def tags_of(flags: Flags) -> dict[str, str]:
    return {TAG_PREFIX + flag.name: str(getattr(flags, flag.name)).lower() for flag in fields(flags)}


def flags_of(tags: Mapping[str, str]) -> Flags:
    """A run that a person launched names its partition. An unattended one does not."""
    tags = {f"{TAG_PREFIX}refetch": str(not any(tag in tags for tag in _UNATTENDED)), **tags}
    return Flags(**{flag.name: tags.get(TAG_PREFIX + flag.name, "").lower() == "true" for flag in fields(Flags)})


def table_asset(project: Project, table: TableSpec, after: Sequence[Any] = ()) -> dg.AssetsDefinition:
    """`after` has the user's own assets that must run first."""
    deps = [asset_key(project.tables[name]) for name in table.dependencies]
    redactor = Sensitivity(project).redactor(table)
    partitions = partitions_definition(table.contract.partitions)
    resources = {name for function in table.functions for name in function.resources}
    spec = dg.AssetSpec(
        asset_key(table),
        deps=[*deps, *after, *([writer_key(table)] if table.contract.external else [])],
        description=table.description,
        group_name=group_name(table),
        kinds={{"source": "file", "external": "table"}.get(table.kind, table.kind)},
        metadata=metadata.of_table(table, redactor),
        partitions_def=partitions,
        skippable=True,
    )
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # partitioned checks
        # Every check blocks when it cannot be evaluated; one that only warns says so by its severity.
        checks = [
            dg.AssetCheckSpec(
                rule.name, asset=spec.key, description=redactor.describe(rule), blocking=True, partitions_def=partitions
            )
            for rule in table.rules
        ]

    @dg.multi_asset(
        name=op_name(table),
        description=table.description,
        specs=[spec.with_io_manager_key(STORE_KEY)],
        check_specs=checks,
        can_subset=True,
        config_schema=_config_schema(table) or None,
        required_resource_keys={STORE_KEY, *resources},
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[Any]:
        provided = {"context": context} | {name: getattr(context.resources, name) for name in resources}
        key = context.run.tags.get("dagster/partition") if partitions else None
        config = context.op_execution_context.op_config or {}
        request = Request(project, table, key, flags_of(context.run.tags), config, provided, context.run.run_id)
        yield from _run(context, request)

    _gated[step.op] = (project, table)
    return step


def op_name(table: TableSpec) -> str:
    if table.contract.external:
        return f"audit_{table.name}"
    return f"{table.name}_table" if table.name in _RESERVED else table.name


def _run(context: dg.AssetExecutionContext, request: Request) -> Iterator[Any]:
    with as_failure(allow_retries=False):
        runner = step_runner(context)
        request.window  # noqa: B018 - refuses a run without its partition
        if (quiet := context.run.tags.get(QUIET_TAG, "")).isdecimal():
            wait_until_quiet(request, int(quiet), runner.store.options)
    context.log.info(f"Store: {runner.store.url}")
    attempt = runner.build(request) if context.selected_asset_keys else inspect(request, runner.store)
    if isinstance(attempt.exception, dg.RetryRequested):
        raise attempt.exception
    key, result = asset_key(request.table), runner.report(attempt.result)
    if result.ok and context.selected_asset_keys:
        # Results yielded before this would attach to the previous materialization.
        version = dg.DataVersion(attempt.version.content) if attempt.version else None
        yield dg.MaterializeResult(
            asset_key=key, metadata=metadata.of_publish(attempt, runner.store), data_version=version
        )
    audited = attempt.audited + (f"; {result.reason}" if result.outcome == "checked" and result.reason else "")
    selected = {check.name for check in context.selected_asset_check_keys}
    yield from (metadata.check_result(key, c, audited) for c in result.checks if c.name in selected)
    if not result.ok and (context.selected_asset_keys or not result.checks):
        fail(result)


def step_runner(context: dg.AssetExecutionContext) -> Runner:
    runner: Runner = getattr(context.resources, STORE_KEY).runner(context.log.warning)
    return runner


@contextmanager
def as_failure(*, allow_retries: bool = True) -> Iterator[None]:
    """The toolkit's errors as Dagster's, which it shows without a traceback of ours."""
    try:
        yield
    except QualityPipelineError as error:
        raise dg.Failure(str(error), allow_retries=allow_retries) from None


def fail(result: TableResult) -> None:
    """End the step, so that its downstream is skipped. Only a crash is worth retrying."""
    raise dg.Failure(result.explain(), {"outcome": result.outcome}, allow_retries=result.outcome == "crashed")


def _config_schema(table: TableSpec) -> dict[str, Any]:
    """The fields of its functions' `dg.Config` classes, together."""
    schema: dict[str, Any] = {}
    owners: dict[str, Any] = {}
    for config in (config for function in table.functions for config in function.configs.values()):
        for name, field in config.model_fields.items():
            if (owners.setdefault(name, field).annotation, owners[name].default) != (field.annotation, field.default):
                raise ProjectError(f"{table.file}: two Config classes of {table.name} define `{name}`. Rename one.")
        schema |= config.to_fields_dict()
    return schema

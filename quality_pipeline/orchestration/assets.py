"""A gated table as one Dagster step: the asset, and an asset check for each rule."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from quality_pipeline.condition import Condition
from quality_pipeline.contracts.partitions import KEY_FORMATS, Partitions
from quality_pipeline.errors import ProjectError, QualityPipelineError
from quality_pipeline.gate.request import Request
from quality_pipeline.orchestration import metadata
from quality_pipeline.orchestration.inspection import inspect_published
from quality_pipeline.orchestration.keys import op_name, writer_key
from quality_pipeline.orchestration.naming import (
    GATED_OPS,
    STORE_KEY,
    asset_key,
    flags_of,
    group_name,
)
from quality_pipeline.orchestration.ownership import asset_tags, owners_of
from quality_pipeline.orchestration.run_scope import scope_of, wait_for_source
from quality_pipeline.orchestration.waiting import not_run, other_partitions
from quality_pipeline.planning.fingerprints import code_version
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline.results import TableResult
from quality_pipeline.runner.groups import Scope
from quality_pipeline.runner.runner import Runner

_CRON = {"hour": "0 * * * *", "day": "0 0 * * *", "month": "0 0 1 * *"}


def table_asset(project: Project, table: TableSpec, after: Sequence[Any] = ()) -> dg.AssetsDefinition:
    """`after` has the user's own assets that must run first."""
    deps = [asset_key(project.tables[name]) for name in table.dependencies]
    redactor = Sensitivity(project).redactor(table)
    partitions = partitions_definition(table.contract.partitions)
    resources = {name for function in table.functions for name in function.resources}
    spec = dg.AssetSpec(
        asset_key(table),
        deps=[*deps, *after, *([dg.AssetKey(writer_key(table))] if table.contract.external else [])],
        description=table.description,
        group_name=group_name(table),
        owners=owners_of(table),
        tags=asset_tags(table),
        kinds={{"source": "file", "external": "table"}.get(table.kind, table.kind)},
        metadata=metadata.of_table(table, redactor),
        partitions_def=partitions,
        code_version=code_version(table),
        skippable=True,
    )
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # partitioned checks
        checks = [
            dg.AssetCheckSpec(
                rule.name,
                asset=spec.key,
                description=redactor.describe(rule),
                blocking=rule.on_failure != "warn",
                partitions_def=partitions,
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
        yield from _build(context, request) if context.selected_asset_keys else _check(context, request)

    GATED_OPS[step.op] = (project, table)
    return step


def _build(context: dg.AssetExecutionContext, request: Request) -> Iterator[Any]:
    with as_failure(allow_retries=False):
        runner = step_runner(context)
        in_ui = runner.scope == Scope()  # `build` has its own scope, and its runs are shown nowhere
        if in_ui:
            runner.scope = scope_of(context, request, runner.store)
        request.window  # noqa: B018 - refuses a run without its partition
        wait_for_source(context, request, runner.store)
        waiting = other_partitions(context, request, runner.store) if in_ui and runner.store.exists() else None
    context.log.info(f"Store: {runner.store.url}")
    if waiting:
        context.log.warning(f"{request.label} is {waiting}.")
        yield from not_run(context, request, runner.store, waiting, waiting)
        return
    attempt = runner.build(request)
    if isinstance(attempt.exception, dg.RetryRequested):
        raise attempt.exception
    key, result = asset_key(request.table), runner.report(attempt.result)
    if result.ok:
        # Results yielded before this would attach to the previous materialization.
        version = dg.DataVersion(attempt.version.content) if attempt.version else None
        facts = metadata.of_publish(attempt, runner.store) | (metadata.of_rows(attempt, runner.store) if in_ui else {})
        yield dg.MaterializeResult(asset_key=key, metadata=facts, data_version=version)
    yield from _verdicts(context, request, result)
    if not result.ok:
        own, cause = result.condition, f"{result.label} {result.failure_phrase}"
        if in_ui and result.checks:
            yield dg.AssetObservation(key, str(own), own.to_dict(), request.key)
        if in_ui:
            below = own if result.outcome == "blocked" else Condition("waiting", cause, (result.table,))
            yield from not_run(context, request, runner.store, None if result.checks else own, below)
        fail(result)


def _check(context: dg.AssetExecutionContext, request: Request) -> Iterator[Any]:
    with as_failure(allow_retries=False):
        result = inspect_published(request, step_runner(context).store)
    yield from _verdicts(context, request, result)
    if not result.ok and not result.checks:
        fail(result)


def _verdicts(context: dg.AssetExecutionContext, request: Request, result: TableResult) -> list[dg.AssetCheckResult]:
    key, selected = asset_key(request.table), {check.name for check in context.selected_asset_check_keys}
    return [metadata.check_result(key, check, result) for check in result.checks if check.name in selected]


def step_runner(context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Runner:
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
    """The fields of its functions' `dg.Config` classes, and its `vars`. One name is one setting for them all."""
    schema: dict[str, Any] = {
        name: dg.Field(dg.Any, is_required=False, description=f"${name} in the table's SQL. By default: {value}")
        for name, value in table.contract.vars.items()
    }
    owners: dict[str, Any] = {}
    for config in (config for function in table.functions for config in function.configs.values()):
        for name, field in config.model_fields.items():
            if (owners.setdefault(name, field).annotation, owners[name].default) != (field.annotation, field.default):
                raise ProjectError(f"{table.file}: two Config classes of {table.name} define `{name}`. Rename one.")
        schema |= config.to_fields_dict()
    return schema


def partitions_definition(partitions: Partitions | None) -> dg.TimeWindowPartitionsDefinition | None:
    if not partitions:
        return None
    end = partitions.containing(partitions.last).end if partitions.last else None
    return _definition(partitions.every, partitions.timezone, partitions.first.start, end)


@cache
def _definition(every: str, timezone: str, start: datetime, end: datetime | None) -> dg.TimeWindowPartitionsDefinition:
    zone = ZoneInfo(timezone)
    return dg.TimeWindowPartitionsDefinition(
        start=start.astimezone(zone),
        end=end.astimezone(zone) if end else None,
        cron_schedule=_CRON[every],
        fmt=KEY_FORMATS[every],
        timezone=timezone,
    )

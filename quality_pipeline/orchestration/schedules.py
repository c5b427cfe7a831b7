"""Schedules that bring tables, what feeds them and what they feed up to date."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.yaml_file import YamlFile
from quality_pipeline.errors import ContractError, ProjectError, StoreError
from quality_pipeline.orchestration import settings
from quality_pipeline.orchestration.jobs import Pipeline, impatient_store, pipelines_of, selected
from quality_pipeline.orchestration.naming import STORE_KEY, gated
from quality_pipeline.planning.run_planning import Calendar, Part, PlannedRun, RunPlanner, calendar_of, read_states
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.stores.store import Store

STORE_SECONDS = 20


def schedule(defs: dg.Definitions, name: str, cron: str, *, timezone: str, select: str = "*") -> dg.Definitions:
    """Definitions to merge with `defs`, which do for the selected tables what `schedule:` does in a contract."""
    Contract(schedule=cron, timezone=timezone)  # refuses a missing or unknown timezone
    chosen: dict[Project, list[TableSpec]] = {}
    for key, definition in selected(defs, select).items():
        if not (found := gated(definition)):
            raise ProjectError(f"{key.to_user_string()} is not a gated table. Schedule a `qp.job` of it instead.")
        chosen.setdefault(found[0], []).append(found[1])
    targets = [
        (pipeline, own)
        for project, tables in chosen.items()
        for pipeline in pipelines_of(project)
        if (own := [table for table in tables if table.name in pipeline.project.tables])
    ]
    return dg.Definitions(
        schedules=[
            made
            for pipeline, tables in targets
            for made in _schedules(f"{name}_{pipeline.name}" if targets[1:] else name, pipeline, tables, cron, timezone)
        ]
    )


def contract_schedules(pipeline: Pipeline) -> Iterator[dg.ScheduleDefinition]:
    for table in pipeline.project.tables.values():
        contract = table.contract
        if not contract.schedule or not contract.timezone:
            continue
        try:
            yield from _schedules(f"{table.name}_schedule", pipeline, [table], contract.schedule, contract.timezone)
        except ContractError as error:
            if contract.path:
                raise YamlFile(contract.path).placed(error) from None
            raise ContractError(f"{table.file}: {table.name}: {error}", error.path) from None


def _schedules(
    name: str, pipeline: Pipeline, tables: Sequence[TableSpec], cron: str, timezone: str
) -> Iterator[dg.ScheduleDefinition]:
    """One for each set of partitions among the tables and their upstream, as a schedule has one job."""
    feeding = _upstream(pipeline.project, tables)
    calendars: list[Calendar] = list(dict.fromkeys(filter(None, map(calendar_of, [*tables, *feeding])))) or [None]
    names = ", ".join(table.name for table in tables[:5]) + (", ..." if tables[5:] else "")
    for calendar in calendars:
        own = [table for table in feeding if calendar_of(table) in (None, calendar)]
        job = pipeline.job_names[calendar]
        try:
            yield dg.ScheduleDefinition(
                name=name if calendar == calendars[0] else f"{name}_{job}",
                description=f"Brings {names} up to date, with the tables upstream and downstream.",
                cron_schedule=cron,
                execution_timezone=timezone,
                job_name=job,
                execution_fn=_tick(pipeline, own, tables, calendar),
                required_resource_keys={STORE_KEY},
                default_status=settings.schedule_status(),
            )
        except dg.DagsterInvalidDefinitionError as error:
            if "cron" not in str(error).lower().replace(name.lower(), ""):
                raise ProjectError(f"Dagster refuses the schedule {name}: {error}") from None
            raise ContractError(
                f"schedule: `{cron}` is not a cron expression. Give minute, hour, day, month and weekday, "
                'as in "0 6 * * *".',
                ("schedule",),
            ) from None


def _tick(
    pipeline: Pipeline, own: Sequence[TableSpec], named: Sequence[TableSpec], calendar: Calendar
) -> Callable[..., Any]:
    def tick(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        store, now = impatient_store(context, STORE_SECONDS), context.scheduled_execution_time.astimezone(UTC)
        try:
            runs = _due_runs(pipeline.project, store, now, own, named, calendar)
        except StoreError as error:  # a tick that fails is lost, while a run can wait for the store
            context.log.warning(f"Asking for the latest partition alone. {error}")
            runs = _latest_run(RunPlanner(pipeline.project, store, {}, now), own, named, calendar)
        if not runs:
            yield dg.SkipReason("Nothing has changed that can be built.")
        yield from pipeline.requests(runs, now, scheduled=True)

    return tick


def _upstream(project: Project, tables: Sequence[TableSpec]) -> list[TableSpec]:
    """The tables and what feeds them, in build order, short of a table that has a schedule of its own."""
    names = {table.name for table in tables}
    for table in reversed(list(project.tables.values())):
        if table.name in names:
            names.update(name for name in table.dependencies if not project.tables[name].contract.schedule)
    return [table for table in project.tables.values() if table.name in names]


@shared_listings()
def _due_runs(
    project: Project,
    store: Store,
    now: datetime,
    own: Sequence[TableSpec],
    named: Sequence[TableSpec],
    calendar: Calendar,
) -> list[PlannedRun]:
    planner = RunPlanner(project, store, read_states(project, store), now)
    latest = [part for table in own for part in _latest(planner, table, table in named)]
    earlier = {part for table in own for part in planner.due[table.name]} - set(latest)
    below = {table.name for table in named}
    for table in project.tables.values():
        if below.intersection(table.dependencies):
            below.add(table.name)
            earlier.update(planner.due[table.name] if table not in own else ())
    return planner.runs([*planner.outdated(latest, rerun=True), *planner.outdated(earlier)], [calendar])


def _latest(planner: RunPlanner, table: TableSpec, named: bool) -> list[Part]:
    """A schedule on a table of files says that the last partition to end has its file by now."""
    partitions, parts = table.contract.partitions, planner.due[table.name][-1:]
    if named and partitions and isinstance(table.contract.source, FileSource):
        parts = [*(Part(table, window) for window in partitions.complete(planner.now)[-1:]), *parts]
    return list(dict.fromkeys(parts))


def _latest_run(
    planner: RunPlanner, own: Sequence[TableSpec], named: Sequence[TableSpec], calendar: Calendar
) -> list[PlannedRun]:
    """What can be asked for without the store."""
    parts = [part for table in own for part in _latest(planner, table, table in named)[:1]]
    key = next((part.key for part in reversed(parts) if part.key), None)
    parts = [part for part in parts if part.key in (None, key)]
    return [PlannedRun(calendar if key else None, key, parts)] if parts else []

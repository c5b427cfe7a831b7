"""Jobs for a project's versions: one that a person launches to roll a table back, and one that expires old ones."""

from datetime import UTC, datetime
from functools import partial

import dagster as dg

from quality_pipeline.orchestration import metadata, settings
from quality_pipeline.orchestration.assets import as_failure, fail, step_runner
from quality_pipeline.orchestration.direct_invocation import completed
from quality_pipeline.orchestration.jobs import impatient_store, name_of, resource_tags
from quality_pipeline.orchestration.naming import STORE_KEY, asset_key
from quality_pipeline.project.model import Project
from quality_pipeline.runner.housekeeping import leftovers
from quality_pipeline.runner.rollback import results_with_exports, roll_back
from quality_pipeline.stores.version_log import expire
from quality_pipeline.stores.waiting import StoreBusy

_ROLLBACK_CONFIG = {
    "table": dg.Field(str, description="The table to roll back."),
    "reason": dg.Field(str, description="Why, for the history."),
    "to": dg.Field(int, is_required=False, description="The version. By default the previous one."),
    "partition": dg.Field(str, is_required=False, description="Only this partition."),
    "user": dg.Field(str, is_required=False, description="Who asks. By default the run's `user` tag, else the login."),
    "ops": dg.Field(dict, is_required=False, description="The run configuration of tables that are built again."),
}


def rollback_job(project: Project) -> dg.JobDefinition:
    name = f"{name_of(project.folder)}_rollback"

    @dg.op(name=f"{name}_op", config_schema=_ROLLBACK_CONFIG, required_resource_keys={STORE_KEY})
    def step(context: dg.OpExecutionContext) -> None:
        config = context.op_config
        run_config = {**context.run.run_config, "ops": config.get("ops", {})}
        with as_failure(allow_retries=False):
            store = step_runner(context).store
            attempts = roll_back(
                project,
                store,
                [config["table"]],
                reason=config["reason"],
                to=config.get("to"),
                partition=config.get("partition"),
                user=config.get("user") or context.run.tags.get("user"),
                complete=partial(completed, resources=context.job_def.resource_defs, run_config=run_config),
            )
        for attempt in (attempt for attempt in attempts if attempt.result.outcome == "published"):
            context.log_event(
                dg.AssetMaterialization(
                    asset_key(attempt.request.table),
                    partition=attempt.request.key,
                    metadata=metadata.of_publish(attempt, store),
                    tags={"dagster/data_version": attempt.version.content} if attempt.version else None,
                )
            )
        results = results_with_exports(attempts, store)
        if failed := [result for result in results if not result.ok]:
            fail(min(failed, key=lambda result: result.outcome == "blocked"))

    about = "Publishes an earlier version of a table again, with all that was built from it, in one commit."
    return _job(name, about, step, "rollback")


def expiry_job(project: Project) -> dg.JobDefinition:
    name = f"{name_of(project.folder)}_expire_versions"

    @dg.op(name=f"{name}_op", required_resource_keys={STORE_KEY})
    def step(context: dg.OpExecutionContext) -> None:
        with as_failure():
            store, now = step_runner(context).store, datetime.now(UTC)
            for table in leftovers([project], store, now).expiring:
                expire(store, table, now)

    return _job(name, "Removes the earlier versions that are past their 30 days.", step, "expire")


def expiry_sensor(project: Project, job: dg.JobDefinition) -> dg.SensorDefinition:
    """Starts the job when a version has expired: a table that is never built again would otherwise keep its own."""

    @dg.sensor(
        name=f"{name_of(project.folder)}_expiry",
        description=job.description,
        job_name=job.name,  # given the job itself, Dagster warns of a beta parameter at every load
        minimum_interval_seconds=6 * 3600,
        required_resource_keys={STORE_KEY},
        default_status=settings.sensor_status(),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            due = bool(leftovers([project], impatient_store(context, 10), datetime.now(UTC)).expiring)
        except StoreBusy:  # a run can wait
            due = True
        return dg.RunRequest() if due else dg.SkipReason("No version has expired.")

    return sensor


def _job(name: str, description: str, step: dg.OpDefinition, alias: str) -> dg.JobDefinition:
    @dg.job(
        name=name,
        description=description,
        tags=resource_tags([STORE_KEY, "io_manager"]),
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        step.alias(alias)()

    return job

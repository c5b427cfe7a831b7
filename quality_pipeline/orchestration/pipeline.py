"""`load_pipeline`: a folder as Dagster definitions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg

from quality_pipeline.orchestration.alert_sensor import alert_sensor
from quality_pipeline.orchestration.arrival_sensor import arrival_sensor
from quality_pipeline.orchestration.assets import table_asset
from quality_pipeline.orchestration.condition_sensor import condition_sensor
from quality_pipeline.orchestration.exports import export_assets
from quality_pipeline.orchestration.io_manager import StoreIOManager, duckdb_resource
from quality_pipeline.orchestration.jobs import pipelines_of
from quality_pipeline.orchestration.naming import STORE_KEY
from quality_pipeline.orchestration.schedules import contract_schedules
from quality_pipeline.orchestration.version_jobs import expiry_job, expiry_sensor, rollback_job
from quality_pipeline.project.graph import load_project
from quality_pipeline.project.model import Project
from quality_pipeline.project.modules import importing
from quality_pipeline.stores.urls import default_url


def load_pipeline(
    folder: str | os.PathLike[str],
    store: str | StoreIOManager | None = None,
    *,
    deps: Mapping[str, Sequence[Any]] | None = None,
    executor: dg.ExecutorDefinition | None = None,
) -> dg.Definitions:
    """The tables of a pipeline folder, or of a folder of them, as assets with checks, jobs, schedules and sensors.

    `store` is a URL or a `StoreIOManager`; by default QUALITY_PIPELINE_STORE, else warehouse.duckdb in `folder`.
    `deps` has, by table, the assets (or their keys) that must run before it, such as one that fetches its file.
    `executor` runs the steps of the pipeline's jobs; by default they share the run's process.
    """
    if importing.get():  # called by a file of the pipeline that is being loaded
        return dg.Definitions()
    project = load_project(folder)
    manager = store if isinstance(store, StoreIOManager) else _manager(store or default_url(project.folder))
    return _definitions(project, manager, {project.table(name).name: of for name, of in (deps or {}).items()}, executor)


def folder_definitions(project: Project, url: str) -> dg.Definitions:
    """For a command on a folder alone, whose functions are offered the resource `duckdb`."""
    offered = dg.Definitions(resources={"duckdb": duckdb_resource(_manager(url).open(), project.folder)})
    return dg.Definitions.merge(_definitions(project, _manager(url), {}, None), offered)


def _definitions(
    project: Project,
    manager: StoreIOManager,
    after: Mapping[str, Sequence[Any]],
    executor: dg.ExecutorDefinition | None,
) -> dg.Definitions:
    assets = [table_asset(project, table, after.get(name, ())) for name, table in project.tables.items()]
    assets += export_assets(project)
    tables = dg.Definitions(assets=assets, resources={STORE_KEY: manager})
    return dg.Definitions.merge(tables, _automation(project, assets, executor))


@cache
def _manager(url: str) -> StoreIOManager:
    """One object for one URL, as definitions merge only if their resources are the same."""
    return StoreIOManager(url=url)


def store_beside(workspace: Path) -> StoreIOManager:
    """The default store of a code location whose workspace.yaml is in `workspace`."""
    return _manager(default_url(workspace))


def _automation(project: Project, assets: Iterable[Any], executor: dg.ExecutorDefinition | None) -> dg.Definitions:
    """The jobs, schedules and sensors that keep a project's tables up to date unattended."""
    by_key = {key: definition for definition in assets for key in definition.keys}
    jobs: list[Any] = []
    schedules: list[dg.ScheduleDefinition] = []
    sensors = []
    for pipeline in pipelines_of(project):
        jobs += (own := pipeline.jobs(by_key, executor))
        schedules += contract_schedules(pipeline)
        sensors.append(arrival_sensor(pipeline, own))
    sensors.append(alert_sensor(project, [job.name for job in jobs]))
    expiry = expiry_job(project)
    jobs += [rollback_job(project), expiry]
    return dg.Definitions(
        jobs=jobs, schedules=schedules, sensors=[*sensors, expiry_sensor(project, expiry), condition_sensor(project)]
    )

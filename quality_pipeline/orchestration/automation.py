"""The jobs, schedules and sensors that keep a project's tables up to date unattended."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import dagster as dg

from quality_pipeline.orchestration.alert_sensor import alert_sensor
from quality_pipeline.orchestration.arrival_sensor import arrival_sensor
from quality_pipeline.orchestration.jobs import pipelines_of
from quality_pipeline.orchestration.schedules import contract_schedules
from quality_pipeline.orchestration.version_jobs import expiry_job, expiry_sensor, rollback_job
from quality_pipeline.project.model import Project


def automation(
    project: Project, assets: Iterable[dg.AssetsDefinition], executor: dg.ExecutorDefinition | None = None
) -> dg.Definitions:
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
    return dg.Definitions(jobs=jobs, schedules=schedules, sensors=[*sensors, expiry_sensor(project, expiry)])

"""Jobs that run in one process and are tagged with their resources, and requests to run them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import dagster as dg

from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.orchestration import settings
from quality_pipeline.orchestration.exports import export_keys
from quality_pipeline.orchestration.naming import QUIET_TAG, STORE_KEY, asset_key
from quality_pipeline.orchestration.open_partition import run_arguments
from quality_pipeline.orchestration.ownership import with_teams
from quality_pipeline.planning.run_planning import Calendar, PlannedRun, calendar_of
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.stores.store import Store

# The rest of a longer backlog follows at later ticks.
MAX_RUNS = 500

_names: dict[str, Path] = {}


class Pipeline:
    """Tables that are kept up to date together: a folder's, with those of any folder that they are linked to."""

    def __init__(self, name: str, project: Project) -> None:
        self.name, self.project = name, project
        self.job_names: dict[Calendar, str] = {}
        for table in sorted(project.tables.values(), key=lambda table: table.name):
            if (calendar := calendar_of(table)) not in self.job_names:
                usual = f"{name}_by_{calendar[0]}" if calendar else f"{name}_tables"
                self.job_names[calendar] = f"{usual}_{table.name}" if usual in self.job_names.values() else usual

    def jobs(
        self, assets: Mapping[dg.AssetKey, dg.AssetsDefinition], executor: dg.ExecutorDefinition | None
    ) -> list[Any]:
        """A Dagster job has one set of partitions, so there is a job for each. All take the unpartitioned tables."""
        jobs = []
        for calendar, name in self.job_names.items():
            keys = _keys(table for table in self.project.tables.values() if calendar_of(table) in (None, calendar))
            what = f"one {calendar[0]} ({calendar[1]}) and the" if calendar else "the"
            description = f"Builds {what} unpartitioned tables of {self.name}, skipping what is unchanged."
            jobs.append(_job(name, {key: assets[key] for key in keys}, description, executor_def=executor))
        return jobs

    def requests(self, runs: Sequence[PlannedRun], now: datetime, *, scheduled: bool = False) -> list[dg.RunRequest]:
        """A schedule has one job, and its run keys last for one tick. A sensor's would last for ever."""
        return [
            dg.RunRequest(
                job_name=None if scheduled else self.job_names[run.calendar],
                run_key=(run.partition or "unpartitioned") if scheduled else None,
                asset_selection=_keys(part.table for part in run.parts),
                **run_arguments(run.partition, run.window, now, {QUIET_TAG: str(settings.quiet_seconds())}),
            )
            for run in runs[:MAX_RUNS]
        ]


def _keys(tables: Iterable[TableSpec]) -> list[dg.AssetKey]:
    """A table's exports run whenever it does."""
    return [key for table in tables for key in (asset_key(table), *export_keys(table))]


def pipelines_of(project: Project) -> list[Pipeline]:
    linked = {table.pipeline_folder: {table.pipeline_folder} for table in project.tables.values()}
    for table in project.tables.values():
        for parent in table.dependencies:
            joined = linked[table.pipeline_folder] | linked[project.tables[parent].pipeline_folder]
            linked |= dict.fromkeys(joined, joined)
    return [
        Pipeline(
            name_of(first),
            replace(project, tables={n: t for n, t in project.tables.items() if t.pipeline_folder in linked[first]}),
        )
        for first in sorted({min(folders) for folders in linked.values()})
    ]


def name_of(folder: Path) -> str:
    """The folder's name, with as many of its parents' as set it apart from a folder that was loaded before it."""
    words = [re.sub("[^A-Za-z0-9_]", "_", part) for part in folder.parts]
    names = ["_".join(words[-count:]) for count in range(1, len(words) + 1)]
    names += [f"{names[0]}_{len(_names)}"]
    return next(name for name in names if _names.setdefault(name, folder) == folder)


def job(defs: dg.Definitions, name: str, *, description: str, select: str = "*", **options: Any) -> Any:
    """An asset job over `select` that runs in one process and has a tag `resource/KEY` for each resource it uses.

    `options` go to `dg.define_asset_job`.
    """
    return _job(name, selected(defs, select), description, **options)


def selected(defs: dg.Definitions, select: str) -> dict[dg.AssetKey, dg.AssetsDefinition]:
    assets = [found for found in defs.assets or () if isinstance(found, dg.AssetsDefinition) and found.is_executable]
    owners = {key: found for found in assets for key in found.keys}
    try:
        keys = dg.AssetSelection.from_string(with_teams(select)).resolve(assets) & owners.keys()
    except dg.DagsterError:
        keys = set()
    if not keys:
        names = (key.to_user_string() for key in owners)
        raise ProjectError(f"`{select}` selects no table. {did_you_mean(select.strip('+* '), names)}")
    return {key: owners[key] for key in sorted(keys)}


def resource_tags(keys: Iterable[str]) -> dict[str, str]:
    return {f"resource/{key}": "true" for key in sorted(keys)}


def impatient_store(context: dg.SensorEvaluationContext | dg.ScheduleEvaluationContext, seconds: float) -> Store:
    """The store, giving up with `StoreBusy` after `seconds`: a tick has a minute, and a build may take hours."""
    store: Store = getattr(context.resources, STORE_KEY).open(lambda message: None)
    store.options = replace(store.options, wait=seconds)
    return store


def _job(name: str, assets: Mapping[dg.AssetKey, dg.AssetsDefinition], description: str, **options: Any) -> Any:
    keys = {key for definition in assets.values() for key in definition.required_resource_keys}
    options["tags"] = resource_tags(keys) | options.get("tags", {})
    if options.get("run_tags"):  # these replace `tags` on a run
        options["run_tags"] = resource_tags(keys) | options["run_tags"]
    # A process for each step costs two seconds, and the engines already use every core.
    options["executor_def"] = options.get("executor_def") or dg.in_process_executor
    return dg.define_asset_job(name, dg.AssetSelection.assets(*assets), description=description, **options)

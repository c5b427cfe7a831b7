"""`load_pipeline`: a folder as Dagster definitions."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

import dagster as dg

from quality_pipeline.orchestration.assets import STORE_KEY, table_asset
from quality_pipeline.orchestration.io_manager import StoreIOManager
from quality_pipeline.project.graph import load_project
from quality_pipeline.project.modules import importing
from quality_pipeline.stores.urls import STORE_VARIABLE, default_url


def load_pipeline(folder: str | os.PathLike[str], store: str | StoreIOManager | None = None) -> dg.Definitions:
    """The tables of a pipeline folder, or of a folder of them, as assets with their checks.

    `store` is a URL or a `StoreIOManager`; by default QUALITY_PIPELINE_STORE, else warehouse.duckdb in `folder`.
    """
    if importing.get():  # called by a file of the pipeline that is being loaded
        return dg.Definitions()
    project = load_project(folder)
    manager = (
        store if isinstance(store, StoreIOManager) else _manager(store or default_url(project.folder), store is None)
    )
    assets = [table_asset(project, table) for table in project.tables.values()]
    return dg.Definitions(assets=assets, resources={STORE_KEY: manager})


@cache
def _manager(url: str, by_default: bool) -> StoreIOManager:
    """One object for one URL, as definitions merge only if their resources are the same."""
    # A URL from the environment may hold a password, which must not become part of what Dagster shows and keeps.
    from_environment = by_default and os.environ.get(STORE_VARIABLE) == url and "@" in url
    return StoreIOManager(url=dg.EnvVar(STORE_VARIABLE) if from_environment else url)


def store_beside(workspace: Path) -> StoreIOManager:
    """The default store of a code location whose workspace.yaml is in `workspace`."""
    return _manager(default_url(workspace), True)

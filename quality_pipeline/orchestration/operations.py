"""`versions`, `rollback`, `waive`, `replay` and `drop` for Python, on a pipeline's folder or its definitions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from quality_pipeline.errors import ProjectError
from quality_pipeline.orchestration.code_location import CodeLocation
from quality_pipeline.orchestration.direct_invocation import completed
from quality_pipeline.orchestration.folder_location import FolderLocation
from quality_pipeline.project.graph import load_project
from quality_pipeline.results import TableResult
from quality_pipeline.runner import dropping, waiving
from quality_pipeline.runner import replay as replaying
from quality_pipeline.runner.rollback import results_with_exports, roll_back
from quality_pipeline.stores.versions import TableVersion, Versions

if TYPE_CHECKING:
    import dagster as dg

Pipeline: TypeAlias = "str | os.PathLike[str] | dg.Definitions | CodeLocation"


def versions(
    pipeline: Pipeline, table: str, *, partition: str | None = None, store: str | None = None
) -> list[TableVersion]:
    """The versions of a table, or of one partition, newest first."""
    code = location_of(pipeline, store)
    with code.store().session(read_only=True) as session:
        states = session.states(table)
    name = table if states else code.table(table)[1].name
    return Versions(name, states, datetime.now(UTC), partition).listed()


def rollback(
    pipeline: Pipeline,
    table: str | Sequence[str],
    *,
    reason: str,
    to: int | None = None,
    partition: str | None = None,
    store: str | None = None,
    run_config: Mapping[str, Any] | None = None,
    user: str | None = None,
) -> list[TableResult]:
    """Publish an earlier version again, by default the previous one, with all that was built from the table.

    If one of them fails its gate or cannot be built, nothing changes and `DataQualityError` is raised.
    """
    results = attempt_rollback(location_of(pipeline, store), table, reason, to, partition, run_config or {}, user)
    for result in sorted(results, key=lambda result: result.outcome == "blocked"):
        result.raise_for_failures()
    return results


def attempt_rollback(
    code: CodeLocation,
    table: str | Sequence[str],
    reason: str,
    to: int | None,
    partition: str | None,
    run_config: Mapping[str, Any],
    user: str | None = None,
) -> list[TableResult]:
    """`rollback`, with failures among the results."""
    tables, store = [table] if isinstance(table, str) else list(table), code.store()
    if not tables:
        raise ProjectError("Name the table to roll back.")
    complete = partial(completed, resources=code.resources, run_config=run_config)
    project, _ = code.table(tables[0])
    attempts = roll_back(
        project, store, tables, reason=reason, to=to, partition=partition, user=user, complete=complete
    )
    return results_with_exports(attempts, store)


def waive(
    pipeline: Pipeline,
    table: str,
    check: str,
    *,
    reason: str,
    partition: str | None = None,
    store: str | None = None,
    user: str | None = None,
) -> None:
    """Let the table's latest rejected candidate past this check. The next build publishes it."""
    code = location_of(pipeline, store)
    project, _ = code.table(table)
    waiving.waive(project, code.store(), table, check, reason=reason, partition=partition, user=user)


def replay(
    pipeline: Pipeline,
    table: str,
    *,
    file: str | os.PathLike[str] | None = None,
    store: str | None = None,
    run_config: Mapping[str, Any] | None = None,
) -> list[TableResult]:
    """Offer a growing table's quarantined rows, or their corrections in a `file`, as a batch.

    What passes leaves the quarantine. If the batch is rejected, `DataQualityError` is raised.
    """
    results = attempt_replay(location_of(pipeline, store), table, Path(file) if file else None, run_config or {})
    for result in results:
        result.raise_for_failures()
    return results


def attempt_replay(
    code: CodeLocation, table: str, file: Path | None, run_config: Mapping[str, Any]
) -> list[TableResult]:
    """`replay`, with failures among the results."""
    store, complete = code.store(), partial(completed, resources=code.resources, run_config=run_config)
    attempts = replaying.replay(code.table(table)[0], store, table, file, complete)
    return results_with_exports(attempts, store)


def drop(pipeline: Pipeline, table: str, *, versions: bool = False, store: str | None = None) -> None:
    """Remove a table that the pipeline has published, or with `versions` only its earlier versions."""
    code = location_of(pipeline, store)
    dropping.drop(code.projects, code.store(), table, versions_only=versions)


def location_of(pipeline: Pipeline, store: str | None = None) -> CodeLocation:
    """A folder on a store, or definitions on their own."""
    if isinstance(pipeline, CodeLocation):
        return pipeline
    if isinstance(pipeline, str | os.PathLike):
        if not (folder := FolderLocation(load_project(pipeline), store)).needs_dagster:
            return folder
        pipeline = folder.definitions
    elif store:
        raise ProjectError("Definitions have their own store. Leave out `store`, or give the pipeline's folder.")
    from quality_pipeline.orchestration.dagster_location import DagsterLocation

    return DagsterLocation(pipeline)

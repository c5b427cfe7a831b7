"""`versions`, `rollback`, `waive`, `replay` and `drop` for Python, on a pipeline's folder or its definitions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from quality_pipeline.errors import ProjectError
from quality_pipeline.orchestration.direct_invocation import completed
from quality_pipeline.orchestration.io_manager import duckdb_resource
from quality_pipeline.orchestration.naming import projects_of, store_of, table_named
from quality_pipeline.orchestration.pipeline import load_pipeline
from quality_pipeline.results import TableResult
from quality_pipeline.runner import dropping, waiving
from quality_pipeline.runner import replay as replaying
from quality_pipeline.runner.rollback import results_with_exports, roll_back
from quality_pipeline.stores.versions import TableVersion, Versions

Pipeline = str | os.PathLike[str] | dg.Definitions


def versions(
    pipeline: Pipeline, table: str, *, partition: str | None = None, store: str | None = None
) -> list[TableVersion]:
    """The versions of a table, or of one partition, newest first."""
    defs = _definitions(pipeline, store)
    with store_of(defs).session(read_only=True) as session:
        states = session.states(table)
    name = table if states else table_named(defs, table)[1].name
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
    results = attempt_rollback(_definitions(pipeline, store), table, reason, to, partition, run_config or {}, user)
    for result in sorted(results, key=lambda result: result.outcome == "blocked"):
        result.raise_for_failures()
    return results


def attempt_rollback(
    defs: dg.Definitions,
    table: str | Sequence[str],
    reason: str,
    to: int | None,
    partition: str | None,
    run_config: Mapping[str, Any],
    user: str | None = None,
) -> list[TableResult]:
    """`rollback`, with failures among the results."""
    tables, store = [table] if isinstance(table, str) else list(table), store_of(defs)
    if not tables:
        raise ProjectError("Name the table to roll back.")
    complete = partial(completed, resources=defs.resources or {}, run_config=run_config)
    project, _ = table_named(defs, tables[0])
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
    defs = _definitions(pipeline, store)
    project, _ = table_named(defs, table)
    waiving.waive(project, store_of(defs), table, check, reason=reason, partition=partition, user=user)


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
    results = attempt_replay(_definitions(pipeline, store), table, Path(file) if file else None, run_config or {})
    for result in results:
        result.raise_for_failures()
    return results


def attempt_replay(
    defs: dg.Definitions, table: str, file: Path | None, run_config: Mapping[str, Any]
) -> list[TableResult]:
    """`replay`, with failures among the results."""
    store, complete = store_of(defs), partial(completed, resources=defs.resources or {}, run_config=run_config)
    attempts = replaying.replay(table_named(defs, table)[0], store, table, file, complete)
    return results_with_exports(attempts, store)


def drop(pipeline: Pipeline, table: str, *, versions: bool = False, store: str | None = None) -> None:
    """Remove a table that the pipeline has published, or with `versions` only its earlier versions."""
    defs = _definitions(pipeline, store)
    dropping.drop(projects_of(defs), store_of(defs), table, versions_only=versions)


def _definitions(pipeline: Pipeline, store: str | None) -> dg.Definitions:
    if isinstance(pipeline, dg.Definitions):
        if store:
            raise ProjectError("Definitions have their own store. Leave out `store`, or give the pipeline's folder.")
        return pipeline
    defs = load_pipeline(pipeline, store)
    return dg.Definitions.merge(
        defs, dg.Definitions(resources={"duckdb": duckdb_resource(store_of(defs), Path(pipeline))})
    )

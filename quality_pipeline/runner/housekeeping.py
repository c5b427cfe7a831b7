"""What a store holds of a pipeline that no build of a table attends to: expired versions, and undeclared tables."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.names import NameSet
from quality_pipeline.project.model import Project
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.version_log import expire, expiry_is_due


class Leftovers(NamedTuple):
    """The tables that the pipeline has published and no longer declares, and those with versions to expire."""

    undeclared: list[str]
    expiring: list[str]

    @property
    def notice(self) -> str | None:
        if not self.undeclared:
            return None
        return (
            f"Published once and no longer declared: {', '.join(self.undeclared)}. Readers still see the last rows; "
            "`quality-pipeline drop TABLE` removes them."
        )


def tidy(projects: Iterable[Project], store: Store, now: datetime) -> None:
    """After a build, which this cannot fail: expire versions, and mention the undeclared tables."""
    try:
        left = leftovers(projects, store, now)
        if left.notice:
            store.options.say(left.notice)
        for table in left.expiring:
            expire(store, table, now)
    except QualityPipelineError as error:
        store.options.say(f"Expired versions may be left until the next build: {error}")


def leftovers(projects: Iterable[Project], store: Store, now: datetime) -> Leftovers:
    tables = [table for project in projects for table in project.tables.values()]
    declared, pipelines = NameSet(table.name for table in tables), {table.pipeline for table in tables}
    if not tables or not store.exists():
        return Leftovers([], [])
    with store.session(read_only=True) as session:
        states = [s for s in session.table_states(declared) if s.version and s.version.pipeline in pipelines]
        undeclared = [state.table for state in states if state.table not in declared and session.exists(state.table)]
    return Leftovers(sorted(undeclared), [state.table for state in states if expiry_is_due(state, now)])

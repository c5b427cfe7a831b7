"""A pipeline's folder as a code location.

Importing Dagster takes longer than most commands, so the folder is not made into definitions unless it needs them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from quality_pipeline.orchestration.code_location import Asset, CodeLocation
from quality_pipeline.orchestration.keys import Key, export_key, op_name, table_key, writer_key
from quality_pipeline.planning.run_planning import calendar_of
from quality_pipeline.project.model import Project
from quality_pipeline.runner.export import exports_of
from quality_pipeline.runner.observer import Observer
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.urls import default_url, options_from, store_with

if TYPE_CHECKING:
    import dagster as dg


class FolderLocation(CodeLocation):
    """A pipeline's folder on the store at `url`, by default that of the environment or the folder."""

    def __init__(self, project: Project, url: str | None = None) -> None:
        self._project, self._url = project, url or default_url(project.folder)

    @property
    def needs_dagster(self) -> bool:
        """Whether it has what only Dagster can provide or vouch for, or names that Dagster would refuse."""
        ops = [asset.op for asset in self._declared()]
        return len(set(ops)) < len(ops) or any(
            table.contract.schedule or any(function.provided or function.configs for function in table.functions)
            for table in self._project.tables.values()
        )

    @cached_property
    def assets(self) -> dict[Key, Asset]:
        declared = {asset.key: asset for asset in self._declared()}
        order, keys = TopologicalSorter({key: asset.parents for key, asset in declared.items()}), list[Key]()
        order.prepare()
        while level := sorted(order.get_ready()):
            keys += level
            order.done(*level)
        return {key: declared.get(key) or Asset(key) for key in keys}

    @cached_property
    def definitions(self) -> dg.Definitions:
        from quality_pipeline.orchestration.pipeline import folder_definitions

        return folder_definitions(self._project, self._url)

    def store(self, observer: Observer | None = None, schema: str | None = None) -> Store:
        options = options_from(schema, None)
        return store_with(self._url, replace(options, say=observer.waiting) if observer else options)

    def _declared(self) -> Iterator[Asset]:
        project = self._project
        for table in project.tables.values():
            key, parents = table_key(table), [table_key(project.tables[name]) for name in table.dependencies]
            parents += [writer_key(table)] if table.contract.external else []
            yield Asset(key, frozenset(parents), op_name(table), calendar_of(table), table=(project, table))
            for export in exports_of(table):
                own = export_key(export)
                yield Asset(own, frozenset([key]), "__".join(own), export=(project, export))

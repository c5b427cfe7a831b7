"""Building tables in a throw-away store, with no way from there to the configured one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.project.model import TableSpec
from quality_pipeline.project.notebook_pages import NOTEBOOKS_VARIABLE
from quality_pipeline.project.notebooks import Notebook
from quality_pipeline.runner.groups import Scope
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.duckdb_store import DuckDBStore
from quality_pipeline.stores.records import ABSENT, State
from quality_pipeline.stores.store import Change, StoreOptions
from quality_pipeline.stores.urls import SCHEMA_VARIABLE, STORE_VARIABLE, confined_to


class Sandbox:
    """A DuckDB store in `folder`. Only the gate runs in it, so no export is written and no alert is sent."""

    def __init__(self, folder: Path, observer: Observer | None = None) -> None:
        self.folder = folder
        self.store = DuckDBStore(f"duckdb:///{folder / 'sandbox.duckdb'}", StoreOptions())
        self.runner = Runner(self.store, observer)

    def held_open(self, tables: Iterable[TableSpec]) -> AbstractContextManager[object]:
        """Opening the file takes longer than building a small table, so it stays open, unless others may need it."""
        functions = (function for table in tables for function in table.functions)
        if any(
            function.resources or function.code.volatile_reason or isinstance(function, Notebook)
            for function in functions
        ):
            return nullcontext()
        return duckdb.connect(self.store.path)

    def build(
        self, requests: Sequence[Request], resources: Callable[[TableSpec], Mapping[str, Any]]
    ) -> Iterator[Attempt]:
        """Each in its turn, whether or not it has changed. `resources` gives those of a table's functions."""
        given = {request.place: replace(request, flags=Flags(force=True)) for request in requests}

        def complete(asked: Request) -> AbstractContextManager[Request]:
            request, table = given[asked.place], asked.table
            if not any(function.provided for function in table.functions):
                return nullcontext(request)
            from quality_pipeline.orchestration.direct_invocation import provided

            return provided(request, {**self._defaults(table, resources(table)), **resources(table)})

        self.runner.scope = replace(Scope.of(requests, complete), closed=True)
        for request in requests:
            with self._isolated(), complete(request) as own:
                attempt = self.runner.build(own)
            yield attempt

    def close(self, request: Request) -> None:
        """Note that a partition has no rows, unless it has some from before."""
        name, key = request.table.name, request.partition
        with self.store.session() as session:
            if not session.states(name, [key]):
                session.commit(Change(states=[State(table=name, partition=key, version=ABSENT)]))

    def twin(self, kind: Any) -> Any | None:
        """A resource of this class on the sandbox's store, if the class is one that opens stores."""
        import dagster_duckdb

        from quality_pipeline.orchestration.io_manager import DuckDBResource, StoreIOManager

        if kind in (DuckDBResource, dagster_duckdb.DuckDBResource):
            return kind(database=str(self.store.path))
        return StoreIOManager(url=self.store.url) if kind is StoreIOManager else None

    def _defaults(self, table: TableSpec, given: Mapping[str, Any]) -> dict[str, Any]:
        wanted = {name: function.provided[name] for function in table.functions for name in function.resources}
        twins = {name: self.twin(kind) for name, kind in wanted.items() if name not in given}
        for name in (name for name, twin in twins.items() if twin is None):
            raise ProjectError(
                f"{table.name} uses the resource `{name}`, and tests get none of the configured ones. "
                f'Give one that stands in for it: resources={{"{name}": ...}}.'
            )
        return twins

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        variables = {STORE_VARIABLE: self.store.url, SCHEMA_VARIABLE: "", NOTEBOOKS_VARIABLE: str(self.folder)}
        from unittest import mock  # slow to import, and every build imports this module

        with mock.patch.dict(os.environ, variables), confined_to(self.store.url):
            yield

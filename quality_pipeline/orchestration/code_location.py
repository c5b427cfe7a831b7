"""What a command works on: a graph of assets, and their store."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.ownership import Ownership
from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.names import NameMap
from quality_pipeline.orchestration.keys import Key
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.runner.export import Export, exports_of
from quality_pipeline.runner.observer import Observer
from quality_pipeline.stores.store import Store

if TYPE_CHECKING:
    import dagster as dg


@dataclass(frozen=True)
class Asset:
    """One node of the graph: a gated `table`, an `export` of one, or the user's own. Without an `op` nothing makes it.

    Assets with the same partitions have equal `calendar`s. `own_checks`: the user has asset checks on it.
    """

    key: Key
    parents: frozenset[Key] = frozenset()
    op: str = ""
    calendar: Hashable = None
    table: tuple[Project, TableSpec] | None = None
    export: tuple[Project, Export] | None = None
    own_checks: bool = False

    @property
    def label(self) -> str:
        return "/".join(self.key)


class CodeLocation(ABC):
    """Pipelines with their store. `default_schema` is that of `--defer`, where "" is the store's own default."""

    default_schema: str | None = None

    @property
    @abstractmethod
    def assets(self) -> Mapping[Key, Asset]:
        """In build order: by depth, and then by key."""

    @property
    @abstractmethod
    def definitions(self) -> dg.Definitions: ...

    @property
    def resources(self) -> Mapping[str, Any]:
        """Those that its functions may take."""
        return {}

    @abstractmethod
    def store(self, observer: Observer | None = None, schema: str | None = None) -> Store:
        """In its own schema, unless another is given. The observer hears what it is waiting for."""

    @cached_property
    def tables(self) -> NameMap[tuple[Project, TableSpec]]:
        """The gated ones, by name."""
        return NameMap((asset.table[1].name, asset.table) for asset in self.assets.values() if asset.table)

    @property
    def projects(self) -> list[Project]:
        return list(dict.fromkeys(project for project, _ in self.tables.values()))

    @property
    def ownerships(self) -> dict[str, Ownership]:
        """Of each gated table and export, by its name in a build's results."""
        return {
            name: table.contract.ownership
            for _, table in self.tables.values()
            for name in (table.name, *(export.label for export in exports_of(table)))
        }

    def table(self, name: str) -> tuple[Project, TableSpec]:
        if name not in self.tables:
            raise ProjectError(f"There is no table `{name}`. {did_you_mean(name, self.tables)}")
        return self.tables[name]

    def selected(self, select: str | None) -> set[Key]:
        """The assets to build for a text in Dagster's selection syntax. Without one, all."""
        runnable = {asset.label: key for key, asset in self.assets.items() if asset.op}
        if not select:
            return set(runnable.values())
        chosen: set[Key] = set()
        # A comma is not part of the syntax, but Dagster's own commands take a list so.
        for part in select.split(","):
            if part.strip() in runnable:
                keys = {runnable[part.strip()]}
            else:
                from quality_pipeline.orchestration.naming import keys_matching

                keys = keys_matching(part.strip(), self.definitions)
            if not (keys := {*keys, *(("audited", "__".join(key)) for key in keys)}.intersection(runnable.values())):
                raise ProjectError(f"--select {part} matches no table. {did_you_mean(part.strip('+* '), runnable)}")
            chosen |= keys
        return chosen

    def upstream(self, keys: Iterable[Key]) -> set[Key]:
        """These, and all that they read however indirectly."""
        found = set(keys)
        for asset in reversed([*self.assets.values()]):
            found |= asset.parents if asset.key in found else set()
        return found

    def downstream(self, key: Key) -> list[Asset]:
        """All that read it however indirectly, in build order."""
        found = {key: self.assets[key]}
        for asset in self.assets.values():
            if not found.keys().isdisjoint(asset.parents):
                found[asset.key] = asset
        return [*found.values()][1:]

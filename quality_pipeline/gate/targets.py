"""Refusing to publish over what must not be lost: a source, another's table, or partitions that would not fit."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain
from pathlib import Path

from quality_pipeline.contracts.reading import PARTITION_FIELD, FileSource, TableSource
from quality_pipeline.errors import SourceError, StoreError
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Request
from quality_pipeline.names import NameMap, folded, same_name
from quality_pipeline.project.model import Project, TableSpec, shown
from quality_pipeline.project.source_files import source_pattern, source_store
from quality_pipeline.sources.paths import matches
from quality_pipeline.sources.places import Place, full_path, place_of, real
from quality_pipeline.stores.store import Store, quarantine_name


def refuse_unsafe_target(request: Request, reader: Reader) -> None:
    table, store = request.table, reader.transaction.store
    if source := _source_at(request, store):
        raise StoreError(
            f"Publishing {table.name} to {store.url} would write over the source of {shown(source.file)}. "
            "Use another store, or rename the table."
        )
    version = reader.state(table.name).version
    owned = {
        table.name: version is not None,
        quarantine_name(table.name): version is not None and version.may_own_quarantine,
    }
    for name, ours in owned.items():
        if not ours and not request.flags.adopt and reader.exists(name):
            raise StoreError(
                f"{store.url} already has a table {name}, which this toolkit did not write. Pass --adopt (in Dagster, "
                "the run tag quality_pipeline/adopt=true) to replace it, or declare it with `external: true`."
            )
    if not version or not version.columns or not reader.exists(table.name):
        return
    partitions = table.contract.partitions
    layout = partitions.layout if partitions else None
    change = None
    if layout != version.layout:
        change = f"is stored {version.layout or 'whole'}, and its contract now says {layout or 'whole'}"
    stored = NameMap(version.types if partitions else {})
    for column in table.contract.columns.values():
        if column.type and stored.get(column.name, column.type) != column.type:
            change = f"has {column.name} as {stored[column.name]} in its published partitions, not {column.type}"
    if change:
        raise StoreError(
            f"{table.name} {change}. To build it afresh, drop it first: `quality-pipeline drop {table.name}`."
        )


def refuse_unsafe_export(project: Project, store: Store, target: Place) -> None:
    """Not even --adopt lets an export replace a source or a part of the store."""
    for table in project.tables.values():
        if _holds(store.paths(table.name), target):
            raise StoreError(f"{shown(target)} is where the store keeps {table.name}. Export to another place.")
        source = table.contract.source
        with suppress(SourceError):  # reported when that table is built
            if isinstance(source, TableSource):
                is_source = _holds(source_store(table).paths(source.table), target)
            else:
                is_source = bool(source) and matches(full_path(target).parts, _source_parts(table))
            if is_source:
                raise StoreError(f"{shown(target)} matches the source of {shown(table.file)}. Export to another place.")


def _holds(places: list[Path], file: Place) -> bool:
    return any(place.resolve() in (file, file.parent) for place in places)


def _source_parts(table: TableSpec) -> tuple[str, ...]:
    pattern = source_pattern(table, None)
    place = place_of(PARTITION_FIELD.sub("*", pattern))
    path = full_path(real(table.file.parent / place) if isinstance(place, Path) else place)
    is_folder = (isinstance(place, Path) and os.path.isdir(path)) or (not path.suffix and "*" not in pattern)
    return (*path.parts, "**") if is_folder else path.parts


def _source_at(request: Request, store: Store) -> TableSpec | None:
    """The table whose source lies where the requested one would be published."""
    name, tables = request.table.name, request.project.tables.values()
    places = (_read_from(request.project, request.now, path.resolve(), not path.suffix) for path in store.paths(name))
    return next(chain(filter(None, places), (table for table in tables if _is_source_table(table, name, store))), None)


@lru_cache(maxsize=64)
def _read_from(project: Project, now: datetime, path: Path, is_folder: bool) -> TableSpec | None:
    """The table whose files match a file, or may lie in a folder."""
    for table, parts in _file_sources(project, now):
        if matches(path.parts, parts) or (is_folder and matches(path.parts, parts[:-1])):
            return table
    return None


@lru_cache(maxsize=8)
def _file_sources(project: Project, now: datetime) -> list[tuple[TableSpec, tuple[str, ...]]]:
    """Looked up once for the run that began `now`, and not for each of its tables."""
    found = []
    for table in (table for table in project.tables.values() if isinstance(table.contract.source, FileSource)):
        with suppress(SourceError, StoreError):  # reported when that table is built
            found.append((table, _source_parts(table)))
    return found


def _is_source_table(table: TableSpec, target: str, store: Store) -> bool:
    if not isinstance(source := table.contract.source, TableSource):
        return False
    schema, _, name = folded(source.table).rpartition(".")
    own = folded(store.options.schema or "")
    same_schema = schema == own or {schema, own} <= {"", "main", "public", "default"}
    try:
        return same_name(name, target) and same_schema and source_store(table).url == store.url
    except (SourceError, StoreError):
        return False  # reported when that table is built

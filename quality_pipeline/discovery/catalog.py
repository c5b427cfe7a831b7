"""The primary and foreign keys that a SQLite or DuckDB database declares."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

from quality_pipeline.discovery.inputs import Dataset
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.urls import local_path, open_store


@dataclass(frozen=True)
class ForeignKey:
    """A foreign key that a database declares. No `to` means the parent's primary key."""

    columns: tuple[str, ...]
    table: str
    to: tuple[str, ...]


def declared_keys(source: Dataset) -> tuple[tuple[str, ...], list[ForeignKey]]:
    table = DUCKDB.text(source.table or "")
    if source.table and source.place.startswith("sqlite"):
        from quality_pipeline.stores.sqlite.engine import SqliteFile

        with closing(SqliteFile(local_path(source.place), StoreOptions(), read_only=True)) as file:
            primary = file.fetch(f"SELECT name FROM pragma_table_info({table}) WHERE pk ORDER BY pk")
            parts = file.fetch(
                f'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list({table}) ORDER BY id, seq'
            )
        keys = [list(zip(*rows, strict=True)) for _, rows in groupby(parts, lambda row: row[0])]
        foreign = [ForeignKey(columns, parent[0], tuple(filter(None, to))) for _, parent, columns, to in keys]
        return tuple(name for (name,) in primary), foreign
    if source.table and source.place.startswith("duckdb"):
        with open_store(source.place).session(read_only=True) as session:
            found = session.engine.fetch(
                "SELECT constraint_column_names, referenced_table, referenced_column_names FROM duckdb_constraints() "
                f"WHERE table_name = {table} AND schema_name = 'main' AND constraint_type LIKE '% KEY'"
            )
        foreign = [ForeignKey(tuple(columns), parent, tuple(to)) for columns, parent, to in found if parent]
        return next((tuple(columns) for columns, parent, _ in found if not parent), ()), foreign
    return (), []

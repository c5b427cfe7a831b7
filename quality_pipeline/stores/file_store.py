"""What the DuckDB and SQLite stores share: one database file, with a folder of locks beside it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path

from quality_pipeline.errors import StoreError
from quality_pipeline.names import folded
from quality_pipeline.stores.store import Store, StoreOptions
from quality_pipeline.stores.waiting import file_lock


class FileStore(Store):
    """A store in one database file. `schema` is the tables' own within the file."""

    def __init__(self, url: str, options: StoreOptions, path: Path, schema: str = "main") -> None:
        self.url, self.options, self.path, self._schema = url, options, path, schema
        self._locks = path.with_name(path.name + ".locks")

    def exists(self) -> bool:
        return self.path.exists()

    def paths(self, table: str) -> list[Path]:
        return [self.path]

    def lock(self, table: str) -> AbstractContextManager[object]:
        name = folded(f"{self._schema}.{table}").replace("/", "_")
        return file_lock(self._locks / name, f"another run that is writing {table} in {self.path}", self.options)

    def _require_file(self) -> None:
        if not self.exists():
            raise StoreError(f"{self.path} does not exist. Check the store's URL, or build it first.")

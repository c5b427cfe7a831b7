"""The `parquet:///DIR` store."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from quality_pipeline.stores.dialect import DUCKDB
from quality_pipeline.stores.duckdb_engine import DuckDB
from quality_pipeline.stores.engine import Relation
from quality_pipeline.stores.folder_store import FolderSession, FolderStore


def write_parquet(engine: DuckDB, rows: Relation, path: Path) -> None:
    engine.execute(f"COPY (SELECT * FROM {rows.sql} AS t) TO {engine.dialect.text(str(path))} (FORMAT parquet)")


class ParquetSession(FolderSession):
    suffix = ".parquet"

    def _read(self, files: Sequence[Path]) -> Relation:
        return self.engine.relation(DUCKDB.parquet(files))

    def _write(self, rows: Relation, staged: Path, target: Path) -> None:
        write_parquet(self.engine, rows, staged)


class ParquetStore(FolderStore):
    sessions = ParquetSession

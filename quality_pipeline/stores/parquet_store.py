"""The `parquet:///DIR` store."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.folder_store import FolderSession, FolderStore


def write_parquet(engine: DuckDB, rows: Relation, path: Path) -> None:
    for name in (name for name, kind in rows.columns.items() if kind.native == "INTERVAL"):
        column = DUCKDB.name(name)
        if engine.count(rows.where(f"microsecond({column}) % 1000 <> 0 OR {column} < INTERVAL 0 SECONDS")):
            raise StoreError(f"Parquet cannot hold {name}: it has durations below 0 or finer than 1 ms. Give seconds.")
    engine.execute(f"COPY (SELECT * FROM {rows.sql} AS t) TO {engine.dialect.text(str(path))} (FORMAT parquet)")


class ParquetSession(FolderSession):
    """An open folder of Parquet files."""

    suffix = ".parquet"

    def _read(self, files: Sequence[Path]) -> Relation:
        return self.engine.relation(DUCKDB.parquet(files))

    def _write(self, rows: Relation, file: Path | None, staged: Path, target: Path) -> None:
        if not file:
            return write_parquet(self.engine, rows, staged)
        shutil.copyfile(file, staged)
        # The audit may have skipped pages, and a damaged one must fail here rather than at a reader.
        self.engine.execute(f"SELECT last(COLUMNS(*)) FROM {DUCKDB.parquet([staged])}")


class ParquetStore(FolderStore):
    """A folder with a Parquet file for each table or partition."""

    sessions = ParquetSession

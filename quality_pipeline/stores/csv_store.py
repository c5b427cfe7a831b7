"""The `csv:///DIR` store. An empty cell is missing and `""` is empty text; types are kept in `_quality/types`."""

from __future__ import annotations

import csv
import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from quality_pipeline.atomic import replacing
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.stores.file_names import partition_file, rename_portably
from quality_pipeline.stores.folder_commits import FolderCommit
from quality_pipeline.stores.folder_store import RECORDS, FolderSession, FolderStore
from quality_pipeline.stores.records import FORMAT
from quality_pipeline.stores.store import OutsideTable

_DIALECT = "header = true, delim = ',', quote = '\"', escape = '\"', comment = '', hive_partitioning = false"
_LONGEST_LINE = 32_000_000


def write_csv(engine: DuckDB, rows: Relation, path: Path) -> None:
    engine.execute(f"COPY (SELECT * FROM {rows.sql} AS t) TO {DUCKDB.text(str(path))} (FORMAT csv, HEADER true)")


class CsvSession(FolderSession):
    """An open folder of CSV files."""

    suffix = ".csv"

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        files = self._files(name)
        return OutsideTable(files=files) if files and not self._types(files[0]) else super().outside(name, typed)

    def _read(self, files: Sequence[Path]) -> Relation:
        # DuckDB takes a file that it has not sniffed for 42 rows, and would hold all of it to find a few keys.
        self.engine.keep_join_sides()
        groups = [self._read_alike(list(alike), types) for types, alike in groupby(files, self._types)]
        return self.engine.relation(f"({' UNION ALL BY NAME '.join(f'SELECT * FROM {group}' for group in groups)})")

    def _read_alike(self, files: list[Path], types: list[list[str]] | None) -> str:
        paths = ", ".join(map(DUCKDB.path, files))
        if not types:
            return f"read_csv([{paths}], {_DIALECT}, skip = 0, all_varchar = true, union_by_name = true)"
        columns = ", ".join(f"{DUCKDB.text(n)}: {DUCKDB.text(DUCKDB.type(ColumnType.recorded(t)))}" for n, t in types)
        return (
            f"read_csv([{paths}], {_DIALECT}, auto_detect = false, columns = {{{columns}}}, new_line = '\\n', "
            f"allow_quoted_nulls = false, max_line_size = {_LONGEST_LINE}, buffer_size = {_LONGEST_LINE})"
        )

    def _write(self, rows: Relation, file: Path | None, staged: Path, target: Path) -> None:
        write_csv(self.engine, rows, staged)
        # The types are written first, for the old file and the new, so that either can be read after a crash.
        versions = {_signature(target): self._types(target)} if target.is_file() else {}
        versions.pop(_signature(staged), None)
        versions[_signature(staged)] = [[name, str(kind)] for name, kind in rows.columns.items()]
        with replacing(self._types_file(target), staged.parent) as types:
            types.write_text(json.dumps({"format": FORMAT, "versions": versions}), "utf-8")

    def _keep(self, commit: FolderCommit, file: Path, kept: Path) -> None:
        super()._keep(commit, file, kept)
        if self._types_file(file).is_file():
            commit.link(self._types_file(file), self._types_file(kept))

    def _remove(self, commit: FolderCommit, file: Path) -> None:
        super()._remove(commit, file)
        commit.remove(self._types_file(file))

    def _rename(self, file: Path) -> None:
        rename_portably(self._types_file(file))
        super()._rename(file)

    def _types(self, file: Path) -> list[list[str]] | None:
        """None for a file that the toolkit did not write, or whose header was edited since."""
        if not self._types_file(file).is_file():
            return None
        versions: dict[str, list[list[str]] | None] = json.loads(self._types_file(file).read_bytes())["versions"]
        if types := versions.get(_signature(file)):
            return types
        newest = list(versions.values())[-1]
        with file.open(newline="", encoding="utf-8", errors="replace") as text:
            return newest if newest and next(csv.reader(text), []) == [name for name, _ in newest] else None

    def _types_file(self, file: Path) -> Path:
        return partition_file(
            self.folder / RECORDS / "types" / file.parent.relative_to(self.folder), file.stem, ".json"
        )


def _signature(file: Path) -> str:
    with file.open("rb") as content:
        return f"{file.stat().st_size}-{hashlib.sha256(content.read(65_536)).hexdigest()[:16]}"


class CsvStore(FolderStore):
    """A folder with a CSV file for each table or partition."""

    sessions = CsvSession

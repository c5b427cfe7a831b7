"""What the Parquet and CSV stores share: a file for each table or partition, put in place by a rename.

A table that is appended to is a folder, with a file for each batch.
"""

from __future__ import annotations

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from quality_pipeline.atomic import writing
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import StoreError
from quality_pipeline.names import NameSet, folded
from quality_pipeline.stores.file_names import partition_file, rename_portably
from quality_pipeline.stores.folder_commits import RECORDS, FolderCommit, FolderCommits
from quality_pipeline.stores.folder_records import FolderRecords
from quality_pipeline.stores.named_views import run_on_views
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.store import (
    Capabilities,
    Change,
    PartitionRange,
    Session,
    Store,
    StoreOptions,
    Write,
    is_hidden,
    quarantine_name,
)
from quality_pipeline.stores.urls import local_path
from quality_pipeline.stores.waiting import file_lock

_BATCH = "batch-"


class FolderSession(Session):
    """An open folder store. A subclass reads and writes one format of file."""

    engine: DuckDB
    suffix: ClassVar[str]

    def __init__(self, engine: DuckDB, commits: FolderCommits) -> None:
        self.engine, self._commits, self.folder = engine, commits, commits.folder
        self._records = FolderRecords(self.folder / RECORDS, engine)

    @abstractmethod
    def _read(self, files: Sequence[Path]) -> Relation: ...

    @abstractmethod
    def _write(self, rows: Relation, file: Path | None, staged: Path, target: Path) -> None:
        """Write `staged`, and whatever else is needed to read it once it is `target`. `file` is a `Write`'s."""

    def _keep(self, commit: FolderCommit, file: Path, kept: Path) -> None:
        self._protect(kept, file.parent)
        commit.link(file, kept)

    def _protect(self, kept: Path, beside: Path) -> None:
        """A link has its file's mode but not its folder's, so only those who may write there can open the versions."""
        outer = beside.stat().st_mode
        writers = sum(0o7 << shift for shift in (0, 3) if outer >> shift & 0o3 == 0o3)
        kept.parent.mkdir(0o700, exist_ok=True)
        if not any(kept.parent.iterdir()) or kept.parent.stat().st_mode & 0o77 & ~writers:
            with suppress(PermissionError):  # its owner has set it
                kept.parent.chmod(kept.parent.stat().st_mode & ~0o77 | writers)

    def _remove(self, commit: FolderCommit, file: Path) -> None:
        commit.remove(file)

    def _rename(self, file: Path) -> None:
        rename_portably(file)

    def rename_files(self, options: StoreOptions) -> None:
        """Take the colon out of the names of our files. A state goes last, so that what is cut short is found again."""
        if not any((self.folder / RECORDS).glob("state/*/*:*")):
            return
        lock = self.folder / RECORDS / "locks" / "_rename"
        with file_lock(lock, f"another run that is renaming files in {self.folder}", options), writing(self.folder):
            for state, record in self._records.named_with_colons():
                for name in (state.table, quarantine_name(state.table)) if state.version else ():
                    self._rename(self._path(self._spelling(name), state.partition))
                rename_portably(record)

    def tables(self) -> list[str]:
        entries = self.folder.iterdir() if self.folder.is_dir() else ()
        names = {entry.name.removesuffix(self.suffix) for entry in entries if not entry.name.startswith((RECORDS, "."))}
        # A subfolder with records of its own is a schema.
        return sorted(name for name in names if self._holds(name) and not (self.folder / name / RECORDS).is_dir())

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        files = self._files(name, wanted.keys if wanted else None)
        if not files and wanted and (any_file := self._files(name)[:1]):
            return self._read(any_file).where("FALSE")
        return self._read(files) if files else None

    def exists(self, name: str, key: str | None = None) -> bool:
        return self._path(self._spelling(name), key).is_file() if key else self._holds(self._spelling(name))

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        with self.engine.sibling() as engine:
            return run_on_views(engine, type(self)(engine, self._commits), sql, keep, limit)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return self._records.states(table, keys)

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        return self._records.history(table, wanted)

    def commit(self, change: Change) -> None:
        names = [
            *(w.table for w in change.writes),
            *(s.table for s in change.states),
            *(r.table_name for r in change.history),
        ]
        with writing(self.folder), self._commits.preparing(names[0]) as commit:
            for write in change.writes:
                self._put(commit, write)
            for file in (file for name in change.drops for file in self._files(name)):
                self._remove(commit, file)
            self._records.write(commit, change)
            change.confirm()

    def _put(self, commit: FolderCommit, write: Write) -> None:
        if write.parts and write.rows:
            for part in write.parts:
                self._put(commit, Write(write.table, write.rows.where(part.condition(self.engine.dialect)), part))
            return
        name, key = self._spelling(write.table), write.slice.key if write.slice else None
        file, batches = self._path(name, key), [] if key else self._batches(name)
        if write.of:
            self._protect(file, next((own.parent for own in self._files(write.of)), self.folder))
        if write.patch and write.rows and write.appendable and batches and not write.patch.removed:
            target = self._path(name, f"{_BATCH}{int(batches[-1].stem.removeprefix(_BATCH)) + 1:08}")
            self._write(write.rows, write.file, commit.replace(target), target)
            return
        if write.patch:  # one file, so that a reader never sees a row both before and after its change
            write = replace(write, rows=write.applied_to(self.engine, self.table(name)))
        if write.keep_as and batches[1:]:
            self._put(commit, Write(write.keep_as, self._read(batches), of=name))
        elif write.keep_as and (old := batches[0] if batches else file).is_file():
            self._keep(commit, old, self._path(write.keep_as))
        if write.rows and not batches and self._holds(name) and self._path(name).is_file() == bool(key):
            raise StoreError(f"{self.folder} has {name} {'as one file' if key else 'in parts'}. Move it away first.")
        target = self._path(name, f"{_BATCH}{1:08}") if write.appendable else file
        for old in (*batches, file):
            if old != target or not write.rows:
                commit.remove(old)
        if write.rows:
            self._write(write.rows, write.file, commit.replace(target), target)

    def _batches(self, name: str) -> list[Path]:
        return sorted(file for file in self._parts(name) if re.fullmatch(rf"{_BATCH}\d+", file.stem))

    def _path(self, name: str, key: str | None = None) -> Path:
        if is_hidden(name):
            return self.folder / RECORDS / "versions" / f"{name}{self.suffix}"
        return partition_file(self.folder / name, key, self.suffix) if key else self.folder / f"{name}{self.suffix}"

    def _parts(self, name: str) -> Iterator[Path]:
        if (self.folder / name).is_dir():
            with os.scandir(self.folder / name) as entries:
                yield from (Path(entry.path) for entry in entries if entry.name.endswith(self.suffix))

    def _holds(self, name: str) -> bool:
        return self._path(name).is_file() or any(self._parts(name))

    def _spelling(self, name: str) -> str:
        return name if self._holds(name) else NameSet(self.tables()).spelling(name) or name

    def _files(self, name: str, keys: Sequence[str] | None = None) -> list[Path]:
        name = self._spelling(name)
        if self._path(name).is_file():
            return [self._path(name)]
        if keys is None:
            return sorted(self._parts(name))
        return [path for key in keys if (path := self._path(name, key)).is_file()]


class FolderStore(Store):
    """A store that is a folder of files. A schema is a subfolder."""

    capabilities = Capabilities(keeps_replaced=True, patches=True, shared_relations=True)
    sessions: ClassVar[type[FolderSession]]

    def __init__(self, url: str, options: StoreOptions) -> None:
        self.options, self.folder = options, local_path(url) / (options.schema or "")
        self._renamed = False
        self.url = f"{url.partition(':')[0].lower()}:///{local_path(url)}"

    def exists(self) -> bool:
        return self.folder.exists()

    def paths(self, table: str) -> list[Path]:
        names = (table, quarantine_name(table))
        return [self.folder / f"{name}{suffix}" for name in names for suffix in ("", self.sessions.suffix)]

    @contextmanager
    def lock(self, table: str) -> Iterator[None]:
        records, what = self.folder / RECORDS, f"another run that is writing {table} in {self.folder}"
        with file_lock(records / "locks" / folded(table), what, self.options):
            try:
                yield
            finally:  # also removes what a killed writer left
                FolderCommits(self.folder, self.options).discard(table)

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[Session]:
        if read_only and not self.folder.is_dir():
            raise StoreError(f"{self.folder} is not a folder. Check the store's URL, or build it first.")
        commits = FolderCommits(self.folder, self.options)
        with suppress(StoreError) if read_only else nullcontext():  # a reader need not be allowed to write
            commits.finish()
        with DuckDB(timezone) as engine:
            session = self.sessions(engine, commits)
            if not read_only and not self._renamed:
                session.rename_files(self.options)
                self._renamed = True
            yield session

"""An open lake: its tables as DuckDB reads them, and its records."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from quality_pipeline.contracts.types import STRING
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.names import NameSet, folded
from quality_pipeline.stores.lake.commit import LakeCommit
from quality_pipeline.stores.lake.files import Found, read_files
from quality_pipeline.stores.lake.journal import Root
from quality_pipeline.stores.lake.manifest import FileSet, Manifest, owner_of
from quality_pipeline.stores.lake.table_format import Snapshot
from quality_pipeline.stores.named_views import run_on_views
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.store import Change, PartitionRange, Session, is_hidden

if TYPE_CHECKING:
    from quality_pipeline.stores.lake.store import LakeStore


class LakeSession(Session):
    """An open lake, which commits only if no manifest or snapshot has changed since it first read it."""

    engine: DuckDB

    def __init__(self, engine: DuckDB, store: LakeStore) -> None:
        self.engine, self._store, self._journal, self.format = engine, store, store.journal, store.table_format()
        self.bases: dict[str, str | None] = {}
        self.versions: dict[str, str | None] = {}
        self._copies: dict[tuple[str, str], Relation] = {}
        self._scratch: list[Path] = []

    def close(self) -> None:
        for file in self._scratch:
            file.unlink(missing_ok=True)

    def tables(self) -> list[str]:
        pending = NameSet(self._journal.root().pending)
        return sorted([*(name for name in self.format.names() if name not in pending), *filter(self.exists, pending)])

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        found = self.find(name)
        if not found or not found.own:
            return found and self.rows(found)
        keys = {None, *wanted.keys} if wanted else None
        files = [file for file in found.own.files if not keys or file.partition in keys]
        return read_files(self.engine, self._store.storage, FileSet(found.own.columns, files))

    def exists(self, name: str, key: str | None = None) -> bool:
        if key:
            found = self.find(name)
            return bool(found and (not found.own or any(file.partition in (None, key) for file in found.own.files)))
        root, manifest = self._look(name)
        return name in manifest.tables if _by_manifest(root, name) else bool(self.format.spelling(name))

    def vouches_for(self, name: str, keys: Sequence[str | None]) -> bool:
        """Only in a bucket, where reading is a download. A file that mixes partitions holds what others wrote."""
        storage = self._store.storage
        if not storage.bucket or not (found := self.find(name)) or not found.own:
            return False
        held = {file.partition for file in found.own.files}
        as_written = held <= {None} if None in keys else None not in held and held.issuperset(keys)
        return as_written and set(storage.files(found.name)).issuperset(found.own.keys)

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        with self.engine.sibling() as engine, closing(LakeSession(engine, self._store)) as own:
            return run_on_views(engine, own, sql, keep, limit)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return self._journal.reading(lambda root: self._store.records.states(self._manifest(root, table), table, keys))

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        wanted = replace(wanted, tables=[table]) if table else wanted

        def read(root: Root) -> list[HistoryRow]:
            owners = set(map(owner_of, wanted.tables)) or root.manifests
            keys = [key for owner in owners for key in self._journal.manifest(root, owner).history]
            return self._store.records.history(self.engine, keys, wanted)

        return self._journal.reading(read)

    def commit(self, change: Change) -> None:
        try:
            LakeCommit(self, self._store).make(change)
        finally:
            self.bases, self.versions = {}, {}

    def find(self, name: str) -> Found | None:
        """A table as its readers see it or, if its switch is pending, as they are about to."""
        while True:
            root, manifest = self._look(name)
            spelling, written = manifest.tables.spelling(name), manifest.tables.get(name)
            if _by_manifest(root, name):
                return Found(spelling or name, written, None) if written else None
            spelling = self.format.spelling(spelling or name)
            snapshot = self.format.snapshot(spelling) if spelling else None
            is_own = bool(snapshot and written and snapshot.shows(written))
            if is_own or not written or self._look(name)[1] == manifest:  # else a commit came between the two looks
                break
        self.versions.setdefault(folded(name), snapshot.version if snapshot else None)
        return Found(spelling, written if is_own else None, snapshot) if spelling and snapshot else None

    def rows(self, found: Found) -> Relation:
        if found.own:
            return read_files(self.engine, self._store.storage, found.own)
        assert found.snapshot
        if (key := (found.name, found.snapshot.version)) not in self._copies:
            self._copies[key] = self._copy(found.name, found.snapshot)
        return self._copies[key]

    def _copy(self, name: str, snapshot: Snapshot) -> Relation:
        """What others wrote is read by the format's library, which knows their partitions and deleted rows."""
        batches, file = snapshot.stream(), self._store.storage.scratch(f"{uuid.uuid4().hex}.parquet")
        self._scratch.append(file)
        self.engine.execute(f"COPY (FROM {self.engine.feed(batches.schema, batches)}) TO {DUCKDB.text(str(file))}")
        rows, written = self.engine.relation(DUCKDB.parquet([file])), self._look(name)[1].tables.get(name)
        kinds = dict(rows.columns)
        for column, kind in written.columns.items() if written else ():
            if kind.kind == "time" and kinds.get(column) == STRING:
                kinds[column] = kind
        typed = {column: (DUCKDB.cast(DUCKDB.name(column), kind), kind) for column, kind in kinds.items()}
        return self.engine.select(rows.sql, typed)

    def _look(self, name: str) -> tuple[Root, Manifest]:
        return self._journal.reading(lambda root: (root, self._manifest(root, name)))

    def _manifest(self, root: Root, name: str) -> Manifest:
        self.bases.setdefault(owner_of(name), root.manifests.get(owner_of(name)))
        return self._journal.manifest(root, owner_of(name))


def _by_manifest(root: Root, name: str) -> bool:
    return is_hidden(name) or name in NameSet(root.pending)

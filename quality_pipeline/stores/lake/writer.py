"""Turning writes into data files. A replaced file stays where it is, for the version that keeps it."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.names import NameMap
from quality_pipeline.stores.lake.files import Found, copy_file, files_with, read_files, write_files
from quality_pipeline.stores.lake.manifest import DATA_FILE, DataFile, FileSet, Manifest, owner_of
from quality_pipeline.stores.lake.storage import Storage
from quality_pipeline.stores.store import Write, is_hidden

if TYPE_CHECKING:
    from quality_pipeline.stores.lake.session import LakeSession

Columns = Mapping[str, ColumnType]


class LakeWriter:
    """Edits the new `manifests` of a commit. `switches` are the tables that readers will see change."""

    def __init__(self, session: LakeSession, storage: Storage) -> None:
        self._session, self._storage, self._engine, self._format = session, storage, session.engine, session.format
        self.manifests: dict[str, Manifest] = {}
        self.switches: list[str] = []
        self.written: list[str] = []

    def write(self, write: Write) -> None:
        tables = self.manifests[owner_of(write.table)].tables
        if again := NameMap((name, name) for name in self.switches).get(write.table):
            found: Found | None = Found(again, tables[again], None)
        else:
            found = self._session.find(write.table)
        if not found and not write.rows:
            tables.pop(write.table, None)
            return
        name = found.name if found else write.table
        old = (
            self._as_files(found) if found and (write.slice or write.patch or write.keep_as or not write.rows) else None
        )
        replaced: FileSet | None
        if old and write.slice:
            new, replaced = self._replace_slice(name, old, write)
        elif old and write.patch:
            new, replaced = self._patch(name, old, write), None
        elif write.rows:
            partition = write.slice.key if write.slice else None
            new, replaced = (
                FileSet(
                    write.rows.columns,
                    self._add(name, write.rows, None, partition, split=_is_merged(write), file=write.file),
                ),
                old,
            )
        else:
            assert old
            new, replaced = FileSet(old.columns), old
        if write.keep_as and replaced:
            tables[write.keep_as] = replaced
        tables.pop(name, None)
        tables[name] = new
        if not is_hidden(name) and not again and not (found and found.own and _same(found.own, new)):
            self.switches.append(name)

    def _as_files(self, found: Found) -> FileSet:
        """The rows of a table that others have written are copied, as their files are not the toolkit's to keep."""
        if found.own:
            return found.own
        rows = self._session.rows(found)
        return FileSet(rows.columns, self._add(found.name, rows))

    def _replace_slice(self, name: str, old: FileSet, write: Write) -> tuple[FileSet, FileSet]:
        """The table afterwards, and the rows that left it. Only a file that mixes partitions has to be rewritten."""
        assert write.slice
        part, rows, staying, leaving = write.slice, write.rows, list[DataFile](), list[DataFile]()
        for file in old.files:
            if file.partition:
                (leaving if file.partition == part.key else staying).append(file)
                continue
            mixed, condition = self._read(old, [file]), f"({part.condition(DUCKDB)}) IS TRUE"
            if mixed.find(part.column) and self._engine.count(mixed.where(condition)):
                leaving += self._add(name, mixed.where(condition))
                staying += [own for own in self._add(name, mixed.where(f"NOT ({condition})")) if own.rows]
            else:
                staying.append(file)
        columns = self._widened(old.columns, rows.columns) if rows else old.columns
        if any(columns[column] != kind for column, kind in old.columns.items()):
            each = ((self._read(old, [file]), file.partition) for file in staying)
            staying = [own for stored, key in each for own in self._add(name, stored, columns, key)]
        if rows:
            staying += self._add(name, rows, columns, part.key, file=write.file)
        return FileSet(columns, sorted(staying, key=lambda file: file.partition or "")), FileSet(old.columns, leaving)

    def _patch(self, name: str, old: FileSet, write: Write) -> FileSet:
        """Only the files that lose a row are rewritten."""
        assert write.patch
        touched = (
            files_with(self._engine, self._storage, old, write.patch.condition(DUCKDB)) if write.patch.removed else []
        )
        rows = write.applied_to(self._engine, self._read(old, touched) if touched else None)
        added = self._add(name, rows, old.columns, split=_is_merged(write)) if rows else []
        return FileSet(old.columns, [file for file in (*old.files, *added) if file.rows and file not in touched])

    def _widened(self, old: Columns, new: Columns) -> Columns:
        """The columns of both, each with a type that holds the values of both."""
        known = NameMap(old)
        if all(known.get(name) == kind for name, kind in new.items()):
            return old
        sides = (read_files(self._engine, self._storage, FileSet(columns)).sql for columns in (old, new))
        return self._engine.relation(f"({' UNION ALL BY NAME '.join(sides)})").columns

    def _read(self, table: FileSet, files: Sequence[DataFile]) -> Relation:
        return read_files(self._engine, self._storage, FileSet(table.columns, files))

    def _add(
        self,
        name: str,
        rows: Relation,
        columns: Columns | None = None,
        partition: str | None = None,
        *,
        split: bool = False,
        file: Path | None = None,
    ) -> list[DataFile]:
        """Write rows as new files of a table that has these `columns`, or those of the rows. `file` has them too."""
        columns, outputs = columns or rows.columns, {}
        for column, kind in columns.items():
            value = DUCKDB.cast(DUCKDB.name(spelt) if (spelt := rows.find(column)) else "NULL", kind)
            stored = self._format.stored_type(column, kind)
            outputs[column] = DUCKDB.cast(value, stored), stored
        owner, stem = owner_of(name), f"{DATA_FILE}{uuid.uuid4().hex}"
        if is_hidden(name):  # among its table's files, for the same readers; the formats leave such a name alone
            field_ids, start = {}, f"{self.manifests[owner].tables.spelling(owner) or owner}/_{stem}"
        else:
            field_ids, start = dict(self._format.prepare(name, columns)), f"{name}/{stem}"
        typed, staging, files = self._engine.select(rows.sql, outputs), self._storage.staging(owner, stem), []
        made = copy_file(self._engine, file, self._format.arrow_schema(columns), staging) if file and not split else []
        for index, (staged, own) in enumerate(
            made or write_files(self._engine, typed, staging, field_ids, split=split)
        ):
            files.append(own := own._replace(key=f"{start}-{index}.parquet", partition=partition))
            if own.rows:
                self.written.append(own.key)
                self._storage.add(staged, own.key)
        return files


def _is_merged(write: Write) -> bool:
    """Whether later writes will take rows out of the table, which is then kept in files that are quick to rewrite."""
    return bool(write.indexes) and not write.appendable


def _same(one: FileSet, other: FileSet) -> bool:
    return list(one.columns.items()) == list(other.columns.items()) and one.keys == other.keys

"""The batch of a file source: each content once, and of a file that only grew, its new rows."""

from __future__ import annotations

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import SourceError
from quality_pipeline.gate.candidates import from_files
from quality_pipeline.gate.growing.ledgers import SERIAL, Ledger
from quality_pipeline.gate.growing.published import START_AGAIN, Published
from quality_pipeline.gate.request import Request
from quality_pipeline.project.model import shown
from quality_pipeline.project.source_files import Stamps, digest_of, size_of, source_path, stamped_files
from quality_pipeline.sources.files import labelled, read_files
from quality_pipeline.sources.places import File, absolute, on_disk
from quality_pipeline.sources.rows import FILE, LOCATORS, Rows
from quality_pipeline.stores.store import files_name


class Loaded(NamedTuple):
    """One content of one file. Its path starts at the contract's folder, so that the pipeline can be moved."""

    path: str
    digest: str
    size: int


class FileBatch:
    """What is new among a table's source files. `entries` are for its ledger, and `stamps` are of the files to read."""

    def __init__(self, request: Request, published: Published, stamps: Stamps) -> None:
        self._table, self._published, self._reader = request.table, published, published.reader
        self.ledger = Ledger(published, files_name(published.name), published.progress.files)
        self.entries = self._entries(published.version.files) if published.adopted else []
        if published.adopted and published.version.rows and not self.entries and published.mode.kind == "append":
            raise SourceError(f"The records do not say which files {published.name} was built from. {START_AGAIN}.")
        loaded = [*self.entries, *self._stored()]
        latest, digests = {each.path: each for each in loaded}, {each.digest for each in loaded}
        # Each file to read, with the size of the part of it that is loaded.
        self._new: dict[File, int] = {}
        listed = zip(files := stamped_files(stamps), self._entries(stamps), strict=True)
        changed = {file: now for file, now in listed if latest.get(now.path) != now}
        for file in self._reader.fetched(list(changed)):
            # An object is known by its ETag, and then by its bytes: the same ones may come again under another.
            own = [now := changed[file]]
            if not isinstance(file, Path):
                own.append(now := Loaded(f"{now.path}//bytes", digest_of(file), now.size))
            before = latest.get(now.path) or latest.get(own[0].path)
            # A snapshot that comes again is a change back, unless it has only been renamed.
            is_back = published.mode.snapshots and before and before != now
            if is_back or digests.isdisjoint(each.digest for each in own):
                self._new[file] = self._loaded_part(file, before, now) if before else 0
            digests.update(each.digest for each in own)
            self.entries += own
        self.stamps = {name: stamps[name] for name, file in zip(stamps, files, strict=True) if file in self._new}

    def read(self) -> Rows | None:
        if not self._new:
            return None
        contract = self._table.contract
        if not any(self._new.values()):
            return from_files(list(self._new), contract, self._reader)
        engine, labels = self._reader.local, labelled(list(self._new))
        skipped = {label: self._count(path, self._new[path]) for label, path in labels.items() if self._new[path]}
        rows = read_files(engine, list(self._new), contract)
        whole = engine.stage(rows.relation) if rows.once else rows.relation
        order = ", ".join(name for name in LOCATORS if name in whole.columns)
        group, loaded = "", str(sum(skipped.values()))
        if FILE in whole.columns:
            counts = " ".join(f"WHEN {engine.dialect.text(label)} THEN {count}" for label, count in skipped.items())
            group, loaded = f"PARTITION BY {FILE}", f"CASE {FILE} {counts} ELSE 0 END"
        new = f"QUALIFY row_number() OVER ({group} ORDER BY {order}) > {loaded} ORDER BY {order}"
        return replace(rows, relation=engine.stage(engine.pick(whole, whole.columns, new)), once=False)

    def as_rows(self) -> Relation:
        """`entries`, in the store's engine."""
        local = self._reader.local
        text = local.dialect.text
        values = ", ".join(f"({text(each.path)}, {text(each.digest)}, {each.size})" for each in self.entries)
        kinds = zip(Loaded._fields, (STRING, STRING, INTEGER), strict=True)
        columns = {name: (local.dialect.cast(f"col{i}", kind), kind) for i, (name, kind) in enumerate(kinds)}
        return self._reader.engine.bring(local, local.select(f"(SELECT * FROM (VALUES {values}))", columns))

    def _entries(self, stamps: Stamps) -> list[Loaded]:
        folder = self._table.file.parent
        return [
            Loaded(os.path.relpath(file, folder), own[1], size_of(own))
            if isinstance(file, Path)
            else Loaded(str(file.url), own[1], file.size)
            for file, own in zip(stamped_files(stamps), stamps.values(), strict=True)
        ]

    def _stored(self) -> list[Loaded]:
        rows, engine = self.ledger.read(), self._reader.engine
        query = rows and f"SELECT {engine.names(Loaded._fields)} FROM {rows.sql} AS t ORDER BY t.{SERIAL}"
        return [Loaded(*row) for row in engine.fetch(query)] if query else []

    def _loaded_part(self, file: File, before: Loaded, now: Loaded) -> int:
        """The size that a file had, if it has only gained lines since. 0 if its content is a batch of its own."""
        mode, name = self._published.mode, self._published.name
        grew = before.size < now.size and digest_of(file, before.size) == before.digest
        if grew and not mode.snapshots and _has_line_break(file, before.size):
            return before.size
        # Of an object that was loaded before the table began to grow, only the ETag is known.
        grew |= before.path != now.path and before.size <= now.size
        fixed = absolute(source_path(self._table, None)) == absolute(file)
        if mode.kind == "append" and (grew or not fixed or self._published.adopted):
            raise SourceError(
                f"{shown(file)} has changed since it was loaded into {name}, and `append` would double its rows. "
                f"Put it back or remove it, and give new rows in a new file; or merge by a key; {START_AGAIN}."
            )
        return 0

    def _count(self, file: File, size: int) -> int:
        """The rows in the first bytes of a file."""
        with tempfile.TemporaryDirectory(prefix="quality-pipeline-") as folder:
            os.truncate(start := shutil.copyfile(on_disk(file), Path(folder) / file.name), size)
            rows = read_files(self._reader.local, [start], self._table.contract)
            return rows.engine.count(rows.engine.stage(rows.relation) if rows.once else rows.relation)


def _has_line_break(file: File, at: int) -> bool:
    """Otherwise the last row was loaded before it was complete. A gzip file grows by whole members."""
    with file.open("rb") as content:
        content.seek(max(at - 1, 0))
        around = content.read(2)
    return file.suffix.lower() == ".gz" or any(end in around for end in b"\r\n")

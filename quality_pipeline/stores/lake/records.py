"""A lake's records: states and history in small files that a manifest names. A commit replaces what it changes."""

from __future__ import annotations

import gzip
import json
import uuid
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import lru_cache

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.spill import spilling
from quality_pipeline.names import folded
from quality_pipeline.stores.folder_records import HISTORY_FILE_BYTES
from quality_pipeline.stores.lake.journal import Journal
from quality_pipeline.stores.lake.manifest import Manifest
from quality_pipeline.stores.record_format import dump_state, load_state
from quality_pipeline.stores.records import HISTORY_COLUMNS, RETENTION, HistoryFilter, HistoryRow, State

# Writes a new file of records, given the start of its name and its content, and returns its key.
Writer = Callable[[str, bytes], str]


class LakeRecords:
    """The records of a lake's tables. A file holds a month of partitions' states, so that a year is few requests."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._file = journal, lru_cache(maxsize=64)(journal.record)

    def states(self, manifest: Manifest, table: str, keys: Sequence[str | None] | None) -> dict[str | None, State]:
        every = (group for group in manifest.states if group.startswith(f"{folded(table)}/"))
        groups = every if keys is None else {_group(table, key) for key in keys}
        texts = {key or None: text for group in sorted(groups) for key, text in self._texts(manifest, group).items()}
        return {key: load_state(texts[key]) for key in (texts if keys is None else keys) if key in texts}

    def history(self, engine: DuckDB, keys: Sequence[str], wanted: HistoryFilter) -> list[HistoryRow]:
        if not keys:
            return []
        copy = self._journal.storage.scratch(f"{uuid.uuid4().hex}.json")
        columns = ", ".join(f"{DUCKDB.name(name)}: '{DUCKDB.type(kind)}'" for name, kind in HISTORY_COLUMNS.items())
        source = f"read_json({DUCKDB.path(copy)}, format = 'newline_delimited', columns = {{{columns}}})"
        try:
            with spilling(), copy.open("wb") as file:
                file.writelines(gzip.decompress(self._file(key)) for key in keys)
            return [HistoryRow(*row) for row in engine.fetch(wanted.query(DUCKDB, source))]
        finally:
            copy.unlink(missing_ok=True)

    def put_states(self, manifest: Manifest, states: Iterable[State], write: Writer) -> None:
        groups: dict[str, dict[str, str]] = {}
        for state in states:
            groups.setdefault(_group(state.table, state.partition), {})[state.partition or ""] = dump_state(state)
        for group, texts in groups.items():
            content = json.dumps(self._texts(manifest, group) | texts).encode()
            manifest.states[group] = write("states", gzip.compress(content, 1))

    def add_history(self, manifest: Manifest, rows: Sequence[HistoryRow], write: Writer) -> None:
        now, files = rows[0].audited_at, manifest.history
        lines = "".join(f"{json.dumps(row._asdict(), default=str)}\n" for row in rows).encode()
        if files and _month(files[-1]) == f"{now:%Y-%m}" and len(self._file(files[-1])) < HISTORY_FILE_BYTES:
            lines = gzip.decompress(self._file(files.pop())) + lines
        oldest = f"{now - RETENTION - timedelta(days=31):%Y-%m}"
        kept = [key for key in files if _month(key) >= oldest]
        manifest.history = [*kept, write(f"{now:%Y-%m}.history", gzip.compress(lines, 1))]

    def _texts(self, manifest: Manifest, group: str) -> dict[str, str]:
        return json.loads(gzip.decompress(self._file(manifest.states[group]))) if group in manifest.states else {}


def _group(table: str, partition: str | None) -> str:
    return f"{folded(table)}/{(partition or '')[:7]}"


def _month(key: str) -> str:
    return key.rpartition("/")[2].partition(".")[0]

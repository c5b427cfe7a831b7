"""A folder store's records, under `_quality`: a JSON file for each state, and the history as Parquet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.names import folded, grouped
from quality_pipeline.stores.file_names import partition_file
from quality_pipeline.stores.folder_commits import FolderCommit
from quality_pipeline.stores.history_rows import history_query
from quality_pipeline.stores.record_format import dump_state, load_state
from quality_pipeline.stores.records import RETENTION, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.store import Change

# A history file is rewritten to add to it, so it is closed at this size, and at the end of its month.
HISTORY_FILE_BYTES = 20_000
_STAMP = "%Y-%m-%dT%H%M%S.%f"


class FolderRecords:
    """Reads and writes the states and history of a folder store."""

    def __init__(self, root: Path, engine: DuckDB) -> None:
        self._root, self._engine = root, engine

    def states(self, table: str, keys: Sequence[str | None] | None) -> dict[str | None, State]:
        files = self._states(table).glob("*.json") if keys is None else (self._state(table, key) for key in keys)
        found = (load_state(file.read_text("utf-8")) for file in files if file.is_file())
        return {state.partition: state for state in found}

    def named_with_colons(self) -> Iterator[tuple[State, Path]]:
        """The states whose files are yet to be renamed, with those files."""
        for file in list(self._root.glob("state/*/*:*.json")):
            yield load_state(file.read_text("utf-8")), file

    def write(self, commit: FolderCommit, change: Change) -> None:
        """Add the files of the change's records to a commit."""
        for history in grouped(change.history, lambda row: row.table_name).values():
            self._append(commit, history)
        for state in change.states:
            commit.replace(self._state(state.table, state.partition)).write_text(dump_state(state), "utf-8")

    def history(self, table: str | None, wanted: HistoryFilter) -> list[HistoryRow]:
        folder = self._root / "history"
        folders = [folder / folded(name) for name in ([table] if table else wanted.tables)] or folder.glob("*")
        files = [file for own in folders for file in own.glob("*.parquet")]
        rows = self._engine.fetch(wanted.query(DUCKDB, DUCKDB.parquet(files))) if files else []
        return [HistoryRow(*row) for row in rows]

    def _append(self, commit: FolderCommit, history: Sequence[HistoryRow]) -> None:
        table, now = history[0].table_name, history[0].audited_at
        folder = self._root / "history" / table
        files = sorted(folder.glob("*.parquet"))
        rows = f"({history_query(history)})"
        target = folder / f"{now:{_STAMP}}.parquet"
        if files and files[-1].name.startswith(f"{now:%Y-%m}") and files[-1].stat().st_size < HISTORY_FILE_BYTES:
            target = files[-1]
        if target.exists():
            rows = f"(SELECT * FROM {DUCKDB.parquet([target])} UNION ALL {rows})"
        self._engine.execute(f"COPY {rows} TO {DUCKDB.text(str(commit.replace(target)))} (FORMAT parquet)")
        for file in files:
            if file.name < f"{now - RETENTION - timedelta(days=31):{_STAMP}}":
                commit.remove(file)

    def _states(self, table: str) -> Path:
        return self._root / "state" / folded(table)

    def _state(self, table: str, key: str | None) -> Path:
        return partition_file(self._states(table), key or "table", ".json")

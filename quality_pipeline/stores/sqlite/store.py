"""The `sqlite:///FILE` store. A schema is a file beside it: `dev` of shop.sqlite is shop.dev.sqlite."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import datetime, timedelta
from typing import Any

from quality_pipeline.contracts.types import NUMBERS, STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.names import NameSet, same_name
from quality_pipeline.stores.file_store import FileStore
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow
from quality_pipeline.stores.sql_session import SqlSession, Step
from quality_pipeline.stores.sqlite.engine import SqliteEngine, SqliteFile
from quality_pipeline.stores.sqlite.values import SQLITE, fits, readings
from quality_pipeline.stores.store import Capabilities, OutsideTable, PartitionRange, Patch, Session, StoreOptions
from quality_pipeline.stores.urls import local_path
from quality_pipeline.stores.waiting import file_lock

# SQLite keeps a table's comments. This one says that the declared types can be trusted.
_OWN = "/* written by quality-pipeline */"


class SqliteStore(FileStore):
    """A store in a SQLite file."""

    capabilities = Capabilities(keeps_replaced=True, patches=True)

    def __init__(self, url: str, options: StoreOptions) -> None:
        path = local_path(url)
        if options.schema and not same_name(options.schema, "main"):
            path = path.with_stem(f"{path.stem}.{options.schema.replace('/', '_')}")
        super().__init__(f"sqlite:///{local_path(url)}", options, path)

    def connect(self, *, read_only: bool = False) -> AbstractContextManager[SqliteFile]:
        if read_only:
            self._require_file()
        if not read_only and not (self.exists() and self.path.stat().st_size):
            with self._queue(), closing(SqliteFile(self.path, self.options, read_only=False)) as file:
                file.fetch("PRAGMA journal_mode = WAL")  # so that readers and the writer never wait for each other
        return closing(SqliteFile(self.path, self.options, read_only=read_only))

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[Session]:
        with self.connect(read_only=read_only) as file, SqliteEngine(timezone, file) as engine:
            yield SqliteSession(engine, self._queue)

    def _queue(self) -> AbstractContextManager[object]:
        """Runs queue here to write, so that a lock met in SQLite is an outside client's."""
        return file_lock(self._locks / "file", f"another run that is writing to {self.path}", self.options)


class SqliteSession(SqlSession):
    """An open SQLite file."""

    engine: SqliteEngine
    dialect = SQLITE

    def __init__(self, engine: SqliteEngine, queue: Callable[[], AbstractContextManager[object]]) -> None:
        self.engine, self._file, self._queue = engine, engine.file, queue

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        own = self._spelling(name)
        if not own or _OWN not in self._definition(own):
            return self._foreign(own, {}).relation if own else None
        columns = {column: readings(declared)[0] for column, declared in self._declared(own).items()}
        return self.engine.deferred(f"{self._select(own)} WHERE {_near(wanted)}", columns)

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        own = self._spelling(name) or self._spelling(name.removeprefix("main."))
        return self._foreign(own, typed) if own else super().outside(name, typed)

    @property
    def native_dialect(self) -> str:
        return SQLITE.sqlglot

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        return self._file.run_read_only(sql, keep, limit)

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        rows = super().history(table, wanted)
        return [row._replace(audited_at=datetime.fromisoformat(str(row.audited_at))) for row in rows]

    def _foreign(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        """Each column takes the first reading of its declared type that all of its values fit, or stays text."""
        declared = self._declared(name)
        text = self.engine.copy(self._select(name), dict.fromkeys(declared, STRING))
        columns = {}
        for column, spelt in declared.items():
            value, wanted, kinds = DUCKDB.name(column), typed.get(column), readings(spelt)
            if wanted:
                kinds = [kind for kind in kinds if kind.kind in NUMBERS and wanted.kind in NUMBERS]
            kind = next((kind for kind in kinds if self._all_fit(text, value, kind)), STRING)
            columns[column] = (DUCKDB.cast(value, kind), kind)
        relation = self.engine.select(text.sql, columns)
        if not self.engine.fetch(f"SELECT 1 FROM duckdb_views() WHERE temporary AND view_name = {DUCKDB.text(name)}"):
            # Under the table's own name, which is what the failing rows' SQL shows.
            self.engine.execute(f"CREATE TEMP VIEW {DUCKDB.name(name)} AS {relation.sql}")
            relation = Relation(DUCKDB.name(name), relation.columns)
        return OutsideTable(relation, frozenset(c for c in columns if c in typed and relation.columns[c] == STRING))

    def _all_fit(self, text: Relation, value: str, kind: ColumnType) -> bool:
        return kind == STRING or not self.engine.has_rows(
            text.where(f"NOT {fits(value, kind)} AND {value} IS NOT NULL")
        )

    def _select(self, name: str) -> str:
        # Qualified, as SQLite takes an unknown "column" for a string.
        columns = ", ".join(f"t.{SQLITE.name(column)}" for column in self._declared(name))
        return f"SELECT {columns} FROM {SQLITE.name(name)} AS t"

    def _declared(self, name: str) -> dict[str, str]:
        return dict(self._fetch(f"SELECT name, type FROM pragma_table_xinfo({SQLITE.text(name)}) WHERE hidden <> 1"))

    def _definition(self, name: str) -> str:
        return "".join(sql for (sql,) in self._fetch(f"SELECT sql FROM sqlite_master WHERE name = {SQLITE.text(name)}"))

    def _columns(self, name: str) -> NameSet:
        return NameSet(self._declared(name))

    def _fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self._file.fetch(sql)

    def _commit(self, steps: Sequence[Step], confirm: Callable[[], None]) -> None:
        with self._queue():
            self._fetch("BEGIN EXCLUSIVE")
            try:
                for step in steps:
                    step() if callable(step) else self._fetch(step)
                confirm()
                self._fetch("COMMIT")
            finally:
                if self._file.connection.in_transaction:
                    self._fetch("ROLLBACK")

    def _catalog(self) -> Mapping[str, str]:
        listed = self._fetch("SELECT name, upper(type) FROM sqlite_master WHERE type IN ('table', 'view')")
        return {name: kind for name, kind in listed if not name.startswith("sqlite_")}

    def _qualified(self, name: str) -> str:
        return SQLITE.name(name)

    def _insert(self, name: str, rows: Relation) -> Iterator[Step]:
        yield lambda: self.engine.insert(SQLITE.name(name), rows)

    def _delete(self, name: str, patch: Patch) -> Iterator[Step]:
        assert patch.removed
        keys = self.engine.pick(patch.removed, {column: patch.removed.columns[column] for column in patch.key})

        def delete() -> None:
            with self.engine.among(keys) as condition:
                self._fetch(f"DELETE FROM {SQLITE.name(name)} WHERE {condition}")

        yield delete

    def _keep(self, name: str, kept: str, condition: str) -> Iterator[str]:
        columns = ", ".join(f"{SQLITE.name(column)} {declared}" for column, declared in self._declared(name).items())
        yield f"DROP TABLE IF EXISTS {SQLITE.name(kept)}"
        yield f"CREATE TABLE {SQLITE.name(kept)} ({_OWN if _OWN in self._definition(name) else ''} {columns})"
        yield f"INSERT INTO {SQLITE.name(kept)} {self._select(name)} WHERE {condition}"

    def _index(self, name: str, *columns: str) -> Iterator[str]:
        index = SQLITE.name("_quality_" + ".".join((name, *columns)))
        yield f"CREATE INDEX IF NOT EXISTS {index} ON {SQLITE.name(name)} ({self.engine.names(columns)})"

    def _replace(self, name: str, rows: Relation) -> Iterator[Step]:
        create = f"CREATE TABLE {SQLITE.name(name)} ({_OWN} {self._definitions(rows.columns)})"
        if self._definition(name) == create:
            yield f"DELETE FROM {SQLITE.name(name)}"
            yield from self._insert(name, rows)
            return
        kind = self._catalog().get(name)
        yield from [f"DROP {kind} {SQLITE.name(name)}"] if kind else ()
        yield create
        yield from self._insert(name, rows)
        attached = self._fetch(
            "SELECT name, sql FROM sqlite_master WHERE type IN ('index', 'trigger') AND sql IS NOT NULL "
            f"AND tbl_name = {SQLITE.text(name)} COLLATE NOCASE"
        )
        for own, sql in attached if kind == "TABLE" else ():
            used = self._fetch(f"SELECT name FROM pragma_index_info({SQLITE.text(own)}) WHERE name IS NOT NULL")
            yield from [sql] if all(rows.find(column) for (column,) in used) else ()


def _near(wanted: PartitionRange | None) -> str:
    """A condition that an index can answer: the partitions' days, and one more on each side for time zones."""
    if not wanted or not wanted.window:
        return "TRUE"
    first, last = wanted.window.start.date() - timedelta(days=1), wanted.window.end.date() + timedelta(days=2)
    return f"{SQLITE.name(wanted.column)} BETWEEN '{first}' AND '{last}'"

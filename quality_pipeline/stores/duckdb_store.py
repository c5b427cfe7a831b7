"""The `duckdb:///FILE` store. One process at a time can write to the file, so every opening may have to wait."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import cast

import duckdb

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.settings import GlobalSettings
from quality_pipeline.engines.duckdb.spill import sweep_beside
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import StoreError
from quality_pipeline.names import folded
from quality_pipeline.stores.file_store import FileStore
from quality_pipeline.stores.history_rows import history_query
from quality_pipeline.stores.kept_open import kept_open
from quality_pipeline.stores.records import HistoryRow
from quality_pipeline.stores.sql_session import SqlSession, Step
from quality_pipeline.stores.store import Capabilities, OutsideTable, Session, StoreOptions, Write
from quality_pipeline.stores.urls import local_path
from quality_pipeline.stores.waiting import CLIENT_SECONDS, Busy, file_lock, wait_for

# A file keeps the format that it was created in. Every DuckDB since 1.0 reads this one.
_NEW_FILE_CONFIG = {"storage_compatibility_version": "v1.0.0"}
# A table's next version has this name within the commit.
_NEXT = "_quality_next"
# The settings that an open session of this process has imposed on a file.
_imposed: dict[Path, GlobalSettings] = {}

OpenDatabase = tuple[duckdb.DuckDBPyConnection, GlobalSettings | None]


class DuckDBStore(FileStore):
    """One schema of a DuckDB file."""

    capabilities = Capabilities(exclusive=True, keeps_replaced=True, patches=True, shared_relations=True)

    def __init__(self, url: str, options: StoreOptions) -> None:
        path = local_path(url)
        super().__init__(f"duckdb:///{path}", options, path, options.schema or "main")
        # DuckDB opens such a file as a view in a database in memory, where a publish would be lost.
        if re.search(r"\.(csv|tsv|parquet|(nd)?json|jsonl|xlsx)(\.gz|\.zst)?$", self.path.name, re.IGNORECASE):
            raise StoreError(f"{self.path} is a data file, not a DuckDB database. Name one such as warehouse.duckdb.")

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection for users' own code, which a build in this process does not hold to its memory limit."""
        with self._connect(read_only=False) as connection, ExitStack() as stack:
            if settings := _imposed.get(self.path):
                settings.lift(connection)
                stack.callback(settings.impose, connection)
            yield connection.cursor()

    @contextmanager
    def _connect(self, *, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection to the file, once other runs and outside clients have let go of it."""
        if read_only:
            self._require_file()
        # Runs queue for the file here, so that a lock met below is an outside client's. Readers create nothing.
        queue = file_lock(self._locks / "file", f"another run that is using {self.path}", self.options)
        with nullcontext() if read_only and not self._may_queue() else queue:
            connection = wait_for(lambda: self._open(read_only), self.options, CLIENT_SECONDS)
            try:
                if not read_only:
                    sweep_beside(self.path, connection)
                yield connection
            finally:
                connection.close()

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[Session]:
        database = partial(self._database, read_only=read_only)
        with database() if read_only else kept_open(self, database, _is_sound) as (connection, settings):
            with DuckDB(timezone, connection.cursor(), settings) as engine:
                yield DuckDBSession(engine, self._schema)

    @contextmanager
    def _database(self, *, read_only: bool) -> Iterator[OpenDatabase]:
        with self._connect(read_only=read_only) as connection, self._settings(connection) as settings:
            yield connection, settings

    @contextmanager
    def _settings(self, connection: duckdb.DuckDBPyConnection) -> Iterator[GlobalSettings | None]:
        """Ours, while the connection lasts, unless the file is already open in this process."""
        if connection.execute("FROM duckdb_connection_count()").fetchall() != [(1,)]:
            yield _imposed.get(self.path)
            return
        settings = _imposed[self.path] = GlobalSettings(connection, self.options.settings)
        try:
            yield settings
        finally:
            _imposed.pop(self.path, None)
            with suppress(duckdb.Error):  # after a fatal error the database takes no statement
                settings.lift(connection)

    def _may_queue(self) -> bool:
        return os.access(self._locks / "file", os.W_OK)

    def _open(self, read_only: bool) -> duckdb.DuckDBPyConnection:
        """Within a process DuckDB joins an open database only on equal terms: a writer's, or dagster-duckdb's."""
        connect, config = partial(duckdb.connect, self.path), dict(self.options.settings)
        try:
            if not self.path.exists():
                connect(config=_NEW_FILE_CONFIG | config).close()
            for as_reader in dict.fromkeys((read_only, False)):
                with suppress(duckdb.ConnectionException):
                    return connect(read_only=as_reader, config=config)
            return connect(config={"custom_user_agent": "dagster"} | config)
        except (duckdb.ConnectionException, duckdb.ResourceInUseException):
            raise Busy(f"another connection of this process to close {self.path}") from None
        except duckdb.Error as error:
            # A lock has no exception of its own, and DuckDB alone knows who holds it.
            if locked := re.search(r"(?:not set lock|used by another process)(?:.* in (.*?\(PID \d+\)))?", str(error)):
                raise Busy(f"{locked[1] or 'another program'} to close {self.path}") from None
            raise StoreError(f"Cannot open {self.path}: {str(error).splitlines()[0]}") from None


def _is_sound(database: OpenDatabase) -> bool:
    """After a fatal error, such as a full disk, a database takes no statement until it is opened again."""
    try:
        database[0].execute("SELECT 1").fetchall()
    except duckdb.Error:
        return False
    return True


class DuckDBSession(SqlSession):
    """An open DuckDB file."""

    engine: DuckDB
    dialect = DUCKDB

    def __init__(self, engine: DuckDB, schema: str) -> None:
        self.engine, self._schema = engine, schema
        self._database = DUCKDB.name(engine.fetch("SELECT current_database()")[0][0])
        self._listed: Mapping[str, str] | None = None

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        schema, _, table = name.rpartition(".")
        if not self._spelling(name) and (elsewhere := DuckDBSession(self.engine, schema or "main").table(table)):
            return OutsideTable(elsewhere)
        return OutsideTable(self.require(name))

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        with self.engine.sibling() as engine:
            engine.execute(f"USE {self._database}.{DUCKDB.name(self._schema)}")
            return engine.run_read_only(sql, keep, limit)

    def _commit(self, steps: Sequence[Step], confirm: Callable[[], None]) -> None:
        self._listed = None
        schema = f"CREATE SCHEMA IF NOT EXISTS {self._database}.{DUCKDB.name(self._schema)}"
        self.engine.transaction([schema, *cast(Sequence[str], steps)], confirm)

    def _catalog(self) -> Mapping[str, str]:
        if self._listed is None:
            mine = f"database_name = current_database() AND lower(schema_name) = {DUCKDB.text(folded(self._schema))}"
            self._listed = dict(
                self._fetch(
                    f"SELECT table_name, 'TABLE' FROM duckdb_tables() WHERE {mine} UNION ALL "
                    f"SELECT view_name, 'VIEW' FROM duckdb_views() WHERE {mine} AND NOT internal"
                )
            )
        return self._listed

    def _qualified(self, name: str) -> str:
        return f"{self._database}.{DUCKDB.name(self._schema)}.{DUCKDB.name(name)}"

    def _write(self, name: str, writes: Sequence[Write]) -> Iterator[Step]:
        """A whole table is kept by a rename. Views name their tables, so they go on to read the new one."""
        write, own = writes[-1], self._spelling(name)
        if not (own and write.keep_as and write.rows and not write.slice and self._can_be_renamed(own)):
            yield from super()._write(name, writes)
            return
        yield from self._replace(_NEXT, write.rows)  # first, as the rows may be read from the table
        yield f"DROP TABLE IF EXISTS {self._qualified(write.keep_as)}"
        yield f"ALTER TABLE {self._qualified(own)} RENAME TO {DUCKDB.name(write.keep_as)}"
        yield f"ALTER TABLE {self._qualified(_NEXT)} RENAME TO {DUCKDB.name(own)}"

    def _history_rows(self, history: Sequence[HistoryRow]) -> str:
        return history_query(history)

    def _comment(self, name: str, comments: Mapping[str, str]) -> Iterator[str]:
        return (self._comment_statement(name, column, text) for column, text in comments.items())

    def _can_be_renamed(self, name: str) -> bool:
        its = f"lower(schema_name) = {DUCKDB.text(folded(self._schema))} AND table_name = {DUCKDB.text(name)}"
        return self._catalog()[name] == "TABLE" and not self._fetch(
            f"SELECT 1 FROM duckdb_tables() WHERE {its} AND index_count > 0"
        )

    def _keep(self, name: str, kept: str, condition: str) -> Iterator[str]:
        yield f"CREATE OR REPLACE TABLE {self._qualified(kept)} AS FROM {self._qualified(name)} AS t WHERE {condition}"

    def _replace(self, name: str, rows: Relation) -> Iterator[str]:
        if self._catalog().get(name) == "VIEW":
            yield f"DROP VIEW {self._qualified(name)}"
        yield f"CREATE OR REPLACE TABLE {self._qualified(name)} AS SELECT * FROM {rows.sql} AS t"

"""A SQLite file, and the in-memory DuckDB that runs SQL on its rows.

SQLite's own SQL is too lenient to give the other engines' answers, so it only stores.
"""

from __future__ import annotations

import json
import re
import sqlite3
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from quality_pipeline.contracts.types import FLOAT, STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB, DuckDBDialect
from quality_pipeline.engines.duckdb.engine import BATCH_ROWS, DuckDB
from quality_pipeline.engines.engine import SQL_LOG, Relation
from quality_pipeline.engines.native import Returned, count_sql
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.names import NameMap
from quality_pipeline.stores.sqlite.values import SQLITE, stored
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.waiting import CLIENT_SECONDS, Busy, wait_for

BATCH_CELLS = 50_000
# What `query_only` still allows, though it creates files: VACUUM INTO attaches too.
_ESCAPES = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH)


class SqliteFile:
    """One connection, whose waits are bounded and whose errors are one line."""

    def __init__(self, path: Path, options: StoreOptions, *, read_only: bool) -> None:
        self.path, self._options, self.read_only = path, options, read_only
        with self.translated():
            # A reader opens with `rw`, which creates nothing either: `ro` leaves -wal and -shm files behind, and
            # cannot open a file whose writer was killed.
            uri = f"{path.as_uri()}?mode={'rw' if read_only else 'rwc'}"
            self.connection = sqlite3.connect(uri, 0.05, uri=True, isolation_level=None, check_same_thread=False)
            self.connection.execute(f"PRAGMA query_only = {int(read_only)}")

    def close(self) -> None:
        self.connection.close()

    def execute(self, sql: str) -> sqlite3.Cursor:
        def attempt() -> sqlite3.Cursor:
            try:
                return self.connection.execute(sql)
            except sqlite3.OperationalError as error:
                if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                    raise Busy(f"another program to end its transaction in {self.path}") from None
                raise

        SQL_LOG.debug(sql)
        with self.translated():
            return wait_for(attempt, self._options, CLIENT_SECONDS)

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with self.translated():
            return self.execute(sql).fetchall()

    def run_read_only(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        """On a connection of its own."""
        with closing(SqliteFile(self.path, self._options, read_only=True)) as own:
            own.connection.text_factory = lambda text: text.decode(errors="replace")
            own.fetch("BEGIN")
            own.fetch("SELECT count(*) FROM sqlite_master")  # waits for a writer here, and fixes what is seen
            own.connection.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY * (action in _ESCAPES))
            SQL_LOG.debug(sql)
            with limit.watch(own.connection.interrupt):
                try:
                    cursor = own.connection.execute(sql)
                    columns, rows = [column[0] for column in cursor.description or ()], cursor.fetchmany(keep + 1)
                    if len(rows) <= keep or sql.upper().startswith("PRAGMA"):
                        return Returned(len(rows) + sum(1 for _ in cursor), columns, rows[:keep])
                    return Returned(max(own.connection.execute(count_sql(sql)).fetchone()[0], 1), columns, rows[:keep])
                except sqlite3.Error as error:
                    raise QueryError(str(error), re.sub("'.*", "...", str(error), flags=re.DOTALL)) from None

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause = str(error).split(" with text ")[0]  # what follows is a value that is not UTF-8
            raise StoreError(f"Cannot use {self.path}: {cause}.") from None


class _UnsignedZeros(DuckDBDialect):
    """DuckDB's dialect for rows that go to SQLite, which stores -0.0 as 0.0. So checksums take them for equal."""

    def _hashed_parts(self, value: str, kind: ColumnType) -> list[str]:
        return [value] if kind == FLOAT else super()._hashed_parts(value, kind)


class SqliteEngine(DuckDB):
    """A DuckDB in memory that copies rows from and to a SQLite file."""

    dialect = _UnsignedZeros()

    def __init__(self, timezone: str | None, file: SqliteFile) -> None:
        self._deferred: dict[str, tuple[str, Mapping[str, ColumnType]]] = {}
        super().__init__(timezone)
        self.file = file

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        self._provide(sql)
        return super().fetch(sql)

    def stream(self, relation: Relation, batch_rows: int = BATCH_ROWS) -> pa.RecordBatchReader:
        self._provide(relation.sql)
        return super().stream(relation, batch_rows)

    def deferred(self, query: str, columns: Mapping[str, ColumnType]) -> Relation:
        """The rows of a SQLite query, which are copied only when something first reads them."""
        name = DUCKDB.name(self._scratch_name())
        self._deferred[name] = query, columns
        return Relation(name, columns)

    def count(self, relation: Relation) -> int:
        if relation.sql not in self._deferred:
            return super().count(relation)
        return int(self.file.fetch(count_sql(self._deferred[relation.sql][0]))[0][0])

    def look_up(self, rows: Relation, keys: Relation, key: Sequence[str]) -> Relation:
        """Of a table that is not copied yet, SQLite gives only those rows."""
        wanted = {name: NameMap(keys.columns)[name] for name in key}
        for name, (query, columns) in list(self._deferred.items()):
            if name in rows.sql and not self.file.read_only and all(columns.get(n) == k for n, k in wanted.items()):
                with self.among(self.pick(keys, wanted)) as condition:
                    found = self.copy(f"SELECT * FROM ({query}) WHERE {condition}", columns)
                rows = Relation(rows.sql.replace(name, found.sql), rows.columns)
        return super().look_up(rows, keys, key)

    @contextmanager
    def among(self, keys: Relation) -> Iterator[str]:
        """A condition in SQLite's SQL, which an index can answer: that a row has one of these keys."""
        definitions = ", ".join(f"{SQLITE.name(name)} {SQLITE.type(kind)}" for name, kind in keys.columns.items())
        self.file.fetch("SAVEPOINT keys")  # or each row would be a transaction
        self.file.fetch(f"CREATE TEMP TABLE _quality_keys ({definitions})")
        self.insert("_quality_keys", keys)
        self.file.fetch("RELEASE keys")
        yield f"({self.names(keys.columns)}) IN (SELECT * FROM _quality_keys)"
        self.file.fetch("DROP TABLE _quality_keys")

    def copy(self, query: str, columns: Mapping[str, ColumnType]) -> Relation:
        """Stage the rows of a SQLite query. They cross as JSON, which is quick to write and keeps every digit."""
        cursor = self.file.execute(query)

        def batches() -> Iterator[pa.RecordBatch]:
            with self.file.translated():
                while rows := cursor.fetchmany(BATCH_CELLS // len(columns) + 1):
                    yield _one_value(json.dumps(rows, default=_escaped, check_circular=False).encode())

        fed = self.feed(_one_value(b"").schema, batches())
        cells = f"""(SELECT unnest(from_json(rows, '[["VARCHAR"]]')) AS cells FROM {fed})"""
        typed = {name: (DUCKDB.cast(f"cells[{i}]", kind), kind) for i, (name, kind) in enumerate(columns.items(), 1)}
        return self.stage(self.select(cells, typed))

    def insert(self, table: str, rows: Relation) -> None:
        """Add rows to a SQLite table, by column name."""
        forms = [stored(DUCKDB.name(name), kind) for name, kind in rows.columns.items()]
        marks = ", ".join("coalesce(?, ?)" if len(form) > 1 else "?" for form in forms)
        sql = f"INSERT INTO {table} ({self.names(rows.columns)}) VALUES ({marks})"
        outputs: Sequence[str] = [value for form in forms for value in form]
        SQL_LOG.debug(sql)
        step = BATCH_CELLS // len(outputs) + 1
        for batch in self.stream(self.select(rows.sql, {f"c{i}": (value, STRING) for i, value in enumerate(outputs)})):
            for start in range(0, len(batch), step):
                values = (column.to_pylist() for column in batch.slice(start, step).columns)
                with self.file.translated():
                    self.file.connection.executemany(sql, zip(*values, strict=True))

    def _provide(self, sql: str) -> None:
        for name in [name for name in self._deferred if name in sql]:
            rows = self.copy(*self._deferred.pop(name))
            self.execute(f"CREATE TEMP VIEW {name} AS SELECT * FROM {rows.sql}")


def _escaped(blob: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in blob)


def _one_value(text: bytes) -> pa.RecordBatch:
    """Built from buffers, as `pa.array` imports pandas."""
    buffers = [None, pa.py_buffer(struct.pack("2q", 0, len(text))), pa.py_buffer(text)]
    return pa.RecordBatch.from_arrays([pa.Array.from_buffers(pa.large_string(), 1, buffers)], ["rows"])

"""Publishing in PostgreSQL: DELETE and INSERT in one transaction.

The table itself stays, and with it users' views, grants and indexes. A rename or TRUNCATE would be quicker, but
shows an empty table to a reader whose snapshot is older.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import psycopg

from quality_pipeline.contracts.types import INTEGER, STRING, ColumnType
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.stores.engine import Relation
from quality_pipeline.stores.native import Returned
from quality_pipeline.stores.postgres.connection import Server
from quality_pipeline.stores.postgres.dialect import POSTGRES, fitted
from quality_pipeline.stores.postgres.engine import Postgres, exact_type, type_name
from quality_pipeline.stores.records import HistoryRow, State
from quality_pipeline.stores.sql_session import SqlSession
from quality_pipeline.stores.store import Publication, StoreOptions
from quality_pipeline.stores.time_limit import TimeLimit
from quality_pipeline.stores.waiting import CLIENT_SECONDS, Busy, wait_for

_KINDS = {"r": "TABLE", "p": "TABLE", "v": "VIEW", "m": "MATERIALIZED VIEW", "f": "FOREIGN TABLE"}
# Milliseconds that one attempt at a lock lasts. Writers are shut out for over a second, after which autovacuum
# gives way. Readers queue behind an attempt to shut them out, so that one is brief.
_NO_WRITERS, _NO_READERS = "SHARE ROW EXCLUSIVE", "ACCESS EXCLUSIVE"
_ATTEMPT = {_NO_WRITERS: 1500, _NO_READERS: 50}
_SETTING_UP = 0x7175616C697479  # the advisory lock under which schemas and records are created

_name, _text = POSTGRES.name, POSTGRES.text


def find_schema(engine: Postgres, wanted: str | None) -> str:
    """The schema of that name in any letter case, which need not exist; without a name, the server's default."""
    if not wanted:
        return str(engine.fetch("SELECT coalesce(current_schema(), 'public')")[0][0])
    found = engine.fetch(f"SELECT nspname FROM pg_namespace WHERE lower(nspname) = lower({_text(fitted(wanted))})")
    return fitted(wanted) if not found or (wanted,) in found else str(found[0][0])


def holders(engine: Postgres, condition: str) -> str:
    """Who holds the locks in `pg_locks` that meet the condition."""
    found = engine.fetch(
        "SELECT DISTINCT pid, application_name, usename FROM pg_locks JOIN pg_stat_activity USING (pid) "
        "WHERE granted AND database = datid AND datname = current_database() AND pid <> pg_backend_pid() "
        f"AND {condition}"
    )
    named = [f"{program or 'a client'} of user {user} (server process {pid})" for pid, program, user in found[:3]]
    return " and ".join(named) or "another client"


class PostgresSession(SqlSession):
    engine: Postgres
    dialect = POSTGRES

    def __init__(self, server: Server, options: StoreOptions, timezone: str | None, *, read_only: bool) -> None:
        self._options, self._wait = options, CLIENT_SECONDS if options.wait is None else options.wait
        settings = {
            "TimeZone": timezone or "UTC",
            "default_transaction_read_only": str(read_only),
            "lock_timeout": f"{min(self._wait * 1000 + 100, 2e9):.0f}",
        }
        self.engine = Postgres(server, settings, None if read_only else self._staging_name)
        self._schema = find_schema(self.engine, options.schema)
        self._listed: Mapping[str, str] | None = None
        if options.schema:  # for native SQL, which is run as it is written
            path = f"{_text(_name(self._schema) + ', ')} || current_setting('search_path')"
            self._fetch(f"SELECT set_config('search_path', {path}, false)")

    def exists(self, name: str, key: str | None = None) -> bool:
        return self._spelling(name) is not None

    def table(self, name: str, keys: Sequence[str] | None = None) -> Relation | None:
        own = self._spelling(name)
        if not own:
            return None
        present = {column.name: exact_type(column) for column in self.engine.describe(self._qualified(own))}
        state = self.states(name, [None]).get(None)
        # The records know what PostgreSQL does not: the published order, long names in full, and lists' types.
        recorded = state.version.types if state and state.version else {}
        if {fitted(n): POSTGRES.type(t) for n, t in recorded.items()} != {
            n: t and POSTGRES.type(t) for n, t in present.items()
        }:
            return self.engine.relation(self._qualified(own))
        whole = Relation(self._qualified(own), recorded)
        return whole if list(present) == list(recorded) else self.engine.pick(whole, recorded)

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> tuple[Relation, frozenset[str]]:
        """`schema.table`, else a table of the store's schema, else the first on the search path."""
        if self._spelling(name):
            return self.require(name), frozenset()
        found = self._fetch(
            "SELECT nspname, relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace "
            f"WHERE relkind IN ({', '.join(map(_text, _KINDS))}) "
            f"AND (lower(nspname || '.' || relname) = lower({_text(name)}) "
            f"OR lower(relname) = lower({_text(name)}) AND nspname = ANY (current_schemas(false))) "
            f"ORDER BY array_position(current_schemas(false), nspname), "
            f"{_text(name)} IN (relname, nspname || '.' || relname) DESC"
        )
        return self.engine.relation(".".join(map(_name, found[0]))) if found else self.require(name), frozenset()

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        with PostgresSession(self.engine.server, self._options, None, read_only=True).engine as engine:
            return engine.run_read_only(sql, keep, limit)

    def record(self, states: Sequence[State], history: Sequence[HistoryRow] = ()) -> None:
        if not self.engine.staged:
            self._set_up()
            return super().record(states, history)
        other = PostgresSession(self.engine.server, self._options, None, read_only=False)
        with other.engine:  # committing here would end the staged relations
            other.record(states, history)

    def publish(self, publication: Publication) -> None:
        self._listed = None
        self._set_up()
        try:
            super().publish(publication)
        except QueryError as error:
            used = "depends on column" in str(error)
            fix = " Change or drop that view, then build again." if used else ""
            raise StoreError(f"Cannot publish {publication.table}: {error.without_values}.{fix}") from None

    def drop(self, name: str) -> None:
        self._set_up()
        super().drop(name)

    def _set_up(self) -> None:
        """Create the schema and the records, in a transaction of their own so that other runs need not wait."""
        if not list(self._create_records()):
            return
        try:
            with self.engine.committing():
                self._fetch(f"SELECT pg_advisory_xact_lock({_SETTING_UP})")
                self._listed = None
                if not self._fetch(f"SELECT 1 FROM pg_namespace WHERE nspname = {_text(self._schema)}"):
                    self._fetch(f"CREATE SCHEMA {_name(self._schema)}")
                for statement in self._create_records():
                    self._fetch(statement)
        except QueryError as error:
            raise StoreError(
                f"Cannot write to schema {self._schema} of {self.engine.server.url}: {error}. "
                "Connect as a role that may, or choose another with --schema."
            ) from None
        finally:
            self._listed = None

    def _staging_name(self, name: str) -> str:
        self._set_up()
        return self._qualified(name)

    def _fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self.engine.fetch(sql)

    def _commit(self, statements: Sequence[str], confirm: Callable[[], None]) -> None:
        self._listed = None
        with self.engine.committing():
            for statement in statements:
                if lock := re.fullmatch(r"LOCK TABLE (.+) IN (.+) MODE", statement, re.DOTALL):
                    self._lock(lock[1], lock[2])
                else:
                    self._fetch(statement)
            confirm()

    def _lock(self, table: str, mode: str) -> None:
        def attempt() -> None:
            with self.engine.step() as cursor:
                usual = cursor.execute("SHOW lock_timeout").fetchall()[0][0]
                try:
                    with self.engine.connection.transaction():
                        brief = min(_ATTEMPT[mode], int(self._wait * 1000) + 1)
                        cursor.execute(f"SET lock_timeout = {brief}; LOCK TABLE {table} IN {mode} MODE")
                        cursor.execute(f"SET lock_timeout = {_text(usual)}")
                except psycopg.errors.LockNotAvailable:
                    cursor.execute("SELECT pg_stat_clear_snapshot()")
                    readers = "" if mode == _NO_READERS else "AND mode NOT IN ('AccessShareLock', 'RowShareLock')"
                    who = holders(self.engine, f"relation = to_regclass({_text(table)}) {readers}")
                    raise Busy(f"{who} to end its transaction on {table}") from None

        wait_for(attempt, self._options, CLIENT_SECONDS)

    def _catalog(self) -> Mapping[str, str]:
        if self._listed is None:
            schema = f"(SELECT oid FROM pg_namespace WHERE nspname = {_text(self._schema)})"
            found = self._fetch(f"SELECT relname, relkind FROM pg_class WHERE relnamespace = {schema}")
            self._listed = {name: _KINDS[kind] for name, kind in found if kind in _KINDS}
        return self._listed

    def _spelling(self, name: str) -> str | None:
        return super()._spelling(fitted(name))

    def _qualified(self, name: str) -> str:
        return f"{_name(self._schema)}.{_name(name)}"

    def _index(self, name: str, *columns: str) -> Iterator[str]:
        own = self._spelling(name)
        indexed = own and self._fetch(
            "SELECT 1 FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] "
            f"WHERE indrelid = {self._oid(own)} AND indpred IS NULL "
            f"AND lower(attname) = lower({_text(fitted(columns[0]))})"
        )
        if not indexed:
            yield f"CREATE INDEX ON {self._qualified(own or name)} ({self.engine.names(columns)})"

    def _replace(self, name: str, rows: Relation) -> Iterator[str]:
        table, kind = self._qualified(name), self._catalog().get(name)
        if kind == "TABLE":
            yield from self._swap(name, rows, "TRUE", list(self._alterations(name, rows, whole=True)))
        else:
            yield from [f"DROP {kind} {table}"] if kind else ()
            yield from self._create(name, rows)
        yield f"ANALYZE {table}"

    def _replace_part(self, name: str, rows: Relation | None, condition: str) -> Iterator[str]:
        if own := self._spelling(name):
            yield from self._swap(own, rows, condition, list(self._alterations(own, rows, whole=False)) if rows else [])
        elif rows:  # not analysed: statistics of one partition would have later ones scan the whole table
            yield from self._create(name, rows)

    def _create(self, name: str, rows: Relation) -> Iterator[str]:
        yield f"CREATE TABLE {self._qualified(name)} ({self._definitions(rows.columns)})"
        yield from self._insert(name, rows)

    def _swap(self, name: str, rows: Relation | None, condition: str, alterations: list[str]) -> Iterator[str]:
        table = self._qualified(name)
        keys = self._fetch(
            "SELECT conname, CAST(CAST(conrelid AS regclass) AS TEXT), confdeltype FROM pg_constraint "
            f"WHERE confrelid = {self._oid(name)}"
        )
        for key, child, on_delete in keys:
            if on_delete != "a":
                raise StoreError(
                    f"Cannot publish {name}: replacing its rows would set off the ON DELETE action of {key} in "
                    f"{child}. Make that foreign key ON DELETE NO ACTION."
                )
        yield f"LOCK TABLE {table} IN {_NO_WRITERS} MODE"
        yield from [f"LOCK TABLE {table} IN {_NO_READERS} MODE"] if alterations else ()
        yield from (f"ALTER TABLE {table} {alteration}" for alteration in alterations)
        delete = f"DELETE FROM {table} AS t WHERE {condition}"
        inserts = list(self._insert(name, rows)) if rows else []
        if keys and inserts:  # a foreign key is checked after each statement
            yield f"WITH gone AS ({delete} RETURNING 1) {inserts[0]} WHERE (SELECT count(*) FROM gone) >= 0"
        else:
            yield from (delete, *inserts)

    def _alterations(self, name: str, rows: Relation, *, whole: bool) -> Iterator[str]:
        present = {column.name.lower(): column for column in self.engine.describe(self._qualified(name))}
        for wanted, kind in rows.columns.items():
            column, spelt = present.pop(fitted(wanted).lower(), None), POSTGRES.type(kind)
            if not column:
                yield f"ADD COLUMN {_name(wanted)} {spelt}"
                continue
            if column.name != fitted(wanted):
                yield f"RENAME COLUMN {_name(column.name)} TO {_name(wanted)}"
            # A narrower integer of an adopted table stays: it refuses what it cannot hold.
            found = INTEGER if type_name(column) in ("int2", "int4") else exact_type(column)
            if (found and POSTGRES.type(found)) != spelt and (whole or found != STRING):
                kept = "NULL" if whole else POSTGRES.cast(_name(wanted), kind)
                yield f"ALTER COLUMN {_name(wanted)} TYPE {spelt} USING {kept}"
        yield from (f"DROP COLUMN {_name(column.name)}" for column in present.values() if whole)

    def _oid(self, name: str) -> str:
        return f"to_regclass({_text(self._qualified(name))})"

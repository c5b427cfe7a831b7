"""A session of the PostgreSQL store: its schema, its tables, and the one transaction of a publish."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.postgres.connection import Server
from quality_pipeline.engines.postgres.dialect import POSTGRES, fitted
from quality_pipeline.engines.postgres.engine import Postgres, exact_type
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.stores.postgres.catalog import columns, lacking_replica_identity, oid
from quality_pipeline.stores.postgres.kept import discard, hand_over, keep, protect
from quality_pipeline.stores.postgres.swap import Swap, allow_deletes, finish
from quality_pipeline.stores.records import HISTORY_TABLE, STATE_TABLE, TABLE_COMMENT
from quality_pipeline.stores.sql_session import SqlSession, Step
from quality_pipeline.stores.store import Change, OutsideTable, PartitionRange, StoreOptions, Write, is_hidden, is_kept
from quality_pipeline.stores.waiting import CLIENT_SECONDS

_KINDS = {"r": "TABLE", "p": "TABLE", "v": "VIEW", "m": "MATERIALIZED VIEW", "f": "FOREIGN TABLE"}
_SETTING_UP = 0x7175616C697479  # the advisory lock under which schemas and records are created

_name, _text = POSTGRES.name, POSTGRES.text


def find_schema(engine: Postgres, wanted: str | None) -> str:
    """The schema of that name in any letter case, which need not exist; without a name, the server's default."""
    if not wanted:
        return str(engine.fetch("SELECT coalesce(current_schema(), 'public')")[0][0])
    found = engine.fetch(f"SELECT nspname FROM pg_namespace WHERE lower(nspname) = lower({_text(fitted(wanted))})")
    return fitted(wanted) if not found or (wanted,) in found else str(found[0][0])


class PostgresSession(SqlSession):
    """One connection to the store's schema."""

    engine: Postgres
    dialect = POSTGRES

    def __init__(self, server: Server, options: StoreOptions, timezone: str | None, *, read_only: bool) -> None:
        self._options, wait = options, CLIENT_SECONDS if options.wait is None else options.wait
        settings = {
            "TimeZone": timezone or "UTC",
            "default_transaction_read_only": str(read_only),
            "lock_timeout": f"{min(wait * 1000 + 100, 2e9):.0f}",
        }
        self.engine = Postgres(server, settings, None if read_only else self._staging_name)
        self._schema = find_schema(self.engine, options.schema)
        self._listed: Mapping[str, str] | None = None
        self._ready = False
        if options.schema:  # for native SQL, which is run as it is written
            path = f"{_text(_name(self._schema) + ', ')} || current_setting('search_path')"
            self._fetch(f"SELECT set_config('search_path', {path}, false)")

    def exists(self, name: str, key: str | None = None) -> bool:
        return self._spelling(name) is not None

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        own = self._spelling(name)
        if not own:
            return None
        table = self._qualified(own)
        present = {column.name: exact_type(column) for column in self.engine.describe(table)}
        state = None
        with suppress(QueryError):  # a role may be allowed to read the table, and not the records
            state = self.states(name, [None]).get(None)
        # The records know what PostgreSQL does not: the published order, long names in full, and lists' types.
        recorded = state.version.types if state and state.version else {}
        added = self._added_columns(name, table) if len(present) > len(recorded) else []
        if {fitted(n): POSTGRES.type(t) for n, t in recorded.items()} != {
            n: t and POSTGRES.type(t) for n, t in present.items() if n not in added
        }:
            found = self.engine.relation(table)
            kept = {n: t for n, t in found.columns.items() if n not in added}
            return self.engine.pick(found, kept) if added else found
        whole = Relation(self.engine.relation(table).sql if self.engine.has_loose_collations else table, recorded)
        return whole if list(present) == list(recorded) else self.engine.pick(whole, recorded)

    def _added_columns(self, name: str, table: str) -> list[str]:
        """The generated and identity columns that someone added to a published table. They are not its data."""
        computed = [column.name for column in columns(self.engine, table).values() if column.computed]
        states = self.states(name).values() if computed else ()
        published = NameSet(fitted(column) for state in states if state.version for column in state.version.columns)
        return [column for column in computed if published and column not in published]

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        """`schema.table`, else a table of the store's schema, else the first on the search path."""
        if self._spelling(name):
            return OutsideTable(self.require(name))
        found = self._fetch(
            "SELECT nspname, relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace "
            f"WHERE relkind IN ({', '.join(map(_text, _KINDS))}) "
            f"AND (lower(nspname || '.' || relname) = lower({_text(name)}) "
            f"OR lower(relname) = lower({_text(name)}) AND nspname = ANY (current_schemas(false))) "
            f"ORDER BY array_position(current_schemas(false), nspname), "
            f"{_text(name)} IN (relname, nspname || '.' || relname) DESC"
        )
        return OutsideTable(self.engine.relation(".".join(map(_name, found[0]))) if found else self.require(name))

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        with PostgresSession(self.engine.server, self._options, None, read_only=True).engine as engine:
            return engine.run_read_only(sql, keep, limit)

    def commit(self, change: Change) -> None:
        self._listed = None
        self._set_up()
        try:
            super().commit(change)
        except QueryError as error:
            names = ", ".join(dict.fromkeys(state.table for state in change.states))
            raise StoreError(f"Cannot publish {names}: {error.without_values}.") from None

    def _set_up(self) -> None:
        """Create the schema and the records, in a transaction of their own so that other runs need not wait."""
        if self._ready:
            return
        records = [self._qualified(name) for name in (STATE_TABLE, HISTORY_TABLE)]
        self._ready = not list(self._create_records()) and not lacking_replica_identity(self.engine, *records)
        if self._ready:
            return
        try:
            with self.engine.committing():
                self._fetch(f"SELECT pg_advisory_xact_lock({_SETTING_UP})")
                self._listed = None
                if not self._fetch(f"SELECT 1 FROM pg_namespace WHERE nspname = {_text(self._schema)}"):
                    self._fetch(f"CREATE SCHEMA {_name(self._schema)}")
                for statement in self._create_records():
                    self._fetch(statement)
                allow_deletes(self.engine, records, self._options)
            self._ready = True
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

    def _commit(self, steps: Sequence[Step], confirm: Callable[[], None]) -> None:
        self._listed = None
        with self.engine.committing():
            for step in steps:
                step() if callable(step) else self._fetch(step)
            finish([step for step in steps if isinstance(step, Swap)])
            confirm()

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
            f"WHERE indrelid = {oid(self._qualified(own))} AND indpred IS NULL "
            f"AND lower(attname) = lower({_text(fitted(columns[0]))})"
        )
        if not indexed:
            yield f"CREATE INDEX ON {self._qualified(own or name)} ({self.engine.names(columns)})"

    def _comment(self, name: str, comments: Mapping[str, str]) -> Iterator[Step]:
        """Only those that differ, as a comment takes a lock. A role that does not own the table may make none."""
        table = oid(self._qualified(name))

        def comment() -> None:
            found = self._fetch(
                "SELECT attname, coalesce(description, '') FROM (SELECT attname::text, attnum FROM pg_attribute "
                f"WHERE attrelid = {table} AND attnum > 0 UNION SELECT {_text(TABLE_COMMENT)}, 0) AS a "
                f"LEFT JOIN pg_description ON (objoid, classoid, objsubid) = ({table}, 'pg_class'::regclass, attnum) "
                f"WHERE (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = {table})"
            )
            wanted = NameMap((fitted(column), text) for column, text in comments.items())
            for column, present in found:
                if wanted.get(column, present) != present:
                    self._fetch(self._comment_statement(name, column, wanted[column]))

        yield comment

    def _write(self, name: str, writes: Sequence[Write]) -> Iterator[Step]:
        write, table = writes[-1], self._qualified(name)
        if not write.of or not write.rows or self._spelling(name):
            yield from super()._write(name, writes)
            return
        create, *fill = self._create(name, write.rows)
        # An unlogged table is emptied by a crash, which an earlier version may be, but not the record of loaded files.
        yield from (create, partial(protect, self.engine, table, replicated=not is_kept(name)), *fill)
        yield partial(hand_over, self.engine, self._qualified(self._spelling(write.of) or write.of), table)

    def _patch(self, name: str, write: Write) -> Iterator[Step]:
        assert write.patch
        table, condition = self._qualified(self._spelling(name) or name), write.patch.condition(POSTGRES)
        yield Swap(self.engine, self._options, table, write.rows, condition, patches=True)

    def _keep(self, name: str, kept: str, condition: str) -> Iterator[Step]:
        yield from super()._drop([kept])
        yield partial(keep, self.engine, self._qualified(name), self._qualified(kept), condition)

    def _drop(self, names: Sequence[str]) -> Iterator[Step]:
        yield from super()._drop([name for name in names if not is_hidden(name)])
        if kept := [self._qualified(own) for own in map(self._spelling, names) if own and is_hidden(own)]:
            yield partial(discard, self.engine, _name(self._schema), kept, self._options)

    def _replace(self, name: str, rows: Relation) -> Iterator[Step]:
        table, kind = self._qualified(name), self._catalog().get(name)
        if kind == "TABLE":
            yield Swap(self.engine, self._options, table, rows, None)
        else:
            yield from [f"DROP {kind} {table}"] if kind else ()
            yield from self._create(name, rows)
        yield f"ANALYZE {table}"

    def _replace_part(self, name: str, rows: Relation | None, condition: str) -> Iterator[Step]:
        if own := self._spelling(name):
            yield Swap(self.engine, self._options, self._qualified(own), rows, condition)
        elif rows:  # not analysed: statistics of one partition would have later ones scan the whole table
            yield from self._create(name, rows)

    def _create(self, name: str, rows: Relation) -> Iterator[Step]:
        yield f"CREATE TABLE {self._qualified(name)} ({self._definitions(rows.columns)})"
        yield from self._insert(name, rows)

"""What the database stores share: records in two tables, and the statements that replace a partition."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from quality_pipeline.contracts.types import INTEGER, STRING, ColumnType
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.engines.engine import Relation
from quality_pipeline.stores.record_format import dump_state, load_state
from quality_pipeline.stores.records import (
    EVERYTHING,
    FORMAT,
    HISTORY_COLUMNS,
    HISTORY_TABLE,
    RETENTION,
    STATE_TABLE,
    HistoryFilter,
    HistoryRow,
    State,
)
from quality_pipeline.stores.store import QUARANTINE_PARTITION, Publication, Session, quarantine_name

STATE_COLUMNS = {"format": INTEGER, "table_name": STRING, "partition_key": STRING, "state": STRING}


class SqlSession(Session):
    """`dialect` is the database's own, which is not the engine's where the database only stores rows."""

    dialect: Dialect

    @abstractmethod
    def _fetch(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _commit(self, statements: Sequence[str], confirm: Callable[[], None]) -> None:
        """Run the statements, call `confirm` and commit, creating the schema if need be."""

    @abstractmethod
    def _catalog(self) -> Mapping[str, str]:
        """`TABLE` or `VIEW` by name, for everything in the store's schema."""

    @abstractmethod
    def _qualified(self, name: str) -> str: ...

    @abstractmethod
    def _replace(self, name: str, rows: Relation) -> Iterator[str]:
        """Statements that make `rows` the whole of a table, which may not exist yet."""

    def _insert(self, name: str, rows: Relation) -> Iterator[str]:
        names = self.engine.names(rows.columns)
        yield f"INSERT INTO {self._qualified(name)} ({names}) SELECT {names} FROM {rows.sql} AS t"

    def _index(self, name: str, *columns: str) -> Iterator[str]:
        """Statements that keep a look-up by `columns` from slowing as the table grows, if the database needs any."""
        yield from ()

    def _spelling(self, name: str) -> str | None:
        catalog = self._catalog()
        return name if name in catalog else next((own for own in catalog if own.lower() == name.lower()), None)

    def tables(self) -> list[str]:
        return sorted(name for name in self._catalog() if not name.startswith("_quality"))

    def table(self, name: str, keys: Sequence[str] | None = None) -> Relation | None:
        own = self._spelling(name)
        return self.engine.relation(self._qualified(own)) if own else None

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return {state.partition: state for state in map(load_state, self.states_as_json(table, keys))}

    def states_as_json(self, table: str, keys: Sequence[str | None] | None = None) -> list[str]:
        if STATE_TABLE not in self._catalog() or keys == []:
            return []
        rows = self._fetch(f"SELECT state FROM {self._qualified(STATE_TABLE)} WHERE {self._of(table, keys)}")
        return [text for (text,) in rows]

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        if HISTORY_TABLE not in self._catalog():
            return []
        rows = self._fetch(
            wanted.query(self.dialect, self._qualified(HISTORY_TABLE), self._of(table) if table else "TRUE")
        )
        return [HistoryRow(*row) for row in rows]

    def record(self, states: Sequence[State], history: Sequence[HistoryRow] = ()) -> None:
        self._commit([*self._create_records(), *self._record(states, history)], lambda: None)

    def publish(self, publication: Publication) -> None:
        name, part = publication.table, publication.slice
        aside = quarantine_name(name)
        statements = list(self._create_records())
        if not self._spelling(name):
            statements += self._forget(name, but=[part.key] if part else [])
        if part:
            statements += self._replace_part(name, publication.rows, part.condition)
            condition = f"{QUARANTINE_PARTITION} = {self.dialect.text(part.key)}"
            statements += self._replace_part(aside, publication.quarantine, condition)
            statements += self._index(name, part.column)
            statements += self._index(aside, QUARANTINE_PARTITION) if publication.quarantine else ()
        else:
            statements += self._replace(self._spelling(name) or name, publication.rows)
            if publication.quarantine:
                statements += self._replace(self._spelling(aside) or aside, publication.quarantine)
            else:
                statements += self._replace_part(aside, None, "TRUE")
        self._commit([*statements, *self._record(publication.states, publication.history)], publication.confirm)

    def drop(self, name: str) -> None:
        tables = filter(None, map(self._spelling, (name, quarantine_name(name))))
        drops = [f"DROP {self._catalog()[own]} {self._qualified(own)}" for own in tables]
        forget = f"DELETE FROM {self._qualified(STATE_TABLE)} WHERE {self._of(name)}"
        self._commit([*self._create_records(), *drops, forget], lambda: None)

    def _forget(self, table: str, but: Sequence[str]) -> Iterator[str]:
        """A table that is gone has no published partitions; their rejections still stand."""
        states = [state for state in self.states(table).values() if state.partition not in but]
        yield from self._record([state.unpublished() for state in states if state.holds_rows], ())

    def _replace_part(self, name: str, rows: Relation | None, condition: str) -> Iterator[str]:
        own = self._spelling(name)
        if not own:
            yield from self._replace(name, rows) if rows else ()
            return
        present = self._columns(own)
        for column, kind in rows.columns.items() if rows else ():
            if column.lower() not in present:
                yield f"ALTER TABLE {self._qualified(own)} ADD COLUMN {self._definitions({column: kind})}"
        yield f"DELETE FROM {self._qualified(own)} AS t WHERE {condition}"
        yield from self._insert(own, rows) if rows else ()

    def _columns(self, name: str) -> set[str]:
        """In lower case."""
        return {column.lower() for column in self.require(name).columns}

    def _definitions(self, columns: Mapping[str, ColumnType]) -> str:
        return ", ".join(f"{self.dialect.name(name)} {self.dialect.type(kind)}" for name, kind in columns.items())

    def _create_records(self) -> Iterator[str]:
        for name, columns, key in (
            (STATE_TABLE, STATE_COLUMNS, "partition_key"),
            (HISTORY_TABLE, HISTORY_COLUMNS, "audited_at"),
        ):
            if name not in self._catalog():
                yield f"CREATE TABLE IF NOT EXISTS {self._qualified(name)} ({self._definitions(columns)})"
                yield from self._index(name, "table_name", key)

    def _record(self, states: Sequence[State], history: Sequence[HistoryRow]) -> Iterator[str]:
        if states:
            table, keys = states[0].table, [state.partition for state in states]
            yield f"DELETE FROM {self._qualified(STATE_TABLE)} WHERE {self._of(table, keys)}"
            yield self._values(STATE_TABLE, [(FORMAT, table.lower(), s.partition or "", dump_state(s)) for s in states])
        if history:
            expired = f"audited_at < {self.dialect.literal(history[0].audited_at - RETENTION)}"
            yield f"DELETE FROM {self._qualified(HISTORY_TABLE)} WHERE {self._of(history[0].table_name)} AND {expired}"
            yield self._values(HISTORY_TABLE, history)

    def _values(self, table: str, rows: Sequence[Sequence[Any]]) -> str:
        values = ", ".join(f"({', '.join(map(self.dialect.literal, row))})" for row in rows)
        return f"INSERT INTO {self._qualified(table)} VALUES {values}"

    def _of(self, table: str, keys: Sequence[str | None] | None = None) -> str:
        condition = f"table_name = {self.dialect.text(table.lower())}"
        if keys is None:
            return condition
        return f"{condition} AND partition_key IN ({', '.join(self.dialect.text(key or '') for key in keys)})"

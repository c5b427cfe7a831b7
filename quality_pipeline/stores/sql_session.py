"""What the database stores share: records in two tables, and the statements that replace a partition."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from quality_pipeline.contracts.types import INTEGER, STRING, ColumnType
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.engines.engine import Relation
from quality_pipeline.names import NameMap, NameSet, folded, grouped, same_name
from quality_pipeline.stores.record_format import dump_state, load_state, load_summary
from quality_pipeline.stores.records import (
    EVERYTHING,
    FORMAT,
    HISTORY_COLUMNS,
    HISTORY_TABLE,
    RETENTION,
    STATE_TABLE,
    TABLE_COMMENT,
    HistoryFilter,
    HistoryRow,
    State,
    StateSummary,
)
from quality_pipeline.stores.slices import in_any
from quality_pipeline.stores.store import Change, PartitionRange, Patch, Session, Write, is_hidden

# One step of a commit: a statement, or work that cannot be written as one beforehand.
Step = str | Callable[[], None]
STATE_COLUMNS = {"format": INTEGER, "table_name": STRING, "partition_key": STRING, "state": STRING}


class SqlSession(Session):
    """A session of a database that has transactions.

    `dialect` is the database's own, which is not the engine's where the database only stores rows.
    """

    dialect: Dialect

    def _fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self.engine.fetch(sql)

    @abstractmethod
    def _commit(self, steps: Sequence[Step], confirm: Callable[[], None]) -> None:
        """Take the steps in one transaction, call `confirm` and commit, creating the schema if need be."""

    @abstractmethod
    def _catalog(self) -> Mapping[str, str]:
        """`TABLE` or `VIEW` by name, for everything in the store's schema."""

    @abstractmethod
    def _qualified(self, name: str) -> str: ...

    @abstractmethod
    def _replace(self, name: str, rows: Relation) -> Iterator[Step]:
        """Statements that make `rows` the whole of a table, which may not exist yet."""

    @abstractmethod
    def _keep(self, name: str, kept: str, condition: str) -> Iterator[Step]:
        """Statements that copy the rows of a table, called `t`, that meet the condition into a new hidden one."""

    def _drop(self, names: Sequence[str]) -> Iterator[Step]:
        for own in filter(None, map(self._spelling, names)):
            yield f"DROP {self._catalog()[own]} {self._qualified(own)}"

    def _insert(self, name: str, rows: Relation) -> Iterator[Step]:
        names = self.engine.names(rows.columns)
        yield f"INSERT INTO {self._qualified(name)} ({names}) SELECT {names} FROM {rows.sql} AS t"

    def _index(self, name: str, *columns: str) -> Iterator[str]:
        """Statements that keep a look-up by `columns` from slowing as the table grows, if the database needs any."""
        yield from ()

    def _spelling(self, name: str) -> str | None:
        catalog, wanted = self._catalog(), folded(name)
        return name if name in catalog else next((own for own in catalog if folded(own) == wanted), None)

    def exists(self, name: str, key: str | None = None) -> bool:
        return not is_hidden(name) and self._spelling(name) is not None

    def tables(self) -> list[str]:
        return sorted(name for name in self._catalog() if not is_hidden(name))

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        own = self._spelling(name)
        return self.engine.relation(self._qualified(own)) if own else None

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return {state.partition: state for state in map(load_state, self._states_as_json([table], keys))}

    def states_of(self, tables: Sequence[str]) -> list[State]:
        return [*map(load_state, self._states_as_json(tables))] if tables else []

    def summaries(self, table: str) -> dict[StateSummary, Callable[[], State]]:
        return {load_summary(text): partial(load_state, text) for text in self._states_as_json([table])}

    def table_states(self, expected: Iterable[str] = ()) -> list[State]:
        if STATE_TABLE not in self._catalog():
            return []
        rows = self._fetch(f"SELECT state FROM {self._qualified(STATE_TABLE)} WHERE partition_key = ''")
        return [load_state(text) for (text,) in rows]

    def _states_as_json(self, tables: Sequence[str], keys: Sequence[str | None] | None = None) -> list[str]:
        if STATE_TABLE not in self._catalog() or keys == []:
            return []
        rows = self._fetch(f"SELECT state FROM {self._qualified(STATE_TABLE)} WHERE {self._of(tables, keys)}")
        return [text for (text,) in rows]

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        if HISTORY_TABLE not in self._catalog():
            return []
        rows = self._fetch(
            wanted.query(self.dialect, self._qualified(HISTORY_TABLE), self._of([table]) if table else "TRUE")
        )
        return [HistoryRow(*row) for row in rows]

    def commit(self, change: Change) -> None:
        steps: list[Step] = [*self._create_records()]
        for name, writes in grouped(change.writes, lambda write: write.table).items():
            steps += self._patch(name, writes[-1]) if writes[-1].patch else self._write(name, writes)
            steps += (step for columns in writes[-1].indexes for step in self._index(name, *columns))
        for state in change.states:
            steps += self._comment_on(state, change) if state.comments and state.holds_rows else ()
        self._commit([*steps, *self._drop(change.drops), *self._record(change)], change.confirm)

    def _comment_on(self, state: State, change: Change) -> Iterator[Step]:
        """Its comments, for the table and the columns that there will be once the change is made."""
        own = self._spelling(state.table)
        writes = [write for write in change.writes if write.rows and same_name(write.table, state.table)]
        if not writes and not (own and self._catalog()[own] == "TABLE"):
            return
        columns = NameSet(column for write in writes if write.rows for column in write.rows.columns)
        if own and all(write.slice for write in writes):
            columns = NameSet([*self.require(own).columns, *columns])
        texts = NameMap(state.comments)
        yield from self._comment(own or state.table, {n: texts[n] for n in (TABLE_COMMENT, *columns) if n in texts})

    def _comment(self, name: str, comments: Mapping[str, str]) -> Iterator[Step]:
        """Statements that set a table's comments, if the database keeps any."""
        yield from ()

    def _comment_statement(self, name: str, column: str, text: str) -> str:
        table = self._qualified(name)
        target = f"TABLE {table}" if column == TABLE_COMMENT else f"COLUMN {table}.{self.dialect.name(column)}"
        return f"COMMENT ON {target} IS {self.dialect.literal(text or None)}"

    def _write(self, name: str, writes: Sequence[Write]) -> Iterator[Step]:
        """Several partitions of a table are replaced at once."""
        for write in writes:
            if write.keep_as and (own := self._spelling(name)):
                yield from self._keep(
                    own, write.keep_as, write.slice.condition(self.dialect) if write.slice else "TRUE"
                )
        parts, slices = [write.rows for write in writes if write.rows], [w.slice for w in writes if w.slice]
        rows = self.engine.union(parts) if parts else None
        if rows and not slices:
            yield from self._replace(self._spelling(name) or name, rows)
            return
        yield from self._replace_part(name, rows, in_any(self.dialect, slices) if slices else "TRUE")
        yield from self._index(name, slices[0].column) if rows else ()

    def _patch(self, name: str, write: Write) -> Iterator[Step]:
        own = self._spelling(name) or name
        if write.patch and write.patch.removed:
            yield from self._delete(own, write.patch)
        yield from self._insert(own, write.rows) if write.rows else ()

    def _delete(self, name: str, patch: Patch) -> Iterator[Step]:
        yield f"DELETE FROM {self._qualified(name)} AS t WHERE {patch.condition(self.dialect)}"

    def _replace_part(self, name: str, rows: Relation | None, condition: str) -> Iterator[Step]:
        own = self._spelling(name)
        if not own:
            yield from self._replace(name, rows) if rows else ()
            return
        present = self._columns(own)
        for column, kind in rows.columns.items() if rows else ():
            if column not in present:
                yield f"ALTER TABLE {self._qualified(own)} ADD COLUMN {self._definitions({column: kind})}"
        yield f"DELETE FROM {self._qualified(own)} AS t WHERE {condition}"
        yield from self._insert(own, rows) if rows else ()

    def _columns(self, name: str) -> NameSet:
        return NameSet(self.require(name).columns)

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

    def _record(self, change: Change) -> Iterator[str]:
        """Tables that change alike share their statements."""
        by_keys: dict[tuple[str | None, ...], list[str]] = {}
        for table, states in grouped(change.states, lambda state: state.table).items():
            by_keys.setdefault(tuple(state.partition for state in states), []).append(table)
        for keys, tables in by_keys.items():
            yield f"DELETE FROM {self._qualified(STATE_TABLE)} WHERE {self._of(tables, keys)}"
        by_time: dict[datetime, list[str]] = {}
        for table, history in grouped(change.history, lambda row: row.table_name).items():
            by_time.setdefault(history[0].audited_at, []).append(table)
        for now, tables in by_time.items():
            expired = f"audited_at < {self.dialect.literal(now - RETENTION)}"
            yield f"DELETE FROM {self._qualified(HISTORY_TABLE)} WHERE {self._of(tables)} AND {expired}"
        if rows := [(FORMAT, folded(s.table), s.partition or "", dump_state(s)) for s in change.states]:
            yield f"INSERT INTO {self._qualified(STATE_TABLE)} {self._values(rows)}"
        if change.history:
            yield f"INSERT INTO {self._qualified(HISTORY_TABLE)} {self._history_rows(change.history)}"

    def _history_rows(self, history: Sequence[HistoryRow]) -> str:
        return self._values(history)

    def _values(self, rows: Sequence[Sequence[Any]]) -> str:
        return "VALUES " + ", ".join(f"({', '.join(map(self.dialect.literal, row))})" for row in rows)

    def _of(self, tables: Iterable[str], keys: Sequence[str | None] | None = None) -> str:
        condition = f"table_name IN ({', '.join(self.dialect.text(folded(table)) for table in tables)})"
        if keys is None:
            return condition
        return f"{condition} AND partition_key IN ({', '.join(self.dialect.text(key or '') for key in keys)})"

"""Where checks run: in a store, or through a user's plug-in."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from typing import Any, Protocol

from quality_pipeline.contracts.redaction import HIDE_ALL, Redactor
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.select import bind, tables_read
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import ProjectError, QueryError, StoreError
from quality_pipeline.names import folded
from quality_pipeline.project.queries import Query
from quality_pipeline.sql_checks.files import FileCheck
from quality_pipeline.sql_checks.statement import only_query, with_backticks
from quality_pipeline.stores.marks import StoreMarks
from quality_pipeline.stores.store import Session, Store
from quality_pipeline.stores.urls import open_store


class Connection(Protocol):
    """What a user's plug-in gives: something that runs SQL and returns its rows."""

    def execute_query(self, sql: str, /) -> Iterable[Any] | None: ...


Connector = str | Store | AbstractContextManager[Connection]


@contextmanager
def connected(connector: Connector) -> Iterator[StoreRunner | PluginRunner]:
    connector = open_store(connector) if isinstance(connector, str) else connector
    if isinstance(connector, Store):
        with connector.session(read_only=True) as session:
            yield StoreRunner(session)
    elif isinstance(connector, AbstractContextManager):
        with connector as connection:
            if not hasattr(connection, "execute_query"):
                raise StoreError("The connector's __enter__ must return something that has execute_query(sql).")
            yield PluginRunner(connection)
    else:
        raise StoreError("A connector is a store's URL, a store, or a context manager that gives execute_query(sql).")


class StoreRunner:
    """Runs checks in a store, several at a time."""

    concurrent = True

    def __init__(self, session: Session) -> None:
        self._session, self._turn = session, threading.Lock()
        self.dialect: str | None = session.native_dialect
        self._marks = StoreMarks(session)

    def redactor(self, check: FileCheck) -> Redactor:
        """A check can return anything that it reads, so one that reads a sensitive value gives counts only."""
        with self._turn:
            return HIDE_ALL if self._marks.read_by(check.file.text) else Redactor()

    def run(self, check: FileCheck, keep: int, limit: TimeLimit) -> Returned:
        if check.dialect in (None, self.dialect):
            sql = only_query(check.file.text, self.dialect)
            run = self._in_sqlite if self.dialect == "sqlite" else self._session.run_native
            return run(sql, keep, limit)
        query, engine = Query.parse(check.file), self._session.engine
        with self._turn, limit.watch(engine.interrupt):
            rows = bind(query, self._inputs(query), engine)
            first = engine.fetch(f"SELECT * FROM {rows.sql} AS t LIMIT {keep + 1}")
            return Returned(len(first) if len(first) <= keep else engine.count(rows), list(rows.columns), first[:keep])

    def value(self, sql: str, limit: TimeLimit) -> Any:
        return self._session.run_native(sql, 1, limit).rows[0][0]

    def _in_sqlite(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        try:
            return self._session.run_native(with_backticks(sql), keep, limit)
        except QueryError as error:
            if (name := '"{}"'.format(str(error).removeprefix("no such column: "))) not in sql:
                raise
            raise QueryError(f"There is no column {name}. Mend the name, or put text in single quotes.") from None

    def _inputs(self, query: Query) -> dict[str, Relation]:
        names: dict[str, str] = {}
        for table in tables_read(query.tree):
            name = folded(".".join(part.name for part in table.parts))
            if names.setdefault(folded(table.name), name) != name:
                raise ProjectError(f"It reads two tables called `{table.name}`. Write it in the store's own SQL.")
        found = {key: self._session.outside(name, {}).relation for key, name in names.items()}
        return {key: relation or self._session.require(key) for key, relation in found.items()}


class PluginRunner:
    """Runs checks through a user's plug-in, one at a time: its connection may belong to the caller's thread."""

    concurrent = False
    dialect: str | None = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def redactor(self, check: FileCheck) -> Redactor:
        return Redactor()

    def run(self, check: FileCheck, keep: int, limit: TimeLimit) -> Returned:
        only_query(check.file.text, check.dialect)
        return self._execute(check.file.text, keep, limit)

    def value(self, sql: str, limit: TimeLimit) -> Any:
        return values_of(self._execute(sql, 1, limit).rows[0])[0]

    def _execute(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        late = threading.Event()

        def interrupt() -> None:
            late.set()
            holders = (self._connection, *(getattr(self._connection, name, None) for name in ("connection", "conn")))
            for stop in (getattr(holder, name, None) for holder in holders for name in ("interrupt", "cancel")):
                if stop:
                    stop()

        with limit.watch(interrupt):
            try:
                result = self._connection.execute_query(sql)
                if result is None:
                    raise QueryError("The connector returned None, which means that the query failed.")
                is_frame = hasattr(result, "itertuples")  # iterating over a frame gives its names, never its rows
                rest = iter(result.to_dict("records") if is_frame else result)  # type: ignore[attr-defined]
                rows = list(islice(rest, keep))
                total = len(rows)
                for _ in rest:
                    total += 1
                    if late.is_set():
                        raise TimeoutError
            except Exception as error:
                message = str(error) if isinstance(error, QueryError) else f"{type(error).__name__}: {error}"
                raise QueryError(message) from None
        return Returned(total, _names(rows[0], result) if rows else [], rows)


def values_of(row: Any) -> list[Any]:
    """The cells of a row of any driver."""
    if isinstance(row, Mapping):
        return list(row.values())
    return list(row) if isinstance(row, Iterable) and not isinstance(row, str | bytes) else [row]


def _names(row: Any, result: Any) -> list[str]:
    names = row.keys() if hasattr(row, "keys") else getattr(row, "_fields", None)
    return [str(name) for name in names or (column[0] for column in getattr(result, "description", None) or ())]

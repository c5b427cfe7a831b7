"""A scratch copy of a store's tables, made as they are asked for, so that the store is neither written nor held."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.store import Capabilities, OutsideTable, PartitionRange, Session, Store
from quality_pipeline.stores.wrapper import EmptySession, StoreWrapper, session_or_empty

T = TypeVar("T")


class Scratch(StoreWrapper):
    """A read-only store of copies, which are in a DuckDB of their own that spills to disk."""

    def __init__(self, store: Store, timezone: str | None) -> None:
        super().__init__(store)
        self.capabilities, self._timezone, self._home = Capabilities(), timezone, DuckDB(timezone)
        self._answers: dict[str, Any] = {}
        self._copies = 0

    def __enter__(self) -> Scratch:
        return self

    def __exit__(self, *exception: object) -> None:
        self._home.connection.close()

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[_Copies]:
        """What is staged in it is gone after the block. The copies stay."""
        with self._home.sibling(self._timezone) as engine:
            yield _Copies(self, engine)

    def keep(self, origin: Engine, rows: Relation) -> Relation:
        """A copy that every later reader can use."""
        self._copies += 1
        name = f"_quality_copy_{self._copies}"
        with self.session() as session:
            session.engine.execute(f"CREATE TABLE {name} AS FROM {session.engine.bring(origin, rows).sql}")
        return Relation(name, rows.columns)

    def ask(self, question: tuple[Any, ...], answer: Callable[[Session], T]) -> T:
        """The store is opened once for each question."""
        if repr(question) not in self._answers:
            with session_or_empty(self.store, self._timezone) as session:
                self._answers[repr(question)] = answer(session)
        found: T = self._answers[repr(question)]
        return found


class _Copies(EmptySession):
    """A session that copies what it is asked for from the store."""

    engine: DuckDB

    def __init__(self, scratch: Scratch, engine: DuckDB) -> None:
        self._scratch, self.engine = scratch, engine

    def tables(self) -> list[str]:
        return self._scratch.ask(("tables",), lambda session: session.tables())

    def exists(self, name: str, key: str | None = None) -> bool:
        return self._scratch.ask(("exists", name, key), lambda session: session.exists(name, key))

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        def copy(session: Session) -> Relation | None:
            rows = session.table(name, wanted)
            return rows and self._scratch.keep(session.engine, rows)

        return self._scratch.ask(("table", name, wanted), copy)

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        def copy(session: Session) -> OutsideTable:
            found = session.outside(name, typed)
            return replace(found, relation=found.relation and self._scratch.keep(session.engine, found.relation))

        return self._scratch.ask(("outside", name, dict(typed)), copy)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return dict(self._scratch.ask(("states", table, keys), lambda session: session.states(table, keys)))

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        return self._scratch.ask(("history", table, wanted), lambda session: session.history(table, wanted))

"""The parts of a store that stands in front of another: it passes on whatever it does not override."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.store import Change, OutsideTable, PartitionRange, Session, Store


class StoreWrapper(Store):
    """A store under the name and options of `store`."""

    def __init__(self, store: Store) -> None:
        self.store, self.url, self.options, self.capabilities = store, store.url, store.options, store.capabilities

    def paths(self, table: str) -> list[Path]:
        return self.store.paths(table)


class SessionWrapper(Session):
    """A session that does what `session` does."""

    def __init__(self, session: Session) -> None:
        self.session, self.engine = session, session.engine

    def tables(self) -> list[str]:
        return self.session.tables()

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        return self.session.table(name, wanted)

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        return self.session.outside(name, typed)

    def exists(self, name: str, key: str | None = None) -> bool:
        return self.session.exists(name, key)

    @property
    def native_dialect(self) -> str:
        return self.session.native_dialect

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        return self.session.run_native(sql, keep, limit)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return self.session.states(table, keys)

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        return self.session.history(table, wanted)

    def commit(self, change: Change) -> None:
        self.session.commit(change)


class EmptySession(Session):
    """The read-only session of a store that does not exist yet."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def tables(self) -> list[str]:
        return []

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        return None

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return {}

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        return []

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise StoreError("The store does not exist. Build it first.")

    commit = run_native = _refuse


@contextmanager
def session_or_empty(store: Store, timezone: str | None = None, *, read_only: bool = True) -> Iterator[Session]:
    """A session that creates no store: one that is not there has no tables."""
    if store.exists():
        with store.session(timezone, read_only=read_only) as session:
            yield session
    else:
        with DuckDB(timezone) as engine:
            yield EmptySession(engine)

"""The parts of a store that stands in front of another: it passes on whatever it does not override."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.store import OutsideTable, PartitionRange, Session, Store


class StoreWrapper(Store):
    """A store under the name and options of `store`."""

    def __init__(self, store: Store) -> None:
        self.store, self.url, self.options, self.capabilities = store, store.url, store.options, store.capabilities

    def lock(self, table: str) -> AbstractContextManager[object]:
        """No lock, as nothing is written to `store` by default."""
        return nullcontext()

    def paths(self, table: str) -> list[Path]:
        return self.store.paths(table)


class SessionWrapper(Session):
    """A session in front of another. A subclass says which tables and states there are, and how it commits."""

    def __init__(self, session: Session) -> None:
        self.session, self.engine = session, session.engine

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        return self.session.outside(name, typed)

    @property
    def native_dialect(self) -> str:
        return self.session.native_dialect

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        return self.session.run_native(sql, keep, limit)

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        return self.session.history(table, wanted)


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

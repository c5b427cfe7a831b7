"""The protocol that every store follows."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.handle import OpenTables, Table
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import StoreError, did_you_mean
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State

if TYPE_CHECKING:
    import pandas as pd

QUARANTINE_PARTITION = "_partition"


def quarantine_name(table: str) -> str:
    return f"{table}_quarantine"


@dataclass(frozen=True)
class StoreOptions:
    """`wait` bounds every wait, in seconds. `say` is told what is being waited for.

    `settings` are DuckDB's connection settings.
    """

    schema: str | None = None
    wait: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    say: Callable[[str], None] = logging.getLogger("quality_pipeline").warning


@dataclass(frozen=True)
class Slice:
    """One partition of a table: its key, and the condition, in the engine's SQL over `t`, that its rows meet."""

    key: str
    column: str
    condition: str


@dataclass(frozen=True)
class Publication:
    """Everything that one publish commits. The relations are in the session's engine.

    Without a `slice` the rows replace the table. With one they replace that partition; columns match by name, and
    a new one is NULL in the other partitions. `quarantine` likewise replaces `TABLE_quarantine`, or its rows whose
    `_partition` is the key; None removes them. If the table is gone, its other states become `unpublished`.
    `confirm` is called after the rows are read and before anything is visible; it raises to call the publish off.
    `file` is a Parquet file that holds exactly `rows`.
    """

    table: str
    rows: Relation
    quarantine: Relation | None
    states: Sequence[State]
    history: Sequence[HistoryRow] = ()
    slice: Slice | None = None
    confirm: Callable[[], None] = field(default=lambda: None)
    file: Path | None = None


class Session(ABC):
    """An open store. Table names are matched in any letter case."""

    engine: Engine

    @abstractmethod
    def tables(self) -> list[str]:
        """The names of the tables and views, without the toolkit's own."""

    @abstractmethod
    def table(self, name: str, keys: Sequence[str] | None = None) -> Relation | None:
        """A table, or None. Given `keys`, a store may leave out the other partitions' rows."""

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> tuple[Relation, frozenset[str]] | list[Path]:
        """A table that the toolkit need not have written, by a name that may carry its schema.

        A store that does not enforce types may give `typed` columns (lower-case names) as text, to be judged value
        by value, and names them beside the relation. A folder of text files gives the table's files.
        """
        return self.require(name), frozenset()

    def exists(self, name: str, key: str | None = None) -> bool:
        """Whether the table is there and, where the store can tell, its partition."""
        return name.lower() in (table.lower() for table in self.tables())

    def require(self, name: str) -> Relation:
        if relation := self.table(name):
            return relation
        raise StoreError(f"The store has no table `{name}`. {did_you_mean(name, self.tables())}")

    @property
    def native_dialect(self) -> str:
        """sqlglot's name for the store's own SQL."""
        return self.engine.dialect.sqlglot

    @abstractmethod
    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        """Run one query in the store's own SQL, read-only: count its rows, and fetch the first `keep`.

        Several threads may call this at once.
        """

    @abstractmethod
    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        """A table's states by partition: all of them, or those of `keys` that exist."""

    @abstractmethod
    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        """The history of one table or of all, oldest first."""

    @abstractmethod
    def record(self, states: Sequence[State], history: Sequence[HistoryRow] = ()) -> None:
        """Keep the records of an attempt that publishes nothing, and forget the table's history past retention."""

    @abstractmethod
    def publish(self, publication: Publication) -> None:
        """Make a new version visible in one step, with its records."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Remove a table, its quarantine and its states. Its history stays."""


class Store(ABC):
    """`url` is safe to print."""

    url: str
    options: StoreOptions

    @abstractmethod
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> AbstractContextManager[Session]:
        """Open the store, with SQL running in `timezone` or UTC. Read-only, it creates nothing."""

    @abstractmethod
    def lock(self, table: str) -> AbstractContextManager[object]:
        """Be the table's only writer, after a bounded wait. Taken before a session; a killed holder frees it."""

    def exists(self) -> bool:
        """False for a file or folder that is yet to be made."""
        return True

    def paths(self, table: str) -> list[Path]:
        """The local files or folders that publishing `table` would write to."""
        return []

    def read(self, table: str) -> pd.DataFrame:
        """A published table, with the same dtypes on every store."""
        return self.table(table).read()

    def table(self, name: str, timezone: str | None = None) -> Table:
        """A handle on a published table. The store is open, read-only, only while a question is being answered."""

        @contextmanager
        def enter() -> Iterator[OpenTables]:
            with self.session(timezone, read_only=True) as session:
                yield OpenTables(session.engine, session.require)

        return Table(name, enter)

    def tables(self) -> list[str]:
        with self.session(read_only=True) as session:
            return session.tables()

    def drop(self, table: str) -> None:
        """Remove a table and its quarantine, so that the next build starts it afresh."""
        with self.lock(table), self.session() as session:
            session.drop(table)

    def __repr__(self) -> str:
        return f"<Store {self.url}>"

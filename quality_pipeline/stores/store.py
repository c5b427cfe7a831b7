"""The protocol that every store follows. Builds use it through a `Transaction` (transaction.py)."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.types import ColumnType, Value
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.handle import OpenTables, Table
from quality_pipeline.engines.matching import has_key
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import StoreError, did_you_mean
from quality_pipeline.names import NameSet
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State, StateSummary, VersionLog

if TYPE_CHECKING:
    import pandas as pd

QUARANTINE_PARTITION = "_partition"
QUARANTINE_ID = "_quarantine_id"
# In what is kept of a patch, whether a row was added by it or removed.
WAS_ADDED = "_qp_added"


def quarantine_name(table: str) -> str:
    return f"{table}_quarantine"


def kept_name(table: str, replaced_by: int) -> str:
    """The hidden table for the rows that one version of a table replaces."""
    return f"_quality_before_{replaced_by}_{table}"


def files_name(table: str) -> str:
    """The hidden table of the files that were loaded into a growing table."""
    return f"_quality_files_{table}"


def events_name(table: str) -> str:
    """The hidden table of the changes that left no row in a growing table, such as deletes."""
    return f"_quality_events_{table}"


def is_kept(table: str) -> bool:
    """Whether a name is of a hidden table that holds an earlier version."""
    return table.startswith("_quality_before_")


def is_hidden(table: str) -> bool:
    """Whether a name is of one of the toolkit's own tables."""
    return table.startswith("_quality")


@dataclass(frozen=True)
class StoreOptions:
    """How a store is opened. `wait` bounds every wait, in seconds, and `say` hears what is being waited for.

    `settings` are DuckDB's connection settings.
    """

    schema: str | None = None
    wait: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    say: Callable[[str], None] = logging.getLogger("quality_pipeline").warning


@dataclass(frozen=True)
class Capabilities:
    """What a kind of store can do, so that nothing need ask which kind it is.

    exclusive:     nobody else can write while a session is open.
    keeps_replaced: a commit heeds `Write.keep_as` by itself, more cheaply than by a copy. Otherwise it is never given
                   one, but a further `Write` of the replaced rows.
    patches:       a commit heeds `Write.patch`. Otherwise it is never given one, but all of the table's rows.
    shared_relations: a table's `Relation` can be read in any session of any schema, as it is.
    concurrent_builds: several threads may each build another table at once, and gain by it.
    """

    exclusive: bool = False
    keeps_replaced: bool = False
    patches: bool = False
    shared_relations: bool = False
    concurrent_builds: bool = False


@dataclass(frozen=True)
class Slice:
    """The rows of one partition: those whose `column` is from `start` up to `end`, or without an end equals `start`."""

    key: str
    column: str
    start: Value
    end: Value | None = None

    def condition(self, dialect: Dialect) -> str:
        """True for its rows, in a table called `t`."""
        value = f"t.{dialect.name(self.column)}"
        return dialect.in_range(value, self.start, self.end) if self.end else f"{value} = {dialect.literal(self.start)}"


@dataclass(frozen=True)
class PartitionRange:
    """Some consecutive partitions of a table: their keys and, if known, their column and the time that they cover."""

    keys: Sequence[str]
    column: str = ""
    window: Window | None = None


@dataclass(frozen=True)
class Patch:
    """The rows that a write takes out of a table: all that have the `key` of one of them, which is never NULL."""

    removed: Relation | None = None
    key: Sequence[str] = ()

    def condition(self, dialect: Dialect) -> str:
        """True for those rows, in a table called `t`."""
        return has_key(dialect, self.removed, self.key) if self.removed else "FALSE"

    def rest(self, dialect: Dialect, rows: Relation) -> Relation:
        return rows.where(f"NOT {self.condition(dialect)}") if self.removed else rows


@dataclass(frozen=True)
class Write:
    """New rows for a table, in the session's engine. None leaves it, or its slice, without rows.

    Without a `slice` the rows replace the table, columns and all. With one they replace that partition; columns match
    by name, and a new one is NULL in the other partitions. `file` is a Parquet file that holds exactly `rows`.

    `keep_as` names a new hidden table for the rows that are replaced. Nobody who cannot read `table` may read it.

    With a `patch` the rows join those that it leaves, in a table that exists and has just their columns. A table is
    `appendable` if its patches will only add rows, and `indexes` are the columns by which they will look rows up.
    A hidden table is `of` the table that it is locked with, and whose readers alone may read it.
    Where the rows replace a whole partitioned table, `parts` are its partitions.
    """

    table: str
    rows: Relation | None
    slice: Slice | None = None
    file: Path | None = None
    keep_as: str | None = None
    patch: Patch | None = None
    appendable: bool = False
    indexes: Sequence[Sequence[str]] = ()
    of: str | None = None
    parts: Sequence[Slice] = ()

    def applied_to(self, engine: Engine, stored: Relation | None) -> Relation | None:
        """All rows of an unpartitioned table after this write, given those before it."""
        if not self.patch or not stored:
            return self.rows
        return engine.union([self.patch.rest(engine.dialect, stored), *filter(None, [self.rows])])


@dataclass(frozen=True)
class Change:
    """What one commit makes visible: rows of any number of tables, and records.

    Each of `guards` is called after the rows are read and before anything is visible. It raises to call the commit off.
    `drops` are tables to remove, if they exist. The writes may still read them.
    """

    writes: Sequence[Write] = ()
    states: Sequence[State] = ()
    history: Sequence[HistoryRow] = ()
    guards: Sequence[Callable[[], None]] = ()
    drops: Sequence[str] = ()

    def confirm(self) -> None:
        for guard in self.guards:
            guard()


def removal(table: str, states: Collection[State]) -> Change:
    """The change that removes a table with these states. Its history stays, and its version numbers stay used."""
    whole = next((state for state in states if not state.partition), State(table=table))
    log = VersionLog(first=whole.last_number + 1, last=whole.last_number)
    parts = [State(table=table, partition=state.partition) for state in states if state.partition]
    kept = [name for state in states for earlier in state.log.earlier for name in earlier.tables]
    ledgers = [files_name(table), events_name(table)] if whole.serial else []
    return Change(states=[State(table=table, log=log), *parts], drops=[table, quarantine_name(table), *ledgers, *kept])


@dataclass(frozen=True)
class Bounds:
    """The rows whose `column` is from `least` to `most`, where None is no bound, and those where it is no value."""

    column: str
    least: Value | None = None
    most: Value | None = None


@dataclass(frozen=True)
class OutsideTable:
    """A table that the toolkit need not have written: a `relation`, or text `files` that are read by a contract.

    The relation's `text` columns are to be judged value by value. A `copied` one is gone with the session.
    """

    relation: Relation | None = None
    text: frozenset[str] = frozenset()
    files: Sequence[Path] = ()
    copied: bool = False


class Session(ABC):
    """An open store. Table names are matched in any letter case."""

    engine: Engine

    @abstractmethod
    def tables(self) -> list[str]:
        """The names of the tables and views, without the toolkit's own."""

    @abstractmethod
    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        """A table, hidden or not, or None. A store may leave out the rows of partitions that are not `wanted`."""

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        """A table, by a name that may carry its schema. A store without types may give `typed` columns as text."""
        return OutsideTable(self.require(name))

    def outside_within(self, name: str, typed: Mapping[str, ColumnType], bounds: Bounds) -> OutsideTable:
        """`outside`, but a store that copies the rows may leave out those beyond the bounds."""
        return self.outside(name, typed)

    def exists(self, name: str, key: str | None = None) -> bool:
        """Whether the table is there and, where the store can tell, its partition."""
        return name in NameSet(self.tables())

    def vouches_for(self, name: str, keys: Sequence[str | None]) -> bool:
        """Whether the store knows, without reading them, that a table or these partitions are as they were written."""
        return False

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

    def states_of(self, tables: Sequence[str]) -> list[State]:
        """All states of several tables."""
        return [state for table in tables for state in self.states(table).values()]

    def table_states(self, expected: Iterable[str] = ()) -> list[State]:
        """The state of each table, without its partitions'. Of the `expected` ones, also where the rows are gone."""
        names = NameSet([*expected, *self.tables()])
        return [state for name in names for state in self.states(name, [None]).values()]

    def summaries(self, table: str) -> dict[StateSummary, Callable[[], State]]:
        """The summary of each of a table's states, with a function that gives the state, which may cost more."""
        return {state.summary: partial(replace, state) for state in self.states(table).values()}

    @abstractmethod
    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        """The history of one table or of all, oldest first."""

    @abstractmethod
    def commit(self, change: Change) -> None:
        """Make all of the change or none of it, and forget its tables' history past retention.

        The caller holds the lock of each table. Relations that were staged in the engine may be gone afterwards.
        A store that switches its tables one after another finishes a switch that was cut short when it is next opened.
        """


class Store(ABC):
    """A place where tables are published, with the records of each. `url` is safe to print.

    A kind of store is a subclass that takes the URL and the options, registered for its scheme (see urls.py).
    """

    capabilities = Capabilities()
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
        """Remove a table, its quarantine and its versions, so that the next build starts it afresh."""
        with self.lock(table), self.session() as session:
            session.commit(removal(table, session.states(table).values()))

    def __repr__(self) -> str:
        return f"<Store {self.url}>"

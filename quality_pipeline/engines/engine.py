"""The protocol of an engine, which runs SQL for audits and builds, and the relations that it works on."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.engines.matching import has_key
from quality_pipeline.engines.scanner import Scanner
from quality_pipeline.names import NameMap, same_name

if TYPE_CHECKING:
    from pathlib import Path

    import pyarrow as pa

    from quality_pipeline.engines.duckdb.engine import DuckDB
    from quality_pipeline.engines.duckdb.spool import Spool

# Every statement that an engine runs is logged here, at DEBUG level.
SQL_LOG = logging.getLogger("quality_pipeline.sql")


@dataclass(frozen=True)
class Relation:
    """Rows in an engine. `sql` can follow FROM and take an alias: a name, a call or a bracketed query."""

    sql: str
    columns: Mapping[str, ColumnType]

    def find(self, column: str) -> str | None:
        """The column's own spelling, given one in any letter case."""
        if column in self.columns:
            return column
        return next((name for name in self.columns if same_name(name, column)), None)

    def where(self, condition: str) -> Relation:
        return Relation(f"(SELECT * FROM {self.sql} AS t WHERE {condition})", self.columns)


@dataclass(frozen=True)
class Frame(Relation):
    """Exactly the rows of an Arrow table in memory."""

    table: pa.Table


@dataclass(frozen=True)
class Stream(Relation):
    """Exactly the rows of Arrow batches that can be read once: by a scan, or by `DuckDB.take`.

    Each of the `jobs` makes the next batch, and may run on any thread.
    """

    schema: pa.Schema
    jobs: Iterable[Callable[[], pa.RecordBatch]]


@dataclass(frozen=True)
class Spooled(Relation):
    """The `outputs` of each row of a spool. Each value that rules judge is the spool's column of the same name."""

    spool: Spool
    outputs: Mapping[str, tuple[str, ColumnType]]


@dataclass(frozen=True)
class ParquetFiles(Relation):
    """Exactly the rows of Parquet files of `size` bytes, of which a filter reads only its own columns."""

    size: int


class Engine(ABC):
    """One connection to something that runs SQL. Each method that has a default is one that an engine may do quicker.

    A query that it refuses raises QueryError and leaves it usable; losing it raises StoreError.
    """

    dialect: Dialect
    # The most expressions that one SELECT may have.
    max_outputs = 1000
    # False for a read-only session of a server, which has no scratch space.
    stages = True
    # Every query is a job on a cluster, and rows have no order.
    distributed = False
    # The zone in which queries run. None is UTC.
    timezone: str | None = None

    @property
    @abstractmethod
    def local(self) -> DuckDB:
        """The DuckDB on this machine that reads files, parses text and infers types. An engine may be its own."""

    @abstractmethod
    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        """A small result, as Python values."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make the running query raise."""

    @abstractmethod
    def stream(self, relation: Relation) -> pa.RecordBatchReader:
        """All rows, in bounded memory. Run nothing else on the engine until they are read."""

    def collect(self, relation: Relation, what: str) -> pa.Table:
        """All rows, in this process's memory. An engine for tables that may not fit there refuses, naming `what`."""
        return self.stream(relation).read_all()

    @abstractmethod
    def relation(self, sql: str) -> Relation:
        """Describe a table or query, widening its columns to the toolkit's types (an int32 to `integer`, say)."""

    def _widened(self, sql: str, columns: Mapping[str, tuple[str, ColumnType]]) -> Relation:
        """A table or query, given each column's value in the toolkit's type. As it is, if none needs a cast."""
        if all(value == self.dialect.name(name) for name, (value, _) in columns.items()):
            return Relation(sql, {name: kind for name, (_, kind) in columns.items()})
        return self.select(sql, columns)

    @abstractmethod
    def stage(self, relation: Relation) -> Relation:
        """Evaluate once, into scratch space that is gone when the session ends.

        A read-only session of a server has no such space, and gives the relation back as it is.
        """

    def allow_staging(self) -> None:
        """Give a read-only session scratch space from now on, if it has none."""
        self.stages = True

    @abstractmethod
    def load(self, batches: pa.RecordBatchReader, columns: Mapping[str, ColumnType]) -> Relation:
        """Stage rows that another engine streams."""

    def read_parquet(
        self, files: Mapping[str, Path], columns: Mapping[str, ColumnType], file: str, row: str
    ) -> Relation | None:
        """Local files of one schema, if the engine can open them itself and finds exactly these columns.

        Of `columns`, `row` numbers each file's rows from 0, and `file`, if it is there, has the file's key.
        """
        return None

    def bring(self, origin: Engine, relation: Relation) -> Relation:
        """A relation of any engine, in this one."""
        return relation if origin is self else self.load(origin.stream(relation), relation.columns)

    def select(self, source: str, columns: Mapping[str, tuple[str, ColumnType]], tail: str = "") -> Relation:
        """A relation of named expressions over `source`, which they know as `t`."""
        outputs = ", ".join(f"{sql} AS {self.dialect.name(name)}" for name, (sql, _) in columns.items())
        types = {name: kind for name, (_, kind) in columns.items()}
        return Relation(f"(SELECT {outputs} FROM {source} AS t{' ' + tail if tail else ''})", types)

    def pick(self, relation: Relation, columns: Mapping[str, ColumnType], tail: str = "") -> Relation:
        """The given columns, in their order. Those that the relation lacks are NULL."""
        found = {name: relation.find(name) for name in columns}
        outputs = {
            name: (self.dialect.name(own) if own else self.dialect.cast("NULL", columns[name]), columns[name])
            for name, own in found.items()
        }
        return self.select(relation.sql, outputs, tail)

    def scanner(self, relation: Relation, order: Sequence[str] = (), source: Relation | None = None) -> Scanner:
        """What counts and samples the relation's rows. `source` is the input, if they are a projection of it."""
        return Scanner(self, relation, order)

    def look_up(self, rows: Relation, keys: Relation, key: Sequence[str]) -> Relation:
        """Those of `rows` that have the `key` of one of `keys`, staged.

        `rows` may filter, convert and unite stored tables, but each row must come from one stored row with that key.
        """
        return self.stage(rows.where(has_key(self.dialect, keys, key)))

    def membership(self, value: str, numbers: str) -> str | None:
        """A condition, never NULL, that `value` is among the integers of the query `numbers`; None if it takes a join.

        The query is run now, and never again.
        """
        return None

    def remember(self, chosen: Relation, everywhere: Relation, locators: Sequence[str]) -> str | None:
        """The same for being one of the `chosen` rows of `everywhere`, which their `locators` tell apart."""
        return None

    def repeated(self, rows: Relation, hashed: str, most: int) -> str | None:
        """A condition that all rows meet whose hash occurs more than once, and few others; None if no hash does.

        There are at `most` so many rows.
        """
        hashes = f"(SELECT {hashed} AS h FROM {rows.sql} AS t)"
        found = self._kept(f"(SELECT h FROM {hashes} AS t GROUP BY h HAVING count(*) > 1)")
        return f"{hashed} IN (SELECT h FROM {found.sql} AS r)" if self.count(found) else None

    def _kept(self, query: str) -> Relation:
        """A small result that the next queries need."""
        return self.stage(self.relation(query))

    def union(self, relations: Sequence[Relation]) -> Relation:
        """The rows of all, with columns matched by name. One that a relation lacks is NULL in its rows."""
        columns: NameMap[ColumnType] = NameMap()
        for name, kind in (column for relation in relations for column in relation.columns.items()):
            columns.setdefault(name, kind)
        parts = " UNION ALL ".join(self.pick(relation, columns).sql for relation in relations)
        return Relation(f"({parts})", dict(columns)) if relations[1:] else relations[0]

    def set_timezone(self, timezone: str | None) -> None:
        """Run later queries in this zone, or in UTC."""
        self.fetch(f"SET TIME ZONE {self.dialect.text(timezone or 'UTC')}")
        self.timezone = timezone

    def names(self, columns: Iterable[str]) -> str:
        return ", ".join(map(self.dialect.name, columns))

    def has_rows(self, relation: Relation) -> bool:
        return bool(self.fetch(f"SELECT 1 FROM {relation.sql} AS t LIMIT 1"))

    def count(self, relation: Relation) -> int:
        return int(self.fetch(f"SELECT count(*) FROM {relation.sql} AS t")[0][0])

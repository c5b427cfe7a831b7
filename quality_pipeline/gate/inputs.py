"""What a table reads from the store: which partitions of each table, what they hold, and their rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Generic, TypeVar

from quality_pipeline.audit.conform import conform
from quality_pipeline.audit.scope import in_window
from quality_pipeline.audit.windows import within
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.types import NULL, STRING
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.gate.content import Content, ListDigest, digest
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline.sources.places import File, fetched, scratch_folder
from quality_pipeline.sources.rows import Rows
from quality_pipeline.sources.tables import read_table
from quality_pipeline.stores.marks import Marks, StoreMarks
from quality_pipeline.stores.records import State, Version
from quality_pipeline.stores.store import PartitionRange, Store
from quality_pipeline.stores.transaction import Transaction

T = TypeVar("T")


@dataclass(frozen=True)
class TableInput:
    """A table, or its rows within `window`. With `cumulative`, those before the window too."""

    table: TableSpec
    window: Window | None = None
    cumulative: bool = False

    @classmethod
    def of(cls, table: TableSpec, window: Window | None, *, cumulative: bool = False) -> TableInput:
        """An unpartitioned table is always read whole."""
        partitions = table.contract.partitions
        if not partitions or not window:
            return cls(table)
        return cls(table, Window(window.key, partitions.first.start, window.end) if cumulative else window, cumulative)

    @property
    def windows(self) -> list[Window] | None:
        partitions = self.table.contract.partitions
        return partitions.between(self.window.start, self.window.end) if partitions and self.window else None

    @property
    def keys(self) -> list[str] | None:
        return None if self.windows is None else [window.key for window in self.windows]


@dataclass
class Prefix(Generic[T]):
    """A `value` that sums up a table's first partitions: those up to `end`, the last of which has the key `last`.

    Each partition of a child refers to all of its parent's up to its own, so each goes on from the one before.
    """

    value: T
    end: datetime | None = None
    last: str = ""

    def advance(self, source: TableInput) -> TableInput | None:
        """Take in the rest of a cumulative input, and return that. None if it does not follow on from this prefix."""
        assert source.window and source.table.contract.partitions
        rest = replace(source, window=replace(source.window, start=self.end or source.window.start))
        if windows := rest.windows:
            if min(window.key for window in windows) <= self.last:
                return None
            self.end, self.last = windows[-1].end, max(window.key for window in windows)
        elif self.end and source.window.end <= source.table.contract.partitions.window(self.last).start:
            return None
        return rest


@contextmanager
def reading(store: Store, timezone: str | None = None) -> Iterator[Reader]:
    with Transaction(store, timezone=timezone) as transaction:
        yield Reader(transaction)


class Reader:
    """A pipeline's tables as a transaction has them. It must not outlive the transaction's session."""

    def __init__(self, transaction: Transaction) -> None:
        self.transaction, self.states, self.exists = transaction, transaction.states, transaction.exists
        self.session, self.engine = transaction.session, transaction.engine
        # By table, partition and thoroughness: whether the published rows are those that were audited.
        self.intact: dict[tuple[str, str | None, bool], bool] = {}
        self._snapshots: dict[TableInput, Rows] = {}
        self._sensitivity: Sensitivity | None = None
        self._external: dict[TableInput, Relation] = {}
        self._contents: dict[TableInput, str] = {}
        self._prefixes: dict[tuple[str, Callable[[], Any]], Prefix[Any]] = {}

    @property
    def local(self) -> DuckDB:
        return self.engine.local

    def fetched(self, files: Sequence[File]) -> list[File]:
        """The files, with each object downloaded for as long as the transaction lasts."""
        return fetched(files, lambda: self.transaction.resources.enter_context(scratch_folder()))

    def state(self, name: str, key: str | None = None) -> State:
        return self.states(name, [key]).get(key) or State(table=name, partition=key)

    def parts(self, source: TableInput) -> list[State]:
        """The states of what is read, a blank one for each partition of its window that was never tried."""
        name, keys, partitions = source.table.name, source.keys, source.table.contract.partitions
        if not partitions:
            return [self.state(name)]
        found = self.states(name, keys)
        if keys is None or source.cumulative:
            # Nothing can mend a failure in a partition that the contract has since left out.
            states = (found[key] for key in sorted(filter(None, found)))
            return [replace(s, attempt=None) if s.failed and s.partition not in partitions else s for s in states]
        return [self.state(name, key) for key in keys]

    def resume(self, source: TableInput, summary: Callable[[], T]) -> tuple[T, TableInput]:
        """A summary of an input's first partitions, and the rest of them, which the caller must add to it.

        Only that of a cumulative input is kept for the next call.
        """
        if not source.cumulative:
            return summary(), source
        key = source.table.name, summary
        if key in self._prefixes and (rest := self._prefixes[key].advance(source)):
            return self._prefixes[key].value, rest
        prefix = self._prefixes[key] = Prefix(summary())
        return prefix.value, prefix.advance(source) or source

    def redactor(self, project: Project, table: TableSpec, candidate: Marks | None = None) -> Redactor:
        """What may be shown of the table's published rows, or of a `candidate` for it."""
        self._sensitivity = self._sensitivity or Sensitivity(project, self.marks)
        return self._sensitivity.redactor(table, candidate)

    def marks(self, table: TableSpec) -> Marks:
        if table.contract.external:
            return StoreMarks(self.session).of_table(table.name)
        return Marks.of(self.state(table.name).version)

    def other_owner(self, table: TableSpec) -> str | None:
        """The pipeline that has published a table of this name, if that is not the table's own."""
        owner = (self.state(table.name).version or Version()).pipeline
        return f"the pipeline `{owner}`" if owner not in ("", table.pipeline) else None

    def versions(self, source: TableInput) -> list[tuple[str | None, Version]]:
        """What is published of it, by partition."""
        return [(s.partition, s.version) for s in self.parts(source) if s.version and not s.version.absent]

    def content(self, source: TableInput) -> str:
        """Equal for equal rows."""
        if not source.table.contract.external:
            found, rest = self.resume(source, ListDigest)
            for key, version in self.versions(rest):
                found.add((key, version.content))
            return str(found)
        if source not in self._contents:  # others write it, so no record can tell
            self._contents[source] = Content.of(self.engine, self.rows(source)).name(self.rows(source))
        return self._contents[source]

    def order(self, source: TableInput) -> str:
        """Equal for equal rows in the same order."""
        if not source.table.contract.external or self.engine.distributed:
            return digest([version.order for _, version in self.versions(source)])
        return str(Content.of(self.engine, self.rows(source), ordered=True).order)

    def raw(self, source: TableInput) -> Rows:
        """An external table, before its contract's types."""
        if source in self._snapshots:
            return self._snapshots[source]
        rows = read_table(self.session, source.table.name, source.table.contract)
        return within(rows, source.table.contract, source.window) if source.window else rows

    def snapshot(self, source: TableInput) -> Rows:
        """`raw`, which from now on gives these same rows whatever others write."""
        rows = self.raw(source)
        if source not in self._snapshots and not self.transaction.store.capabilities.exclusive:
            self._snapshots[source] = replace(rows, relation=rows.engine.stage(rows.relation), once=False)
            self._external.pop(source, None)
        return self._snapshots.get(source, rows)

    def rows(self, source: TableInput) -> Relation:
        table, engine = source.table, self.engine
        contract, partitions = table.contract, table.contract.partitions
        if contract.external:
            if source not in self._external:
                self._external[source] = self._conformed(source)
            return self._external[source]
        if not partitions:
            return self.transaction.read(table.name) or self.session.require(table.name)
        wanted = PartitionRange(source.keys or [], partitions.column, source.window) if source.window else None
        rows = self.transaction.read(table.name, wanted)
        if rows is None:  # every partition so far is closed
            types = {name: column.type or STRING for name, column in contract.columns.items()}
            blank = {name: (engine.dialect.cast("NULL", kind), kind) for name, kind in types.items()}
            return (
                engine.select("(SELECT 1 AS one)", blank, "WHERE FALSE") if blank else self.session.require(table.name)
            )
        rows = engine.pick(rows, (self.state(table.name).version or Version()).types or rows.columns)
        if not source.window or not (column := rows.find(partitions.column)):
            return rows
        value = f"t.{engine.dialect.name(column)}"
        return rows.where(in_window(engine.dialect, value, rows.columns[column], source.window, partitions.timezone))

    def _conformed(self, source: TableInput) -> Relation:
        contract, engine = source.table.contract, self.engine
        table = conform(self.raw(source), contract.columns, contract.read, contract.timezone, engine=engine)
        kept = (
            b for b in table.bindings.values() if b.spec or not contract.columns or contract.extra_columns != "drop"
        )
        return engine.pick(table.relation, {b.name: STRING if b.type == NULL else b.type for b in kept})

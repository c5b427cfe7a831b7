"""Replacing the rows of a table that exists, and changing its columns to theirs.

The table itself stays, and with it users' views, grants and indexes. A rename or TRUNCATE would be quicker than
DELETE and INSERT, but shows an empty table to a reader whose snapshot is older. Any ALTER TABLE shuts readers out until
the commit, so each comes as late as it can.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from quality_pipeline.contracts.types import INTEGER, STRING, ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.postgres.dialect import POSTGRES, fitted
from quality_pipeline.engines.postgres.engine import Postgres, exact_type, type_name
from quality_pipeline.errors import QueryError
from quality_pipeline.names import NameMap
from quality_pipeline.stores.postgres import catalog
from quality_pipeline.stores.postgres.locks import NO_WRITERS, lock_tables, shut_readers_out
from quality_pipeline.stores.postgres.retype import Load, spooled
from quality_pipeline.stores.store import StoreOptions

_name = POSTGRES.name


class Swap:
    """The replacement of a table's rows: those that meet `condition`, or without one the whole table, columns and all.

    Within one transaction, `run` each swap and then `finish` them all. Both refuse by raising QueryError.
    The rows of one that `patches` need not meet the condition themselves.
    """

    def __init__(
        self,
        engine: Postgres,
        options: StoreOptions,
        table: str,
        rows: Relation | None,
        condition: str | None,
        *,
        patches: bool = False,
    ) -> None:
        self.engine, self.options, self.table, self.rows = engine, options, table, rows
        self.whole, self.condition = not condition, condition or "TRUE"
        self._patches, self._expected = patches, Checksum(0, None)
        self.surplus: list[str] = []  # the columns that are still to be dropped
        self._wanted = NameMap((fitted(name), kind) for name, kind in (rows.columns if rows else {}).items())
        self._other_rows = f"({self.condition}) IS NOT TRUE"
        self._others_before: Checksum | None = None
        self._retyped: dict[str, ColumnType] = {}
        # Whatever may make the table hold other rows than it is given. With none, it need not be read back.
        self._suspects: list[str] = []

    def __call__(self) -> None:
        lock_tables(self.engine, [self.table], NO_WRITERS, self.options)
        self._keys = catalog.incoming_keys(self.engine, self.table)
        if self.condition != "FALSE":
            self._protect_other_tables()
            allow_deletes(self.engine, [self.table], self.options)
        self._columns = self._respelt_columns()
        self._retyped = self._types_to_change()
        hooks = catalog.hooks(self.engine, self.table)
        self._suspects = hooks + [
            f"the {'generated ' * column.generated}column `{name}` of type {column.declared_type}"
            for name, column in self._columns.items()
            if name in self._wanted and name not in self._retyped and (column.narrow or column.generated)
        ]
        if self._patches and self._suspects and self.rows:
            rest = Relation(self.table, self.rows.columns).where(self._other_rows)
            self._expected = self._checksum_of(self.engine.union([rest, self.rows]).sql)
        elif hooks and not self.whole:
            self._others_before = self._checksum_of_others()
        try:
            self._write()
        except QueryError as error:
            if error.without_values == str(error) or not self._suspects:
                raise
            raise QueryError(f"{error.without_values}. {self._advice()}") from None

    def verify(self) -> None:
        """Refuse unless the table now holds exactly the audited rows, beside its other partitions as they were."""
        if not self._suspects:
            return
        self.engine.fetch("SET CONSTRAINTS ALL IMMEDIATE")  # a deferred trigger would otherwise write after this
        if self._patches:
            fault = "it would hold other rows than were audited" * (self._checksum_of(self.table) != self._expected)
        else:
            fault = difference(self.engine, self.table, self.condition, self.rows) or ""
        if not fault and self._others_before and self._others_before != self._checksum_of_others():
            fault = "rows of its other partitions would change"
        if fault:
            raise QueryError(f"{fault}. {self._advice()}")

    def _advice(self) -> str:
        return f"In {self.table}, change or remove {' or '.join(self._suspects)}, then build again"

    def _protect_other_tables(self) -> None:
        for key in self._keys:
            if key.acts_on_delete:
                raise QueryError(
                    f"replacing its rows would set off the ON DELETE action of {key.name} in {key.child}. "
                    "Make that foreign key ON DELETE NO ACTION"
                )
        for child in catalog.child_tables(self.engine, self.table):
            raise QueryError(
                f"replacing its rows would delete those of {child}, which inherits from it. "
                f"Run ALTER TABLE {child} NO INHERIT {self.table}, or use declarative partitions"
            )

    def _respelt_columns(self) -> NameMap[catalog.Column]:
        """The table's columns, once their letter case is that of the new rows."""
        found = catalog.columns(self.engine, self.table)
        spellings = {name: self._wanted.spelling(name) or name for name in found}
        self._alter([f"RENAME {_name(old)} TO {_name(new)}" for old, new in spellings.items() if old != new])
        return NameMap((spellings[name], column) for name, column in found.items())

    def _types_to_change(self) -> dict[str, ColumnType]:
        changes = {}
        for column in self.engine.describe(self.table) if self._wanted else ():
            # A narrower integer of an adopted table stays: it refuses what it cannot hold.
            found = INTEGER if type_name(column) in ("int2", "int4") else exact_type(column)
            kind = self._wanted.get(column.name)
            if kind and (found and POSTGRES.type(found)) != POSTGRES.type(kind) and (self.whole or found != STRING):
                changes[column.name] = kind
        return changes

    def _write(self) -> None:
        delete = f"DELETE FROM {self.table} AS t WHERE {self.condition}"
        if not self.rows:
            self.engine.fetch(delete)
            return
        changes = [
            *(f"ADD {_name(n)} {POSTGRES.type(kind)}" for n, kind in self._wanted.items() if n not in self._columns),
            *(f"ALTER {_name(n)} TYPE {POSTGRES.type(kind)} USING NULL" for n, kind in self._retyped.items()),
        ]
        if self.whole:
            self.surplus = [n for n, column in self._columns.items() if n not in self._wanted and not column.computed]
        if changes or not catalog.can_be_null(self.engine, self.table, self.surplus):
            changes, self.surplus = [*changes, *map(_dropping, self.surplus)], []
        written = [name for name in self._wanted if not (name in self._columns and self._columns[name].generated)]
        select = f"SELECT {self.engine.names(written)} FROM {self.rows.sql} AS t"
        insert = f"INSERT INTO {self.table} ({self.engine.names(written)}) OVERRIDING SYSTEM VALUE {select}"
        if self._retyped:
            self._rewrite(changes, Load(self.table, written, select))
        elif self._keys:  # a foreign key is checked after each statement
            self._alter(changes)
            self.engine.fetch(f"WITH gone AS ({delete} RETURNING 1) {insert} WHERE (SELECT count(*) FROM gone) >= 0")
        else:
            self.engine.fetch(delete)
            self._alter(changes)
            self.engine.fetch(insert)

    def _rewrite(self, changes: Sequence[str], new: Load) -> None:
        """Change types, and fill the table again with the new rows and with those of the other partitions."""
        loads = [new]
        if not self.whole:
            self._protect_other_partitions()
            stored = self._stored_values()
            others = f"SELECT {', '.join(stored.values())} FROM {self.table} AS t WHERE {self._other_rows}"
            loads.append(Load(self.table, list(stored), others))
        if leaves := catalog.leaf_partitions(self.engine, self.table):  # rows are frozen only in a leaf
            self._suspects.append("the bounds of its partitions")
            loads = [
                Load(leaf, load.columns, f"SELECT * FROM ({load.query}) AS t WHERE {bounds}")
                for leaf, bounds in leaves.items()
                for load in loads
            ]
        with spooled(self.engine, self.table, loads) as refill:
            if self._keys:  # TRUNCATE refuses a table that one points at
                shut_readers_out(self.engine, [self.table, *(key.child for key in self._keys)], self.options)
            for key in self._keys:
                self.engine.fetch(f"ALTER TABLE {key.child} DROP CONSTRAINT {key.name}")
            self.engine.fetch(f"DELETE FROM {self.table}")  # for triggers and subscribers, which may ignore TRUNCATE
            self._alter(changes)
            refill()
        for key in self._keys:
            self.engine.fetch(key.create)

    def _protect_other_partitions(self) -> None:
        for name, kind in self._retyped.items():
            old = self._columns[name].declared_type
            changed = f"CAST({POSTGRES.cast(_name(name), kind)} AS {old}) <> {_name(name)}"
            if self.engine.fetch(f"SELECT 1 FROM {self.table} AS t WHERE {self._other_rows} AND {changed} LIMIT 1"):
                raise QueryError(
                    f"changing `{name}` from {old} to {POSTGRES.type(kind)} would change values of other partitions. "
                    "Give the column a type that holds them"
                )

    def _stored_values(self) -> dict[str, str]:
        """SQL for each column that the table had and does not generate, in the type that it is to have."""
        values = {name: _name(name) for name, column in self._columns.items() if not column.generated}
        return values | {n: POSTGRES.cast(_name(n), kind) for n, kind in self._retyped.items()}

    def _checksum_of(self, source: str) -> Checksum:
        return checksum(self.engine, source, [POSTGRES.cast(_name(n), kind) for n, kind in self._wanted.items()])

    def _checksum_of_others(self) -> Checksum:
        return checksum(self.engine, self.table, list(self._stored_values().values()), self._other_rows)

    def _alter(self, changes: Sequence[str]) -> None:
        if changes:
            shut_readers_out(self.engine, [self.table], self.options)
        for change in changes:
            self.engine.fetch(f"ALTER TABLE {self.table} {change}")


def finish(swaps: Sequence[Swap]) -> None:
    """Just before the commit: verify the tables, and drop the columns that their rows no longer have."""
    for swap in swaps:
        swap.verify()
    if narrowed := [swap for swap in swaps if swap.surplus]:
        shut_readers_out(narrowed[0].engine, [swap.table for swap in narrowed], narrowed[0].options)
    for swap in narrowed:
        swap.engine.fetch(f"ALTER TABLE {swap.table} {', '.join(map(_dropping, swap.surplus))}")


def allow_deletes(engine: Postgres, tables: Sequence[str], options: StoreOptions) -> None:
    """Give a table that is replicated, and has no key to name its rows by, the whole row as its replica identity."""
    for lacking in catalog.lacking_replica_identity(engine, *tables):
        shut_readers_out(engine, [lacking], options)
        engine.fetch(f"ALTER TABLE {lacking} REPLICA IDENTITY FULL")


def _dropping(column: str) -> str:
    return f"DROP COLUMN {_name(column)}"


class Checksum(NamedTuple):
    """The number of some rows, and a hash of their values as text, in any order."""

    rows: int
    digest: object


def checksum(engine: Postgres, source: str, values: Sequence[str], condition: str = "TRUE") -> Checksum:
    query = f"SELECT count(*), {POSTGRES.digest(values)} FROM {source} AS t WHERE {condition}"
    return Checksum(*engine.fetch(query)[0])


def difference(engine: Postgres, table: str, condition: str, audited: Relation | None) -> str | None:
    """How the table's rows that meet the condition differ from the audited ones, in words that quote no value."""
    names = list(audited.columns) if audited else []

    def checksums(columns: Sequence[str]) -> tuple[Checksum, Checksum]:
        values = [POSTGRES.name(name) for name in columns]
        wanted = checksum(engine, audited.sql, values) if audited else Checksum(0, None)
        return checksum(engine, table, values, condition), wanted

    found, wanted = checksums(names)
    if found == wanted:
        return None
    if found.rows != wanted.rows:
        return f"it would hold {found.rows:,} rows in place of the {wanted.rows:,} that were audited"
    changed = [f"`{name}`" for name in names if len(set(checksums([name]))) > 1]
    return f"it would hold other values of {', '.join(changed) or 'some columns'} than were audited"

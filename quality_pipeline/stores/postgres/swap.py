"""Replacing the rows of a table that exists, and changing its columns to theirs.

The table itself stays, and with it users' views, grants and indexes. A rename or TRUNCATE would be quicker than
DELETE and INSERT, but shows an empty table to a reader whose snapshot is older. Any ALTER TABLE shuts readers out until
the commit, so each comes as late as it can.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from quality_pipeline.atomic import writing
from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.engines.engine import SQL_LOG, Relation
from quality_pipeline.engines.postgres.dialect import POSTGRES, fitted
from quality_pipeline.engines.postgres.engine import Postgres, exact_type, type_name
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.postgres.locks import NO_READERS, NO_WRITERS, lock_tables, oid
from quality_pipeline.stores.store import StoreOptions

_CHUNK_BYTES = 1 << 20
_name = POSTGRES.name


@dataclass(frozen=True)
class Swap:
    """`rows` take the place of those that meet `condition`. Without one they are the whole table, columns and all."""

    engine: Postgres
    options: StoreOptions
    table: str
    rows: Relation | None
    condition: str | None

    def run(self) -> list[str]:
        """Gives the columns that are left to drop, for `drop_columns` just before the commit."""
        lock_tables(self.engine, [self.table], NO_WRITERS, self.options)
        referenced = self._is_referenced()
        delete = f"DELETE FROM {self.table} AS t WHERE {self.condition or 'TRUE'}"
        if not self.rows:
            self.engine.fetch(delete)
            return []
        changes, surplus = self._changes(self.rows)
        if changes or not self._take_nulls(surplus):
            changes, surplus = [*changes, *map(_dropping, surplus)], []
        names = self.engine.names(self.rows.columns)
        select = f"SELECT {names} FROM {self.rows.sql} AS t"
        insert = f"INSERT INTO {self.table} ({names}) {select}"
        if referenced:  # a foreign key is checked after each statement
            self._alter(changes)
            self.engine.fetch(f"WITH gone AS ({delete} RETURNING 1) {insert} WHERE (SELECT count(*) FROM gone) >= 0")
            return surplus
        self.engine.fetch(delete)
        if any(change.startswith("ALTER COLUMN") for change in changes) and self._can_freeze():
            with self._copied(select) as copied:
                self._alter(changes)
                self._load_frozen(names, copied)
        else:
            self._alter(changes)
            self.engine.fetch(insert)
        return surplus

    def _is_referenced(self) -> bool:
        keys = self.engine.fetch(
            "SELECT conname, CAST(CAST(conrelid AS regclass) AS TEXT), confdeltype FROM pg_constraint "
            f"WHERE confrelid = {oid(self.table)}"
        )
        for key, child, on_delete in keys:
            if on_delete != "a":
                raise StoreError(
                    f"Cannot publish {self.table}: replacing its rows would set off the ON DELETE action of {key} in "
                    f"{child}. Make that foreign key ON DELETE NO ACTION."
                )
        return bool(keys)

    def _changes(self, rows: Relation) -> tuple[list[str], list[str]]:
        """What ALTER TABLE must do before the rows fit, and the columns that they no longer have."""
        changes, whole = [], not self.condition
        present = {column.name.lower(): column for column in self.engine.describe(self.table)}
        for wanted, kind in rows.columns.items():
            column, spelt = present.pop(fitted(wanted).lower(), None), POSTGRES.type(kind)
            if not column:
                changes.append(f"ADD COLUMN {_name(wanted)} {spelt}")
                continue
            if column.name != fitted(wanted):
                changes.append(f"RENAME COLUMN {_name(column.name)} TO {_name(wanted)}")
            # A narrower integer of an adopted table stays: it refuses what it cannot hold.
            found = INTEGER if type_name(column) in ("int2", "int4") else exact_type(column)
            if (found and POSTGRES.type(found)) != spelt and (whole or found != STRING):
                kept = "NULL" if whole else POSTGRES.cast(_name(wanted), kind)
                changes.append(f"ALTER COLUMN {_name(wanted)} TYPE {spelt} USING {kept}")
        return changes, [column.name for column in present.values() if whole]

    def _take_nulls(self, columns: Sequence[str]) -> bool:
        """Whether rows can leave these columns out for certain: no constraint, index, default or view involves them."""
        return not columns or not self.engine.fetch(
            "SELECT 1 FROM pg_attribute JOIN pg_type AS kind ON kind.oid = atttypid "
            f"WHERE attrelid = {oid(self.table)} AND attname IN ({', '.join(map(POSTGRES.text, columns))}) "
            "AND (attnotnull OR typtype = 'd' OR (attrelid, attnum) IN (SELECT refobjid, refobjsubid FROM pg_depend))"
        )

    def _can_freeze(self) -> bool:
        plain = "relkind = 'r' AND NOT relhassubclass AND NOT relforcerowsecurity"
        found = self.engine.fetch(f"SELECT 1 FROM pg_class WHERE oid = {oid(self.table)} AND {plain}")
        return bool(found) and not self.condition

    def _alter(self, changes: Sequence[str]) -> None:
        if changes:
            _shut_readers_out(self.engine, [self.table], self.options)
        for change in changes:
            self.engine.fetch(f"ALTER TABLE {self.table} {change}")

    @contextmanager
    def _copied(self, select: str) -> Iterator[IO[bytes]]:
        SQL_LOG.debug(sql := f"COPY ({select}) TO STDOUT")
        with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
            with self.engine.step() as cursor, cursor.copy(sql) as rows:
                file.writelines(rows)
            file.seek(0)
            yield file

    def _load_frozen(self, names: str, copied: IO[bytes]) -> None:
        """A retype rewrites the table, which leaves an older snapshot no old rows. It does see frozen new ones.

        Only COPY writes those, and only to a table that was emptied under the same savepoint.
        """
        SQL_LOG.debug(sql := f"COPY {self.table} ({names}) FROM STDIN (FREEZE)")
        with self.engine.step() as cursor, cursor.execute(f"TRUNCATE {self.table}").copy(sql) as copy:
            while chunk := copied.read(_CHUNK_BYTES):
                copy.write(chunk)


def drop_columns(engine: Postgres, columns: Sequence[tuple[str, str]], options: StoreOptions) -> None:
    """Each is a table and its column."""
    if columns:
        _shut_readers_out(engine, list(dict(columns)), options)
    for table, column in columns:
        engine.fetch(f"ALTER TABLE {table} {_dropping(column)}")


def _shut_readers_out(engine: Postgres, tables: Sequence[str], options: StoreOptions) -> None:
    engine.fetch("SET CONSTRAINTS ALL IMMEDIATE")  # a table with deferred checks still to do cannot be altered
    lock_tables(engine, tables, NO_READERS, options)


def _dropping(column: str) -> str:
    return f"DROP COLUMN {_name(column)}"

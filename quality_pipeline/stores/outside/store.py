"""A database that can only be a source. To what reads it, it is a store with no records."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NoReturn

import pyarrow as pa
import sqlalchemy as sa

from quality_pipeline.contracts.types import BLOB, BOOLEAN, INTEGER, STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import StoreError, did_you_mean
from quality_pipeline.names import NameMap
from quality_pipeline.stores.outside.connection import Address, is_mysql
from quality_pipeline.stores.outside.filters import within
from quality_pipeline.stores.outside.values import Column
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.store import Bounds, OutsideTable, PartitionRange, Session, Store, StoreOptions

# The first batch has so many rows. Each later one is sized by the one before it.
FIRST_ROWS, MAX_ROWS, BATCH_BYTES = 100, 20_000, 4 << 20


class OutsideSession(Session):
    """A connection to an outside database, whose tables are copied to DuckDB as they are read."""

    engine: DuckDB

    def __init__(self, engine: DuckDB, address: Address, connection: sa.Connection, schema: str | None) -> None:
        self.engine, self._address, self._connection, self._schema = engine, address, connection, schema

    def tables(self) -> list[str]:
        return self._names(self._schema)

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        return self.outside(name, {}).relation if self.exists(name) else None

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        return self.outside_within(name, typed, None)

    def outside_within(self, name: str, typed: Mapping[str, ColumnType], bounds: Bounds | None) -> OutsideTable:
        """One SELECT, so that the rows are of one moment."""
        table, columns = self._reflect(name)
        query = sa.select(*(column.selected for column in columns)).select_from(table)
        if bounds and (column := NameMap((each.name, each) for each in columns).get(bounds.column)):
            condition = within(column, bounds, self.engine.timezone, is_mysql=is_mysql(self._connection))
            query = query if condition is None else query.where(condition)
        schema = pa.schema([column.field for column in columns])
        texts = self.engine.stage(Relation(self.engine.feed(schema, self._batches(query, columns, schema)), {}))
        outputs, text = {}, set()
        for column in columns:
            # Many databases keep a boolean as 0 or 1, which only text may spell it as.
            if not column.fits or (column.kind, typed.get(column.name)) == (INTEGER, BOOLEAN):
                text.add(column.name)
            kind, value = STRING if column.name in text else column.kind, DUCKDB.name(column.name)
            outputs[column.name] = (value if kind in (STRING, BLOB) else DUCKDB.cast(value, kind), kind)
        return OutsideTable(self.engine.select(texts.sql, outputs), frozenset(text), copied=True)

    def _names(self, schema: str | None) -> list[str]:
        with self._address.reading():
            inspector = sa.inspect(self._connection)
            return sorted({*inspector.get_table_names(schema), *inspector.get_view_names(schema)})

    def _reflect(self, name: str) -> tuple[sa.TableClause, list[Column]]:
        schema, names = self._schema, self.tables() if self._schema or "." not in name else []
        if name not in names and "." in name:
            schema, _, name = name.partition(".")
            names = self._names(schema)
        if not (own := name if name in names else NameMap(zip(names, names, strict=True)).get(name)):
            raise StoreError(f"{self._address.shown} has no table `{name}`. {did_you_mean(name, names)}")
        with self._address.reading(), warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
            found = sa.inspect(self._connection).get_columns(own, schema)
        columns = [Column.reflected(each["name"], each["type"], is_mysql=is_mysql(self._connection)) for each in found]
        return sa.table(own, schema=schema), columns

    def _batches(self, query: sa.Select, columns: Sequence[Column], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with self._address.reading():
            result, size = self._connection.execute(query.execution_options(yield_per=FIRST_ROWS)), FIRST_ROWS
            while rows := result.fetchmany(size):
                arrays = map(Column.array, columns, zip(*rows, strict=True))
                yield (batch := pa.record_batch(list(arrays), schema=schema))
                size = min(MAX_ROWS, 1 + BATCH_BYTES * len(rows) // batch.nbytes)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return {}

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        return []

    @property
    def native_dialect(self) -> str:
        return self._connection.dialect.name

    def run_native(self, *_: object, **__: object) -> NoReturn:
        raise _only_a_source(self._address.shown)

    def commit(self, change: object) -> NoReturn:
        raise _only_a_source(self._address.shown)


class OutsideStore(Store):
    """An outside database, by its SQLAlchemy URL. It refuses every write."""

    def __init__(self, url: str, options: StoreOptions) -> None:
        self._address = Address(url)
        self.url, self.options = self._address.shown, options

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[Session]:
        if not read_only:
            raise _only_a_source(self.url)
        with self._address.connected() as connection, DuckDB(timezone) as engine:
            yield OutsideSession(engine, self._address, connection, self.options.schema)

    def lock(self, table: str) -> NoReturn:
        raise _only_a_source(self.url)


def _only_a_source(url: str) -> StoreError:
    return StoreError(f"{url} can only be a `source`, or the input of `check`, `profile` and `init`.")

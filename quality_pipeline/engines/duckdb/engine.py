"""DuckDB as the engine of files, frames and every embedded store."""

from __future__ import annotations

import os
import re
import shutil
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import duckdb

from quality_pipeline.contracts import types
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb import bit_sets
from quality_pipeline.engines.duckdb.scanner import DuckDBScanner
from quality_pipeline.engines.duckdb.settings import GlobalSettings, Thresholds
from quality_pipeline.engines.duckdb.spill import spill_folder
from quality_pipeline.engines.engine import SQL_LOG, Engine, Relation, Spooled, Stream
from quality_pipeline.engines.native import Returned, first_and_count
from quality_pipeline.engines.threads import interruptibly
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QueryError, StoreError

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 65_536

_EXACT = {name: ColumnType(kind) for kind, name in DUCKDB.types.items() if kind != "null"} | {
    "TIMESTAMP WITH TIME ZONE": types.TIMESTAMPTZ,
    "TIMESTAMP_NS": ColumnType("timestamp", precision=9),
    "TIMESTAMPTZ_NS": ColumnType("timestamptz", precision=9),
}
_WIDENED = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", "UINTEGER"), types.INTEGER),
    "HUGEINT": types.INTEGER,  # what sum() gives
    "UBIGINT": ColumnType("decimal", 20, 0),
    **dict.fromkeys(("UUID", "JSON", "ENUM"), types.STRING),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS"), types.TIMESTAMP),
    '"NULL"': types.NULL,
}
_ABOUT_THE_QUERY = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)


class _CStream:
    """Shows DuckDB only the C interface of Arrow data. Given the object itself it imports pandas, and scans slower."""

    def __init__(self, data: Any) -> None:
        self.__arrow_c_stream__ = data.__arrow_c_stream__
        self.__arrow_c_schema__ = data.schema.__arrow_c_schema__


class DuckDB(Engine):
    """One connection to DuckDB, as an engine."""

    dialect = DUCKDB

    def __init__(
        self,
        timezone: str | None = None,
        connection: duckdb.DuckDBPyConnection | None = None,
        settings: GlobalSettings | None = None,
        thresholds: Thresholds | None = None,
    ) -> None:
        """By default on a new database in memory. Of another, only the given `settings` are ours to change."""
        self.connection = connection or duckdb.connect(config={"temp_directory": spill_folder()})
        self._private = connection is None
        self._settings = settings if connection else GlobalSettings(self.connection)
        self.timezone, self.thresholds = timezone, thresholds or Thresholds()
        self._scratch = 0
        self._removals: list[Callable[[], object]] = []
        self._feed_error: BaseException | None = None
        self._feeding = False
        self.execute(
            f"SET SESSION TimeZone = {DUCKDB.text(timezone or 'UTC')}; SET SESSION enable_progress_bar = false; "
            "SET SESSION preserve_insertion_order = true"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()
        for remove in self._removals:
            remove()

    @property
    def local(self) -> DuckDB:
        return self

    def execute(self, sql: str) -> None:
        self.fetch(sql)

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        SQL_LOG.debug(sql)
        with self._translated():
            while True:
                try:
                    return interruptibly(lambda: self.connection.execute(sql).fetchall(), self.interrupt)
                except duckdb.OutOfMemoryException as error:
                    disk_is_full = "temp" in str(error).split("\n")[0]
                    if self._feeding or disk_is_full or not self._settings or not self._settings.can_grow:
                        raise
                    if sql.startswith("BEGIN"):
                        self.connection.execute("ROLLBACK")
                    self._settings.grow(self.connection)

    def interrupt(self) -> None:
        self.connection.interrupt()

    def remember_footers(self) -> None:
        """Only in a database that ends with this engine: DuckDB cannot tell a new file of the same time and size."""
        if self._private:
            self.execute("SET parquet_metadata_cache = true")

    def keep_join_sides(self) -> None:
        """Hold a join's right side in memory, whatever the estimates. Only in a database that ends with this engine."""
        if self._private:
            self.execute("SET disabled_optimizers = 'build_side_probe_side'")

    @contextmanager
    def without_optimizers(self, *names: str) -> Iterator[None]:
        """The setting holds for the whole database, so one that others have open keeps its optimizers."""
        ((before,),) = self.fetch("FROM (SELECT current_setting('disabled_optimizers'))")
        if (before and not self._private) or not self._settings:
            yield
            return
        self.execute(f"SET disabled_optimizers = {DUCKDB.text(','.join(filter(None, (before, *names))))}")
        try:
            yield
        finally:
            self.execute(f"SET disabled_optimizers = {DUCKDB.text(before)}")

    def sibling(self, timezone: str | None = None) -> DuckDB:
        """Another connection to the same database, for another thread."""
        with self._translated():
            return DuckDB(timezone, self.connection.cursor(), self._settings, self.thresholds)

    def run_read_only(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        """As a subquery, since a read-only DuckDB still takes COPY TO and ATTACH."""

        def fetch(query: str) -> tuple[list[str], list[Any]]:
            rows = self.fetch(f"BEGIN TRANSACTION READ ONLY; {query}")
            columns = [column[0] for column in self.connection.description]
            self.execute("ROLLBACK")
            return columns, rows

        with self._translated():
            if len(self.connection.extract_statements(sql)) != 1:
                raise QueryError("Expected exactly one SELECT.")
        with limit.watch(self.interrupt):
            return first_and_count(sql, keep, fetch)

    def transaction(self, statements: Iterable[str], confirm: Callable[[], None]) -> None:
        """Run all of the statements, or none. `confirm` has the last word."""
        try:
            self.execute(";\n".join(("BEGIN", *statements)))
            confirm()
            self.execute("COMMIT")
        except BaseException:
            with suppress(duckdb.Error):  # a failed commit has rolled back already
                self.connection.execute("ROLLBACK")
            raise

    def stream(self, relation: Relation, batch_rows: int = BATCH_ROWS) -> pa.RecordBatchReader:
        import pyarrow as pa

        SQL_LOG.debug(sql := f"SELECT * FROM {relation.sql} AS t")
        with self._translated():
            reader = interruptibly(lambda: self.connection.sql(sql).to_arrow_reader(batch_rows), self.interrupt)

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                while (batch := interruptibly(lambda: next(reader, None), self.interrupt)) is not None:
                    yield batch
            except (OSError, pa.ArrowException, duckdb.Error) as error:
                raise self._feed_error or QueryError(str(error), "A value could not be read.") from None

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def relation(self, sql: str) -> Relation:
        described = [row[:2] for row in self.fetch(f"DESCRIBE SELECT * FROM {sql} AS t")]
        return self._widened(sql, {name: _widen(DUCKDB.name(name), native) for name, native in described})

    def stage(self, relation: Relation) -> Relation:
        name = self._scratch_name()
        self.execute(f"CREATE TEMP TABLE {name} AS SELECT * FROM {relation.sql} AS t")
        self._feeding = False
        return Relation(name, relation.columns)

    def load(self, batches: pa.RecordBatchReader, columns: Mapping[str, ColumnType]) -> Relation:
        typed = {name: (DUCKDB.cast(DUCKDB.name(name), kind), kind) for name, kind in columns.items()}
        return self.stage(self.select(self.feed(batches.schema, batches), typed))

    def scanner(self, relation: Relation, order: Sequence[str] = (), source: Relation | None = None) -> DuckDBScanner:
        if isinstance(relation, Spooled) and order:
            from quality_pipeline.engines.duckdb.spool_scanner import SpoolScanner

            return SpoolScanner(self, relation, order)
        return DuckDBScanner(self, relation, order, source)

    def membership(self, value: str, numbers: str) -> str | None:
        return bit_sets.of_integers(self, self._scratch_name(), value, numbers)

    def remember(self, chosen: Relation, everywhere: Relation, locators: Sequence[str]) -> str | None:
        return bit_sets.of_rows(self, self._scratch_name(), locators, chosen.sql, everywhere.sql)

    def repeated(self, rows: Relation, hashed: str, most: int) -> str | None:
        if most <= self.thresholds.large_rows:
            return "TRUE"
        from quality_pipeline.engines.duckdb.repeats import KEPT_BITS, repeats
        from quality_pipeline.engines.duckdb.spool import Spool

        hashes = self.stream(self.select(rows.sql, {"h": (hashed, types.INTEGER)}), self.thresholds.batch_bytes // 8)
        found = repeats(hashes, self.thresholds.held_bytes)
        if (first := next(found, None)) is None:
            return None
        spooled = self.register(Spool(chain([first], found), self.thresholds.held_bytes))
        return DUCKDB.among(f"CAST({hashed} & CAST({KEPT_BITS} AS UBIGINT) AS UINTEGER)", f"SELECT h FROM {spooled}")

    def register(self, data: Any) -> str:
        """A name for an Arrow table, or anything else with a `schema` and a C stream. It is scanned where it is."""
        name = self._scratch_name()
        with self._translated():
            self.connection.register(name, _CStream(data))
        return name

    def feed(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> str:
        """A name for batches that can be scanned once, by `stage`. What they raise reaches its caller unchanged."""
        import pyarrow as pa

        def guarded() -> Iterator[pa.RecordBatch]:
            try:
                yield from batches
            except Exception as error:
                self._feed_error = error
                raise

        self._feeding = True
        return self.register(pa.RecordBatchReader.from_batches(schema, guarded()))

    def take(self, stream: Stream) -> Iterator[Callable[[], pa.RecordBatch]]:
        """The stream's jobs, instead of a scan of it. There is at least one."""
        import pyarrow as pa

        def empty() -> pa.RecordBatch:
            return pa.record_batch([pa.nulls(0, field.type) for field in stream.schema], schema=stream.schema)

        self._feeding, rest = False, iter(stream.jobs)
        return chain([next(rest, empty)], rest)

    def scratch_folder(self) -> Path:
        """A new folder that only this user can open, and that lasts as long as the engine."""
        (folder := Path(spill_folder())).mkdir(0o700)
        self._removals.append(weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True))
        return folder

    def _scratch_name(self) -> str:
        self._scratch += 1
        return f"_quality_scratch_{self._scratch}"

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            failure, self._feed_error = self._feed_error, None
            raise failure or _translate(error) from None


def reference_duckdb() -> DuckDB:
    """For asking what DuckDB makes of an expression. These share an empty database, as starting one is slow."""
    return DuckDB(connection=_empty_database(os.getpid()).cursor())


@cache
def _empty_database(process: int) -> duckdb.DuckDBPyConnection:
    # With no threads of its own, forking is safe.
    return duckdb.connect(config={"threads": 1, "temp_directory": "", "autoinstall_known_extensions": False})


def _translate(error: duckdb.Error) -> Exception:
    message = re.split(r"\n+LINE \d+:", str(error))[0].strip()
    if isinstance(error, duckdb.FatalException | duckdb.TransactionException) or "No space left" in message:
        return StoreError(f"DuckDB could not write: {message.splitlines()[0]}")
    if isinstance(error, (*_ABOUT_THE_QUERY, duckdb.IOException, duckdb.OutOfMemoryException)):
        return QueryError(message)
    return QueryError(message, f"{message.split(':')[0]} (the rest is withheld: it may quote a sensitive value)")


def _widen(column: str, native: str) -> tuple[str, ColumnType]:
    if native in _EXACT:
        return column, _EXACT[native]
    if native == "FLOAT":  # through its shortest spelling, so that a float32 0.1 is not above 0.1
        return DUCKDB.cast(DUCKDB.cast(column, types.STRING), types.FLOAT), types.FLOAT
    if re.fullmatch(r"DECIMAL\(\d+,\d+\)", native):
        return column, ColumnType.named(native)
    if kind := _WIDENED.get("ENUM" if re.fullmatch(r"ENUM\(.*\)", native, re.DOTALL) else native):
        return DUCKDB.cast(column, kind), kind
    return column, ColumnType("other", native=native)

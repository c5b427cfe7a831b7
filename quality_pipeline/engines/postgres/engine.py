"""PostgreSQL as the engine of its own tables.

Rows are staged in UNLOGGED tables, in a transaction that drops them before it commits. So no other client ever sees
one, and none outlives a killed run.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.pq import TransactionStatus

from quality_pipeline.contracts import types
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.cancellation import cancellable
from quality_pipeline.engines.engine import SQL_LOG, Relation
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.postgres.connection import Server
from quality_pipeline.engines.postgres.dialect import NATIVE, POSTGRES
from quality_pipeline.engines.remote import RemoteEngine
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    import pyarrow as pa

_EXACT = {
    "text": types.STRING,
    "varchar": types.STRING,
    "int8": types.INTEGER,
    "float8": types.FLOAT,
    "bool": types.BOOLEAN,
    **{kind: ColumnType(kind) for kind in types.TEMPORAL},
    **{theirs.lower(): ColumnType("other", native=ours) for ours, theirs in NATIVE.items()},
}
_MOST_DIGITS = 38

# So many repeated hashes are written into the next query, which spares a read-only session finding them again.
LISTED_HASHES = 100_000
# So many quarantined rows are named in the next queries. For more, all rows are staged again with a flag.
LISTED_ROWS = 100_000
# Up to so many rows, four bytes of each hash are sorted by the client, in a fraction of the server's time.
FETCHED_HASHES = 8_000_000


class Postgres(RemoteEngine):
    """One connection to PostgreSQL, as an engine.

    `locate` gives a staging table's qualified name, making its schema if need be. Without it nothing is staged.
    """

    dialect = POSTGRES

    def __init__(self, server: Server, settings: Mapping[str, str], locate: Callable[[str], str] | None = None) -> None:
        self.connection, self.timezone = server.connect(settings), settings.get("TimeZone")
        self.server, self._locate, self.stages = server, locate, locate is not None
        self.staged: list[str] = []

    def __enter__(self) -> Postgres:
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()

    @contextmanager
    def step(self) -> Iterator[psycopg.Cursor[Any]]:
        """A transaction, or a savepoint within one: what fails in it is undone, and the connection stays usable."""
        with self._guarded(), self.connection.transaction(), self.connection.cursor() as cursor, self._guarded():
            yield cursor

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Translate the driver's errors. On Ctrl-C or the like, cancel and hang up, which undoes any transaction."""
        try:
            with cancellable(self.interrupt):
                yield
        except psycopg.Error as error:
            raise self.server.translate(error) from None
        except BaseException as error:
            if not isinstance(error, Exception):
                with suppress(psycopg.Error):
                    self.connection.cancel_safe(timeout=1)
                self.connection.close()
            raise

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Commit what the block does, which ends the staged relations; or, if it raises, undo it and keep them."""
        self._begin()
        with self.step():
            yield
            for name in self.staged:
                self.fetch(f"DROP TABLE {name}")
        self.staged = []
        self._control("COMMIT")

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        SQL_LOG.debug(sql)
        with self.step() as cursor:
            return cursor.fetchall() if cursor.execute(sql).description else []

    def interrupt(self) -> None:
        self.connection.cancel_safe(timeout=5)

    def run_read_only(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        """Through a cursor, which takes one query and nothing else, and whose other rows the server only counts."""
        SQL_LOG.debug(sql)
        with limit.watch(self.interrupt), self.step() as cursor:
            # The server's own limit is for when this process is killed.
            cursor.execute(
                "SET TRANSACTION READ ONLY; SET LOCAL cursor_tuple_fraction = 1; "
                f"SET LOCAL statement_timeout = {min(limit.seconds * 1000 + 5000, 2e9):.0f}"
            )
            with self.connection.cursor("returned", scrollable=False) as returned:
                returned.execute(sql)
                rows = returned.fetchmany(keep) if keep else []
                columns = [column.name for column in returned.description or ()]
                return Returned(len(rows) + cursor.execute("MOVE FORWARD ALL IN returned").rowcount, columns, rows)

    def stream(self, relation: Relation) -> pa.RecordBatchReader:
        from quality_pipeline.engines.postgres.copy import exported, from_csv

        values = ", ".join(exported(POSTGRES.name(name), kind) for name, kind in relation.columns.items())
        sql = f"COPY (SELECT {values} FROM {relation.sql} AS t) TO STDOUT (FORMAT csv)"
        SQL_LOG.debug(sql)
        with self.step() as cursor, cursor.copy(sql) as rows:
            return from_csv(rows, relation.columns)

    def relation(self, sql: str) -> Relation:
        described = self.describe(sql)
        if len({column.name for column in described}) < len(described):
            raise QueryError("The query gives two columns the same name. Rename one with AS.")
        return self._widened(sql, {column.name: self._widen(sql, column) for column in described})

    def describe(self, sql: str) -> list[psycopg.Column]:
        SQL_LOG.debug(query := f"SELECT * FROM {sql} AS t LIMIT 0")
        with self.step() as cursor:
            return list(cursor.execute(query).description or ())

    def stage(self, relation: Relation) -> Relation:
        if not self.stages:
            return relation
        with self._staging() as (create, name):
            self.fetch(f"{create} {name} AS SELECT * FROM {relation.sql} AS t")
        return Relation(name, relation.columns)

    def allow_staging(self) -> None:
        """In temporary tables, which need no schema, and no transaction that would hold locks until the end."""
        self._control("SET default_transaction_read_only = off")
        self.stages = True

    def load(self, batches: pa.RecordBatchReader, columns: Mapping[str, ColumnType]) -> Relation:
        from quality_pipeline.engines.postgres.copy import to_csv

        if not self.stages:
            return self._as_literals(batches, columns)
        with self._staging() as (create, name), self.step() as cursor:
            zone = self.connection.info.parameter_status("TimeZone") or "UTC"
            definitions = ", ".join(f"{POSTGRES.name(n)} {POSTGRES.type(kind)}" for n, kind in columns.items())
            cursor.execute(f"{create} {name} ({definitions}); SET TimeZone = 'UTC'")
            SQL_LOG.debug(sql := f"COPY {name} FROM STDIN (FORMAT csv, FREEZE)")
            with cursor.copy(sql) as copy:
                for chunk in to_csv(batches, columns):
                    copy.write(chunk)
            cursor.execute(f"SET TimeZone = {POSTGRES.text(zone)}")
        return Relation(name, columns)

    def remember(self, chosen: Relation, everywhere: Relation, locators: Sequence[str]) -> str | None:
        """As a constant array, which the server hashes. With a subquery it might compare every pair."""
        place = f"concat_ws(':', {self.names(locators)})" if locators[1:] else f"t.{locators[0]}"
        first = f"(SELECT {place} AS p FROM {chosen.sql} AS t LIMIT {LISTED_ROWS + 1})"
        ((count, places),) = self.fetch(f"SELECT count(*), CAST(array_agg(p) AS TEXT) FROM {first} AS t")
        if not 0 < count <= LISTED_ROWS:
            return None
        array = f"CAST({self.dialect.text(places)} AS {'TEXT' if locators[1:] else 'BIGINT'}[])"
        return f"coalesce({place} = ANY ({array}), FALSE)"

    def repeated(self, rows: Relation, hashed: str, most: int) -> str | None:
        if most <= FETCHED_HASHES:
            hashed = f"({hashed} & {2**32 - 1})"
        hashes = f"(SELECT {hashed} AS h FROM {rows.sql} AS t)"
        found = self._sort_on_client(hashes) if most <= FETCHED_HASHES else self._sort_on_server(hashes)
        if len(found) > LISTED_HASHES:
            return super().repeated(rows, hashed, most)
        return f"{hashed} = ANY (CAST('{{{','.join(map(str, found))}}}' AS BIGINT[]))" if found else None

    def _sort_on_client(self, hashes: str) -> list[int]:
        import numpy as np

        from quality_pipeline.engines.duckdb.repeats import repeated_in

        SQL_LOG.debug(sql := f"SELECT string_agg(int4send(CAST(CAST(h AS BIT(32)) AS INTEGER)), '') FROM {hashes} AS t")
        with self.step() as cursor:
            ((packed,),) = cursor.execute(sql, binary=True).fetchall()
        return list(map(int, repeated_in(np.frombuffer(packed or b"", ">u4").astype(np.uint32))[: LISTED_HASHES + 1]))

    def _sort_on_server(self, hashes: str) -> list[int]:
        """The hashes that repeat. Sorting finds them quicker than grouping."""
        ordered = f"(SELECT h, lag(h) OVER (ORDER BY h) AS before FROM {hashes} AS t)"
        found = self.fetch(f"SELECT DISTINCT h FROM {ordered} AS t WHERE h = before LIMIT {LISTED_HASHES + 1}")
        return [value for (value,) in found]

    def _as_literals(self, batches: pa.RecordBatchReader, columns: Mapping[str, ColumnType]) -> Relation:
        """Rows as part of the query itself, for a session that may create nothing: the keys of a parent file."""
        arrays = [
            f"CAST(ARRAY[{', '.join(map(POSTGRES.literal, values.to_pylist()))}] AS {POSTGRES.type(kind)}[])"
            for values, kind in zip(batches.read_all().columns, columns.values(), strict=True)
        ]
        return Relation(f"(SELECT * FROM unnest({', '.join(arrays)}) AS t({self.names(columns)}))", columns)

    @contextmanager
    def _staging(self) -> Iterator[tuple[str, str]]:
        """The words that create a staging table, and its name."""
        name = f"_quality_staging_{uuid.uuid4().hex}"
        if self._locate:
            name = self._locate(name)
            self._begin()
        yield f"CREATE {'UNLOGGED' if self._locate else 'TEMP'} TABLE", name
        self.staged.append(name)
        self.fetch(f"SET default_statistics_target = 5; ANALYZE {name}; RESET default_statistics_target")

    def _begin(self) -> None:
        if self.connection.info.transaction_status == TransactionStatus.IDLE:
            self._control("BEGIN")

    def _control(self, sql: str) -> None:
        with self._guarded():
            self.connection.execute(sql)

    @cached_property
    def has_loose_collations(self) -> bool:
        """Whether a column may have a collation under which different texts are equal, such as `a` and `A`."""
        return bool(self.fetch("SELECT 1 FROM pg_collation WHERE NOT collisdeterministic LIMIT 1"))

    def _widen(self, source: str, column: psycopg.Column) -> tuple[str, ColumnType]:
        value, kind = POSTGRES.name(column.name), exact_type(column)
        if kind == types.STRING and self.has_loose_collations:
            return f'{value} COLLATE "default"', kind
        if kind:  # a decimal NaN is missing, and no other engine has one
            return f"nullif({value}, 'NaN')" if kind.kind == "decimal" else value, kind
        if type_name(column) in ("int2", "int4"):
            return POSTGRES.cast(value, types.INTEGER), types.INTEGER
        text = POSTGRES.cast(value, types.STRING)
        if type_name(column) == "float4":  # through its shortest spelling, so that 0.1 is not above 0.1
            return POSTGRES.cast(text, types.FLOAT), types.FLOAT
        if type_name(column) not in ("numeric", "money"):
            return f'{text} COLLATE "default"', types.STRING
        number = f"nullif(CAST({value} AS NUMERIC), 'NaN')"
        kind = self._measured(source, number)
        return POSTGRES.cast(number, kind), kind

    def _measured(self, source: str, number: str) -> ColumnType:
        """The decimal that holds every value of a `numeric` with no declared digits; a float if there is none."""
        measures = f"max(abs({number})), max(scale({number})), max(min_scale({number}))"
        largest, *scales = self.fetch(f"SELECT {measures} FROM {source} AS t")[0]
        scale = next((s or 0 for s in scales if (largest or 0) < 10 ** (_MOST_DIGITS - (s or 0))), None)
        return types.FLOAT if scale is None or scale > _MOST_DIGITS else ColumnType("decimal", _MOST_DIGITS, scale)


def type_name(column: psycopg.Column) -> str:
    """The name of a built-in type, such as `int4`. Empty for arrays and for users' types."""
    known = psycopg.adapters.types.get(column.type_code)
    return known.name if known and known.oid == column.type_code else ""


def exact_type(column: psycopg.Column) -> ColumnType | None:
    """The toolkit's type that a column already has, if any."""
    if type_name(column) == "numeric" and column.precision and 0 <= (column.scale or 0) <= column.precision:
        return ColumnType("decimal", column.precision, column.scale or 0) if column.precision <= _MOST_DIGITS else None
    return _EXACT.get(type_name(column))

"""Where PostgreSQL's SQL differs from DuckDB's."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, ClassVar

from quality_pipeline.contracts.types import FLOAT, INTEGER, ColumnType
from quality_pipeline.engines.dialect import DUCKDB, Dialect
from quality_pipeline.engines.translation.patterns import POSTGRES_SYNTAX, translated
from quality_pipeline.names import folded

if TYPE_CHECKING:
    from quality_pipeline.engines.translation.rewrite import Rewriter

NAME_BYTES = 63
# DuckDB's other types that PostgreSQL has too. The rest, such as lists, are kept as DuckDB's text for them.
NATIVE = {"BLOB": "BYTEA", "TIME": "TIME", "INTERVAL": "INTERVAL"}


def fitted(identifier: str) -> str:
    """A name that PostgreSQL will not cut, which could make two alike."""
    if len(identifier.encode()) <= NAME_BYTES:
        return identifier
    start = identifier.encode()[: NAME_BYTES - 9].decode(errors="ignore")
    return f"{start}_{zlib.crc32(folded(identifier).encode()):08x}"


class PostgresDialect(Dialect):
    """PostgreSQL's differences from the default dialect."""

    sqlglot = "postgres"
    count_bytes = "octet_length"
    types: ClassVar[dict[str, str]] = DUCKDB.types | {"string": "TEXT", "null": "TEXT", "float": "DOUBLE PRECISION"}

    def name(self, identifier: str) -> str:
        return super().name(fitted(identifier))

    def type(self, kind: ColumnType) -> str:
        return NATIVE.get(kind.native, "TEXT") if kind.native else super().type(kind)

    def try_cast(self, number: str, kind: ColumnType) -> str:
        # NaN is above every number, so it is out of range too.
        if kind == INTEGER:
            return f"CASE WHEN {number} >= {-(2**63)} AND {number} < {2**63} THEN {self.cast(number, kind)} END"
        exact = f"CAST(CAST({number} AS TEXT) AS NUMERIC)"  # the direct cast keeps only 15 digits of a float
        limit = f"{10**kind.precision - 1}.5e-{kind.scale}"
        return f"CASE WHEN abs({exact}) < {limit} THEN {self.cast(exact, kind)} END"

    def count_if(self, condition: str) -> str:
        return f"count(*) FILTER (WHERE {condition})"

    def is_nan(self, value: str) -> str:
        return f"({value} = CAST('NaN' AS DOUBLE PRECISION))"

    def matches(self, value: str, pattern: str) -> str:
        return f'(({value}) COLLATE "C" ~ {self.text(f"^(?:{translated(pattern, POSTGRES_SYNTAX)})$")})'

    def rewriter(self) -> Rewriter:
        from quality_pipeline.engines.postgres.sql.rewrite import PostgresRewriter

        return PostgresRewriter(self)

    def hash(self, values: Sequence[str]) -> str:
        return f"hash_record_extended(ROW({', '.join(values)}), 0)"

    def key_hash(self, values: Sequence[str], kinds: Sequence[ColumnType]) -> str:
        if set(kinds) != {INTEGER}:
            return self.hash(values)
        # Each part's hash seeds the next, which spares building a record for every row.
        return reduce(lambda seed, value: f"hashint8extended(coalesce({value}, 0), {seed})", values, "0")

    def digest(self, values: Sequence[str]) -> str:
        # Through text, as the hash of a decimal ignores its sign and that of an integer folds its halves.
        return f"sum(hashtextextended(CAST(ROW({', '.join(values)}) AS TEXT), 0))"

    def checksum(self, columns: Mapping[str, ColumnType]) -> str:
        # The row's binary form is hashed, as the hash of a decimal ignores its sign and that of an integer folds its
        # halves. NaN has several binary forms.
        values = (
            self.cast(f"CASE WHEN {self.is_nan(value)} THEN 'NaN' ELSE {value} END" if kind == FLOAT else value, kind)
            for value, kind in columns.items()
        )
        return f"sum(hash_array_extended(ARRAY[record_send(ROW({', '.join(values)}))], 0))"


POSTGRES = PostgresDialect()

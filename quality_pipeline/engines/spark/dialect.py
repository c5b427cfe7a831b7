"""Where Spark's SQL and types differ from DuckDB's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import duckdb
from sqlglot import exp

from quality_pipeline.contracts import types
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.engines.translation.patterns import JAVA_SYNTAX, translated
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    from quality_pipeline.engines.translation.rewrite import Rewriter

EPOCH = "TIMESTAMP_NTZ '1970-01-01'"
_EXACT_JSON = (
    "map('timeZone', 'UTC', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS', "
    "'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
)
_NOT_IN_SPARK = ("TIME", "TIMETZ", "INTERVAL", "UNION", "BIT", "UUID", "INT128", "UINT128", "BIGNUM", "GEOMETRY")


class SparkDialect(Dialect):
    """Spark's differences from the default dialect."""

    sqlglot: ClassVar[str] = "spark"
    types: ClassVar[dict[str, str]] = Dialect.types | {
        "string": "STRING",
        "timestamp": "TIMESTAMP_NTZ",
        "timestamptz": "TIMESTAMP",
        "null": "STRING",
    }

    def name(self, identifier: str) -> str:
        return "`" + identifier.replace("`", "``") + "`"

    def text(self, value: str) -> str:
        # A client that runs a check's SQL would replace `${...}`, even between quotes.
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\{") + "'"

    def type(self, kind: ColumnType) -> str:
        if not kind.native:
            return super().type(kind)
        parsed = exp.DataType.build(kind.native, dialect="duckdb", udt=True)
        if any(part.this.name in _NOT_IN_SPARK for part in parsed.find_all(exp.DataType)):
            raise QueryError(f"Spark cannot keep a column of type {kind}. Cast it to text, or leave it out.")
        for array in parsed.find_all(exp.DataType):
            array.set("values", None)  # a fixed length
        return parsed.sql("spark", identify=True)

    def exact_text(self, value: str, kind: ColumnType) -> str:
        if kind.is_nested:
            return f"to_json({value}, {_EXACT_JSON})"
        return f"hex({value})" if kind.native == "BLOB" else super().exact_text(value, kind)

    def try_cast(self, number: str, kind: ColumnType) -> str:
        result = super().try_cast(number, kind)
        # Spark casts the float 2^63 to the largest integer, which is one less.
        return f"CASE WHEN {number} < {2**63} THEN {result} END" if kind == types.INTEGER else result

    def matches(self, value: str, pattern: str) -> str:
        whole = rf"\A(?:{translated(pattern, JAVA_SYNTAX)})\z"
        return f"({value} RLIKE {self.text(whole)})"

    def rewriter(self) -> Rewriter:
        from quality_pipeline.engines.spark.sql.rewrite import SparkRewriter

        return SparkRewriter(self)

    def hash(self, values: Sequence[str]) -> str:
        # xxhash64 skips NULLs, so by itself it cannot tell (1, NULL) from (NULL, 1).
        return f"xxhash64({', '.join(f'{value}, isnull({value})' for value in values)})"

    def digest(self, values: Sequence[str]) -> str:
        return f"sum(CAST({self.hash(values)} AS DECIMAL(38,0)))"

    def checksum(self, columns: Mapping[str, ColumnType]) -> str:
        parts = [part for value, kind in columns.items() for part in self._hashed_parts(value, kind)]
        return f"sum(CAST({self.hash(parts)} AS DECIMAL(38,0)))"

    def _hashed_parts(self, value: str, kind: ColumnType) -> list[str]:
        if kind == types.FLOAT:
            return [value, f"({value} = 0 AND power({value}, -1) < 0)"]  # the hash takes -0.0 for 0.0
        if kind.native and kind.native != "BLOB":  # the hash refuses maps, and overlooks NULLs and nesting in lists
            return [f"to_json(named_struct('value', {value}), {_EXACT_JSON})"]
        return [self.cast(value, kind)]

    def path(self, path: os.PathLike[str]) -> str:
        """Unquoted, for Hadoop, whose globs also take `{a,b}`."""
        return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", os.path.abspath(path))

    def parquet(self, paths: Sequence[os.PathLike[str]]) -> str:
        files = (f"SELECT * FROM parquet.{self.name('file://' + self.path(path))}" for path in paths)
        return f"({' UNION ALL '.join(files)})"

    def row_number(self) -> str:
        # With gaps between the workers' shares, as numbering without any sends every row to one worker.
        return "monotonically_increasing_id() + 1"

    def widen(self, column: str, native: str) -> tuple[str, ColumnType]:
        """A column of Spark's type `native` as one of the toolkit's types."""
        if native in _EXACT:
            return column, _EXACT[native]
        if native == "FLOAT":  # through its shortest spelling, so that a float32 0.1 is not above 0.1
            return self.cast(self.cast(column, types.STRING), types.FLOAT), types.FLOAT
        if native.startswith("DECIMAL"):
            return column, ColumnType.named(native)
        if native in ("TINYINT", "SMALLINT", "INT"):
            return self.cast(column, types.INTEGER), types.INTEGER
        if native == "VOID":
            return self.cast(column, types.STRING), types.NULL
        if not re.match("BINARY|ARRAY|MAP|STRUCT", native):  # also text whose collation makes `a` equal `A`
            return self.cast(column, types.STRING), types.STRING
        spelt = exp.DataType.build(native, dialect="spark").sql("duckdb")
        return column, ColumnType("other", native=str(duckdb.sqltype(spelt)))


SPARK = SparkDialect()
_EXACT = {name: ColumnType(kind) for kind, name in SPARK.types.items() if kind != "null"}

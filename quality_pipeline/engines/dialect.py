"""The pieces of SQL that differ between engines. This class is DuckDB's; another engine lists its differences.

Names and values enter a query through `name` and `literal` alone, and users' SQL through sqlglot.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, ClassVar

from quality_pipeline.contracts.types import DATE, FLOAT, STRING, TIME, TIMESTAMP, TIMESTAMPTZ, ColumnType, Value

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression
    from quality_pipeline.engines.translation.rewrite import Rewriter

# Most writers leave NaN out of a column's statistics, and DuckDB would conclude from those that there is none.
PARQUET_OPTIONS = "hive_partitioning = false, can_have_nan = true"

# What the readers of text files trim from a cell.
_SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


class Dialect:
    """Writes the pieces of SQL that differ between engines. The defaults are DuckDB's."""

    sqlglot: ClassVar[str] = "duckdb"
    # The function for a text's size in bytes, where that costs less than counting its characters.
    count_bytes: ClassVar[str | None] = None
    types: ClassVar[dict[str, str]] = {
        "string": "VARCHAR",
        "integer": "BIGINT",
        "float": "DOUBLE",
        "boolean": "BOOLEAN",
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "timestamptz": "TIMESTAMPTZ",
        "null": "VARCHAR",
    }

    def name(self, identifier: str) -> str:
        return '"' + identifier.replace('"', '""') + '"'

    def text(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def literal(self, value: Value | int | None) -> str:
        if value is None or isinstance(value, bool):
            return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, float):
            return self.cast(self.text(repr(value)), FLOAT)
        if isinstance(value, datetime):
            return self.cast(self.text(value.isoformat(" ")), TIMESTAMPTZ if value.tzinfo else TIMESTAMP)
        if isinstance(value, date | time):
            return self.cast(self.text(value.isoformat()), DATE if isinstance(value, date) else TIME)
        return f"{Decimal(value):f}"

    def in_range(self, value: str, start: Value, end: Value) -> str:
        """True from `start` up to, and not including, `end`."""
        return f"({value} >= {self.literal(start)} AND {value} < {self.literal(end)})"

    def type(self, kind: ColumnType) -> str:
        if kind.kind == "decimal":
            return f"DECIMAL({kind.precision},{kind.scale})"
        return kind.native or self.types[kind.kind]

    def cast(self, value: str, kind: ColumnType) -> str:
        return f"CAST({value} AS {self.type(kind)})"

    def exact_text(self, value: str, kind: ColumnType) -> str:
        """A value as text that no other value of its type has."""
        return self.cast(value, STRING)

    def try_cast(self, number: str, kind: ColumnType) -> str:
        """A number as an integer or decimal; NULL if it is out of range, infinite or NaN."""
        return f"TRY_CAST({number} AS {self.type(kind)})"

    def count_if(self, condition: str) -> str:
        return f"count(CASE WHEN {condition} THEN 1 END)"

    def is_nan(self, value: str) -> str:
        return f"isnan({value})"

    def is_blank(self, value: str) -> str:
        """Whether a text is empty or all spaces. Its first character mostly tells."""
        return f"(ascii({value}) NOT BETWEEN 33 AND 132 AND trim(LEADING {self.text(_SPACES)} FROM {value}) = '')"

    def may_be_blank(self, value: str) -> str:
        """A simpler test, which every blank text passes."""
        return self.is_blank(value)

    def longer(self, value: str, characters: int) -> str:
        longer = f"length({value}) > {characters}"
        # No text has more characters than bytes.
        return f"({self.count_bytes}({value}) > {characters} AND {longer})" if self.count_bytes else longer

    def is_in(self, value: str, kind: ColumnType, literals: Sequence[str]) -> str:
        return f"({value} IN ({', '.join(literals)}))"

    def among(self, value: str, query: str) -> str | None:
        """Whether a query's one column has the value, where that test is better than a join; else None."""
        return None

    def json(self, value: str) -> str | None:
        """A list or struct as JSON text, where that is spelt as DuckDB spells it; else None."""
        return None

    def reorders(self, condition: str) -> bool:
        """Whether a filter may shuffle rows that would otherwise keep their order."""
        return False

    def matches(self, value: str, pattern: str) -> str:
        """Whether the whole of `value` matches `pattern`, as RE2 reads it."""
        return f"regexp_full_match({value}, {self.text(pattern)})"

    def rewriter(self) -> Rewriter | None:
        """What gives users' SQL the meaning here that it has in DuckDB. DuckDB itself needs none."""
        return None

    def expression(self, expression: Expression, resolve: Callable[[str], tuple[str, str]]) -> str:
        """A contract's expression. `resolve` gives a column's SQL, and the DuckDB name of its type."""
        rewriter = self.rewriter()
        return rewriter.expression_sql(expression, resolve) if rewriter else expression.sql(resolve)

    def hash(self, values: Sequence[str]) -> str:
        """A 64-bit hash, equal for equal values. NULLs count, and so do their positions."""
        return f"hash({', '.join(values)})"

    def key_hash(self, values: Sequence[str], kinds: Sequence[ColumnType]) -> str:
        """A hash that is equal for equal keys, and is compared only with itself. `kinds` are their types, if known."""
        return self.hash(values)

    def digest(self, values: Sequence[str]) -> str:
        """An aggregate that is equal for equal rows, in any order."""
        # DuckDB combines columns' hashes almost linearly; hashing again keeps swapped cells from cancelling out.
        return f"sum(hash({self.hash(values)}))"

    def checksum(self, columns: Mapping[str, ColumnType]) -> str:
        """An aggregate that identifies a set of rows in any order. `columns` gives each value's SQL and its type.

        It is the exact sum of one integer hash per row, or NULL for no rows, so the checksums of a table's
        partitions add up to the table's. The session's time zone plays no part.
        """
        parts = [part for value, kind in columns.items() for part in self._hashed_parts(value, kind)]
        # The 1 makes a row of zeros count. DuckDB combines columns almost linearly, so the result is hashed again:
        # otherwise rows that exchange values could cancel out.
        return f"sum(hash(hash(1, {', '.join(parts)})))"

    def _hashed_parts(self, value: str, kind: ColumnType) -> list[str]:
        """Expressions whose hashes together tell a type's values apart, where the engine's own hash does not."""
        if kind == FLOAT:
            return [value, f"({value} = 0 AND signbit({value}))"]
        if kind.kind == "decimal" and kind.precision > 18:
            # DuckDB's hash mixes up the two 64-bit halves. The sign stands for the upper one, unless that has digits.
            value, limit = self.cast(value, kind), self.cast(self.text(f"{Decimal(10) ** (18 - kind.scale):f}"), kind)
            large = f"CASE WHEN {value} NOT BETWEEN -{limit} AND {limit} THEN {self.cast(value, STRING)} END"
            return [value, f"{value} < {self.cast('0', kind)}", large]
        if "TIMESTAMP WITH TIME ZONE" in kind.native:  # nested, and its text would be in the session's zone
            return [f"create_sort_key({value}, 'ASC NULLS LAST')"]
        if kind.native:  # the hash takes a month for 30 days, and overlooks how lists are nested
            return [self.cast(value, STRING)]
        return [value if kind.kind == "timestamp" else self.cast(value, kind)]

    def path(self, path: os.PathLike[str]) -> str:
        """One file for a `read_` function, which would take `[`, `*` and `?` for a glob."""
        return self.text(glob.escape(os.fspath(path)))

    def parquet(self, paths: Sequence[os.PathLike[str]]) -> str:
        """What follows FROM to read Parquet files."""
        return f"read_parquet([{', '.join(map(self.path, paths))}], union_by_name = true, {PARQUET_OPTIONS})"

    def row_number(self) -> str:
        """Numbers a query's rows in the order that they come."""
        return "row_number() OVER ()"


class DuckDBDialect(Dialect):
    """What is quicker in DuckDB alone."""

    count_bytes = "strlen"

    def is_blank(self, value: str) -> str:
        spaces = self.matches(value, r"[\t-\r\x1c-\x1f\x85\pZ]*")
        return f"({self.may_be_blank(value)} AND {spaces})"

    def may_be_blank(self, value: str) -> str:
        # In the order of bytes. One space before a visible character is common, and is no blank either.
        return f"(({value} < '!' AND {value} NOT BETWEEN ' !' AND ' ~') OR {value} >= chr(133))"

    def is_in(self, value: str, kind: ColumnType, literals: Sequence[str]) -> str:
        # Searching a short list is as quick as the join that IN would become, and keeps the order of the rows.
        if kind.kind == "string" and 5 <= len(literals) <= 16:
            return f"list_contains([{', '.join(literals)}], {value})"
        return super().is_in(value, kind, literals)

    def among(self, value: str, query: str) -> str:
        # DuckDB takes an Arrow stream for one row, and would make it the side of a join that is held in memory.
        return f"CASE WHEN {value} IN ({query}) THEN TRUE ELSE FALSE END"

    def json(self, value: str) -> str:
        return f"CAST(to_json({value}) AS VARCHAR)"

    def reorders(self, condition: str) -> bool:
        # DuckDB makes a join of a list of five values or more. Commas after a shorter one only cost a needless sort.
        return bool(re.search(r"IN \((?:[^,]*+,){4}", condition))


DUCKDB = DuckDBDialect()

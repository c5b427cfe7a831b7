"""A function's argument in PostgreSQL's SQL, and its casts as DuckDB does them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

DOUBLE = "DOUBLE PRECISION"
_TYPES = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT"), "INTEGER"),
    **dict.fromkeys(("BIGINT", "UINTEGER"), "BIGINT"),
    **dict.fromkeys(("HUGEINT", "UBIGINT"), "NUMERIC(39,0)"),
    **{name: name for name in ("BOOLEAN", "DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL")},
    "VARCHAR": "TEXT",
    "DOUBLE": DOUBLE,
    "FLOAT": "REAL",
    "BLOB": "BYTEA",
    '"NULL"': "INTEGER",
}


class Untranslatable(Exception):
    """PostgreSQL has no known equal of this use."""


def postgres_type(native: str) -> str:
    if native not in _TYPES and not re.fullmatch(r"DECIMAL\(\d+,\d+\)", native):
        raise Untranslatable
    return _TYPES.get(native, native)


def name_of(call: exp.Expr) -> str:
    """sqlglot's name for a function, after the flags by which it tells siblings apart."""
    if isinstance(call, exp.Anonymous):
        return call.name.lower()
    side = str(call.args.get("position") or "").lower().replace("both", "") if isinstance(call, exp.Trim) else ""
    flags = "".join(word for flag, word in (("negate", "not"), ("is_left", "left")) if call.args.get(flag))
    return flags + side + call.key


def half_away(number: str) -> str:
    """A float rounded as DuckDB's `round` does. PostgreSQL's sends a half to the even side."""
    whole = f"trunc({number})"
    return f"CASE WHEN abs({number} - {whole}) = 0.5 THEN {whole} + sign({number}) ELSE round({number}) END"


@dataclass(frozen=True)
class Operand:
    """In a template, `{0}` is its SQL, and `{0:VARCHAR}` that SQL cast to a type that DuckDB calls so."""

    node: exp.Expr
    sql: str
    find_type: Callable[[exp.Expr], str]

    @property
    def type(self) -> str:
        return self.find_type(self.node)

    @property
    def whole(self) -> bool:
        return self.type.endswith(("INT", "INTEGER"))

    @property
    def floating(self) -> bool:
        return self.type in ("DOUBLE", "FLOAT")

    @property
    def constant(self) -> str:
        """The text of a literal or keyword."""
        if not (self.node.is_number or isinstance(self.node, exp.Literal | exp.Var)):
            raise Untranslatable
        return str(self.node.to_py()) if self.node.is_number else self.node.name

    def __format__(self, wanted: str) -> str:
        if not wanted:
            return self.sql
        target = postgres_type(wanted)
        return self.sql if self.type == wanted and not self.node.is_string else f"CAST({self._for(wanted)} AS {target})"

    def _for(self, wanted: str) -> str:
        value = self.sql
        if self.type == "DOUBLE" and wanted == "VARCHAR":
            return (
                f"CASE WHEN {value} = 'NaN' THEN 'nan' WHEN abs({value}) = 'inf' "
                f"THEN replace(CAST({value} AS TEXT), 'Infinity', 'inf') "
                f"WHEN abs({value}) < 1e16 AND {value} = trunc({value}) THEN CAST({value} AS BIGINT) || '.0' "
                f"WHEN abs({value}) >= 1e15 AND abs({value}) < 1e16 "
                f"THEN CAST(CAST(CAST({value} AS TEXT) AS NUMERIC) AS TEXT) ELSE CAST({value} AS TEXT) END"
            )
        if self.floating and (digits := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", wanted)):
            scaled = half_away(f"({value} * CAST(1e{digits[1]} AS {DOUBLE}))")
            return f"CAST(CAST({scaled} AS TEXT) AS NUMERIC) * 1e-{digits[1]}"
        if (wanted == "VARCHAR" and self.type in ("FLOAT", "INTERVAL", "BLOB")) or wanted == "BLOB":
            raise Untranslatable
        if self.type == "VARCHAR" and wanted.endswith(("INT", "INTEGER")):
            return f"CAST({value} AS NUMERIC)"
        if wanted == "BOOLEAN" and self.type != "VARCHAR":
            return f"({value} <> 0)"
        return f"CAST({value} AS INTEGER)" if self.type == "BOOLEAN" and wanted != "VARCHAR" else value


# A function's form: a template, templates by the number of operands, or a function of the operands.
Form = str | dict[int, str] | Callable[..., str]

"""How each type is kept in SQLite, exactly and in the form that its own functions expect.

Values go in through DuckDB expressions (`stored`), and come back as text that DuckDB casts.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import ClassVar

from quality_pipeline.contracts.types import (
    BLOB,
    BOOLEAN,
    DATE,
    FLOAT,
    FLOAT_DIGITS,
    INTEGER,
    STRING,
    TEMPORAL,
    TIMESTAMP,
    TIMESTAMPTZ,
    ColumnType,
    Value,
)
from quality_pipeline.engines.dialect import DUCKDB, Dialect

_OTHER = "TEXT OF "

_DAY = r"\d{4}-\d\d-\d\d"
_LOCAL = _DAY + r"([T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?)?"
_SPELLINGS = {
    "integer": r"-?(0|[1-9]\d*)",
    # A longer whole number, or one with leading zeros, would not come back from a float.
    "float": r"-?(0|[1-9]\d{0,14}|\d+\.\d+|\d+(\.\d+)?e[+-]?\d+|Infinity)|NaN",
    "boolean": "[01]",
    "date": _DAY,
    "timestamp": _LOCAL,
    "timestamptz": _LOCAL + r"(Z|[+-]\d\d:\d\d)",
    "time": r"\d\d:\d\d:\d\d(\.\d{1,6})?",
    "other": r"(\\x[0-9a-f]{2})*",
}


class SqliteDialect(Dialect):
    """SQLite's types and literals, for the statements that store rows."""

    sqlglot = "sqlite"
    types: ClassVar[dict[str, str]] = DUCKDB.types | {
        "string": "TEXT",
        "null": "TEXT",
        "integer": "INTEGER",
        "float": "REAL",
    }

    def type(self, kind: ColumnType) -> str:
        if kind.kind == "decimal" and kind.precision > FLOAT_DIGITS:
            # The word BLOB stops SQLite from turning a long number's text into a float.
            return f"DECIMAL_BLOB({kind.precision},{kind.scale})"
        return self.name(_OTHER + kind.native) if kind.native and kind != BLOB else super().type(kind)

    def literal(self, value: Value | int | None) -> str:
        if isinstance(value, datetime):
            return self.text((value.astimezone(UTC) if value.tzinfo else value).isoformat(" "))
        if isinstance(value, float):
            return {"nan": "NULL", "inf": "9e999", "-inf": "-9e999"}.get(repr(value), repr(value))
        return super().literal(value)

    def cast(self, value: str, kind: ColumnType) -> str:
        return value


SQLITE = SqliteDialect()


def stored(value: str, kind: ColumnType) -> list[str]:
    """DuckDB expressions, of which the first that is not NULL is what SQLite keeps."""
    text = DUCKDB.cast(value, STRING)
    if kind == FLOAT:  # SQLite would make NaN a NULL
        return [f"CASE WHEN isnan({value}) THEN 'NaN' END", value]
    if kind.kind == "decimal":
        number = DUCKDB.cast(text, FLOAT)
        kept = DUCKDB.try_cast(DUCKDB.cast(number, STRING), kind)
        long = [f"CASE WHEN {kept} IS DISTINCT FROM {value} THEN {text} END"]
        return [*(long if kind.precision > FLOAT_DIGITS else ()), number]
    if kind == TIMESTAMPTZ:
        utc = DUCKDB.cast(f"timezone('UTC', {value})", STRING)
        return [f"CASE WHEN isfinite({value}) THEN {utc} || '+00:00' ELSE {text} END"]
    return [text if kind.kind in (*TEMPORAL, "time", "other", "null") and kind != BLOB else value]


def readings(declared: str) -> list[ColumnType]:
    """What a column that is declared so may hold, likeliest first. The first is certain in the toolkit's tables."""
    name = declared.upper()
    if name.startswith(_OTHER):
        return [ColumnType("other", native=declared[len(_OTHER) :])]
    digits = re.fullmatch(r"(?:DECIMAL|DECIMAL_BLOB|NUMERIC)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", name)
    if digits and int(digits[2] or 0) <= int(digits[1]) and 1 <= int(digits[1]) <= 38:
        return [ColumnType("decimal", int(digits[1]), int(digits[2] or 0)), FLOAT]
    for words, kinds in (
        ("CHAR|CLOB|TEXT|JSON|UUID|STRING", [STRING]),
        ("TIMESTAMPTZ|WITH TIME ZONE", [TIMESTAMPTZ, TIMESTAMP, INTEGER, FLOAT]),
        ("TIMESTAMP|DATETIME", [TIMESTAMP, TIMESTAMPTZ, INTEGER, FLOAT]),
        ("DATE", [DATE, TIMESTAMP, INTEGER, FLOAT]),
        ("BOOL", [BOOLEAN, INTEGER]),
        ("REAL|FLOA|DOUB", [FLOAT]),
        ("BLOB", [BLOB]),
    ):
        if re.search(words, name):
            return kinds
    return [INTEGER, FLOAT]


def fits(text: str, kind: ColumnType) -> str:
    """A DuckDB condition: the value, as it came back, is exactly one of `kind`."""
    spelling = rf"-?\d+(\.\d{{0,{kind.scale}}}0*)?" if kind.kind == "decimal" else _SPELLINGS[kind.kind]
    return f"({DUCKDB.matches(text, spelling)} AND {DUCKDB.try_cast(text, kind)} IS NOT NULL)"

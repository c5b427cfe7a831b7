"""Guarding CSV against formula injection: text that a spreadsheet would run gets a leading apostrophe."""

from __future__ import annotations

import re

from quality_pipeline.contracts.types import STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.names import NameSet

# What a spreadsheet would run as a formula. A signed number is not among it.
_FORMULA = "^[\t\r]|^[\\s\u00a0]*[=+\\-@\uff1d\uff0b\uff0d\uff20]"
_NUMBER = r"[+-]?([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+)?"


def guard_formulas(engine: DuckDB, rows: Relation) -> Relation:
    """The rows with every formula, in a cell or in a column's name, made plain text."""
    outputs: dict[str, tuple[str, ColumnType]] = {}
    for name, kind in rows.columns.items():
        value = f"t.{DUCKDB.name(name)}"
        if kind.kind in ("string", "other"):
            text, kind = DUCKDB.cast(value, STRING), STRING
            risky = f"regexp_matches({text}, {DUCKDB.text(_FORMULA)}) AND NOT {DUCKDB.matches(text, _NUMBER)}"
            value = f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"
        if re.match(_FORMULA, name) and not re.fullmatch(_NUMBER, name):
            while name in NameSet([*rows.columns, *outputs]):
                name = f"'{name}"
        outputs[name] = (value, kind)
    return engine.select(rows.sql, outputs)

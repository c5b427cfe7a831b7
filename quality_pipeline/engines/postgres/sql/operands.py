"""A function's argument in PostgreSQL's SQL, and its casts as DuckDB does them."""

from __future__ import annotations

import re

from quality_pipeline.engines.translation.operands import Operand, Untranslatable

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


def postgres_type(native: str) -> str:
    if native not in _TYPES and not re.fullmatch(r"DECIMAL\(\d+,\d+\)", native):
        raise Untranslatable
    return _TYPES.get(native, native)


def half_away(number: str) -> str:
    """A float rounded as DuckDB's `round` does. PostgreSQL's sends a half to the even side."""
    whole = f"trunc({number})"
    return f"CASE WHEN abs({number} - {whole}) = 0.5 THEN {whole} + sign({number}) ELSE round({number}) END"


class PostgresOperand(Operand):
    spelling = staticmethod(postgres_type)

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

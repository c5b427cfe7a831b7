"""PostgreSQL's names for DuckDB's types, and what makes its casts give DuckDB's results."""

from __future__ import annotations

from quality_pipeline.engines.translation.numbers import float_as_decimal, large_float_as_text
from quality_pipeline.engines.translation.operands import Operand, Untranslatable, is_integer, scale_of

TYPE_NAMES = {
    **dict.fromkeys(("HUGEINT", "UBIGINT"), "NUMERIC(39,0)"),
    **{name: name for name in ("TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL")},
    **{"VARCHAR": "TEXT", "DOUBLE": "DOUBLE PRECISION", "BLOB": "BYTEA"},
}
_SCIENTIFIC = "ltrim(to_char({0}, '9.{nines}EEEE'))"


def before_cast(value: Operand, wanted: str) -> str:
    if value.type == "DOUBLE" and wanted == "VARCHAR":
        return (
            f"CASE WHEN {value} = 'NaN' THEN 'nan' WHEN abs({value}) = 'inf' "
            f"THEN replace(CAST({value} AS TEXT), 'Infinity', 'inf') "
            f"WHEN {value} = 0 THEN CAST({value} AS TEXT) || '.0' {large_float_as_text(value, _SCIENTIFIC)} "
            f"WHEN abs({value}) < 1e16 AND {value} = trunc({value}) THEN CAST({value} AS BIGINT) || '.0' "
            f"WHEN abs({value}) >= 1e15 AND abs({value}) < 1e16 "
            f"THEN CAST(CAST(CAST({value} AS TEXT) AS NUMERIC) AS TEXT) ELSE CAST({value} AS TEXT) END"
        )
    if value.floating and (scale := scale_of(wanted)) is not None:
        return float_as_decimal(value, scale)
    if (wanted == "VARCHAR" and value.type in ("FLOAT", "INTERVAL", "BLOB")) or wanted == "BLOB":
        raise Untranslatable
    if value.type == "VARCHAR" and is_integer(wanted):
        return f"CAST({value} AS NUMERIC)"
    if wanted == "BOOLEAN" and value.type != "VARCHAR":
        return f"({value} <> 0)"
    return f"CAST({value} AS INTEGER)" if value.type == "BOOLEAN" and wanted != "VARCHAR" else value.sql

"""PostgreSQL's names for DuckDB's types, and what makes its casts give DuckDB's results.

It has no TRY_CAST, so for that a value is cast only once it is known to fit.
"""

from __future__ import annotations

from quality_pipeline.engines.translation.numbers import float_as_decimal, large_float_as_text
from quality_pipeline.engines.translation.operands import Operand, Untranslatable, is_integer, scale_of

TYPE_NAMES = {
    **dict.fromkeys(("HUGEINT", "UBIGINT"), "NUMERIC(39,0)"),
    **{name: name for name in ("TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL")},
    **{"VARCHAR": "TEXT", "DOUBLE": "DOUBLE PRECISION", "BLOB": "BYTEA"},
}
_SCIENTIFIC = "ltrim(to_char({0}, '9.{nines}EEEE'))"
_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}
_SPACE = r"[ \t\n\v\f\r]*"
_DIGITS = "[0-9]+(_[0-9]+)*"
_NUMBER = rf"[-+]?({_DIGITS}(\.({_DIGITS})?)?|\.{_DIGITS})"
_TIME = "[ T]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?(Z|[-+][0-9]{2}(:[0-9]{2})?)?)?"
_DATE = f"(?!0000)[0-9]{{4}}(-[0-9]{{1,2}}-|/[0-9]{{1,2}}/)[0-9]{{1,2}}({_TIME})?"
_RARE_DATE = r"-?(infinity|inf|epoch|[0-9]+[-/\\ ][0-9]{1,2}[-/\\ ][0-9]{1,2}([^0-9].*)?)"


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


def try_cast(value: Operand, wanted: str) -> str:
    """Rare spellings that DuckDB may read, such as `0x1F`, go to the plain cast, which fails rather than give NULL."""
    if wanted in (value.type, "VARCHAR") or (wanted == "DOUBLE" and value.type != "VARCHAR"):
        return format(value, wanted)
    if value.whole or scale_of(value.type) is not None:
        return _in_range(value.sql, wanted)
    if value.type != "VARCHAR":
        raise Untranslatable
    if wanted == "BOOLEAN":
        words = f"{value} ~* '^(t|true|y|yes|1|f|false|n|no|0)$'"
        return f"CASE WHEN {words} THEN CAST({value} AS BOOLEAN) END"
    if wanted == "DATE":
        return _date(value)
    digits, scientific = f"replace({value}, '_', '')", f"{_NUMBER}e[-+]?{_DIGITS}"
    if wanted == "DOUBLE":
        plain = f"{_NUMBER}|{scientific}|[-+]?(inf|infinity|nan)"
        return f"CASE WHEN {value} ~* {_whole(value, plain)} THEN CAST({digits} AS DOUBLE PRECISION) END"
    fitted, rare = _in_range(f"CAST({digits} AS NUMERIC)", wanted), f"0x[0-9a-f_]+|0b[01_]+|{scientific}"
    return _by_spelling(value, _NUMBER, fitted, rare, f"CAST({value} AS BIGINT)")


def _by_spelling(text: Operand, plain: str, result: str, rare: str, cast: str) -> str:
    choices = ((plain, result), (rare, cast))
    return f"CASE {' '.join(f'WHEN {text} ~* {_whole(text, pattern)} THEN {sql}' for pattern, sql in choices)} END"


def _whole(text: Operand, pattern: str) -> str:
    return text.quote(f"^{_SPACE}({pattern}){_SPACE}$")


def _in_range(number: str, wanted: str) -> str:
    """An exact number, rounded as the type needs; NULL if it does not fit."""
    if wanted in _BITS:
        limit = 2 ** (_BITS[wanted] - 1)
        return f"CASE WHEN round({number}, 0) BETWEEN {-limit} AND {limit - 1} THEN round({number}, 0) END"
    if (scale := scale_of(wanted)) is None:
        raise Untranslatable
    precision = int(wanted.removeprefix("DECIMAL(").partition(",")[0])
    return f"CASE WHEN abs(round({number}, {scale})) < 1e{precision - scale} THEN {number} END"


def _date(text: Operand) -> str:
    """Year, month and day, perhaps before a time. A day that the month lacks gives NULL."""
    numbers = f"(regexp_match({text}, '([0-9]+).([0-9]+).([0-9]+)'))"
    year, month, day = (f"CAST({numbers}[{place}] AS INTEGER)" for place in (1, 2, 3))
    counted = f"(make_date({year}, {month}, 1) + ({day} - 1))"
    exists = f"CASE WHEN {month} BETWEEN 1 AND 12 THEN extract(day FROM {counted}) = {day} END"
    # PostgreSQL's own cast would read some of the rare spellings as other dates.
    failure = f"CAST('TRY_CAST cannot read ' || {text} AS DATE)"
    return _by_spelling(text, _DATE, f"CASE WHEN {exists} THEN {counted} END", _RARE_DATE, failure)

"""Spark's names for DuckDB's types, and what makes its casts give DuckDB's results."""

from __future__ import annotations

from quality_pipeline.engines.translation.numbers import float_as_decimal, large_float_as_text
from quality_pipeline.engines.translation.operands import Operand, Untranslatable, is_integer, scale_of

TYPE_NAMES = {
    **dict.fromkeys(("UBIGINT", "HUGEINT"), "BIGINT"),  # past 64 bits Spark raises an error, where DuckDB goes on
    **{"VARCHAR": "STRING", "DOUBLE": "DOUBLE", "TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMPTZ": "TIMESTAMP"},
    "INTERVAL": "INTERVAL DAY TO SECOND",
}
LOCAL_TIME = "CAST({} AS TIMESTAMP_NTZ)"


def later_of_two(local: str, instant: str, shown: str = LOCAL_TIME) -> str:
    """The instant that DuckDB means by a local time: the second, if the clocks repeat it, where Spark takes the first.

    `instant` is Spark's reading of `local`, and `shown` a template for an instant's local time.
    """
    candidates = (f"({instant} + INTERVAL {minutes} MINUTES)" for minutes in (60, 30))
    choices = " ".join(f"WHEN {shown.format(later)} = {local} THEN {later}" for later in candidates)
    return f"CASE {choices} ELSE {instant} END"


def before_cast(value: Operand, wanted: str, cast: str = "CAST") -> str:
    """`cast` is the function for any cast on the way."""
    if value.type in (wanted, '"NULL"'):
        return value.sql
    if not all(value.rewriter.is_scalar(kind) and kind != "INTERVAL" for kind in (value.type, wanted)):
        raise Untranslatable
    if wanted == "VARCHAR":
        return _as_text(value)
    if value.type == "VARCHAR":
        return _from_text(value, wanted, cast)
    if (value.type, wanted) == ("TIMESTAMP", "TIMESTAMPTZ"):
        return later_of_two(value.sql, f"CAST({value} AS TIMESTAMP)")
    if value.floating and (scale := scale_of(wanted)) is not None:
        return float_as_decimal(value, scale, cast)
    if wanted == "FLOAT" and value.whole:  # Spark skips this cast if one to DOUBLE follows
        return f"({value} + 0D)"
    if is_integer(wanted) and not value.whole and value.type != "BOOLEAN":  # Spark cuts the fraction off
        return f"rint({value})" if value.floating else f"round({value})"
    return value.sql


def _as_text(value: Operand) -> str:
    if value.type == "FLOAT":
        raise Untranslatable
    if value.type == "TIMESTAMPTZ":
        offset = f"date_format({value}, 'xxx')"
        return f"CAST({value} AS STRING) || {_replaced(offset, (':00$', ''))}"
    if value.type != "DOUBLE":
        return value.sql
    plain = _replaced(f"CAST(CAST({value} AS DECIMAL(38,21)) AS STRING)", (r"(\.\d+?)0+$", "$1"))
    steps = [("inity", ""), (r"(\.0)?e(\d)", "e+$2"), (r"\.0e", "e"), (r"-(\d)$", "-0$1")]
    other = _replaced(f"lower(CAST({value} AS STRING))", *steps)
    large = large_float_as_text(value, "format_string('%.{digits}e', coalesce({0}, 0D))")
    return f"CASE WHEN abs({value}) >= 1e-4D AND abs({value}) < 1e16D THEN {plain} {large} ELSE {other} END"


def _from_text(value: Operand, wanted: str, cast: str) -> str:
    if is_integer(wanted):
        return f"round({cast}({value} AS DECIMAL(38,18)))"
    if wanted in ("DOUBLE", "FLOAT"):  # Java reads 1d and 1f as numbers
        return _replaced(value.sql, (r"(?<=[\d.])[dDfF]", "?"))
    if not wanted.startswith(("DATE", "TIMESTAMP")):
        return value.sql
    # Spark reads 2024, 2024-01 and 12:00 as dates and times.
    text = _replaced(value.sql, (r"^(\s*\d+)/(\d+)/", "$1-$2-"), (r"^(?!\s*\d+-\d+-\d)", "?"))
    if wanted != "TIMESTAMPTZ":
        return text
    instant, has_no_offset = f"{cast}({text} AS TIMESTAMP)", rf"{text} RLIKE r'^\s*\d+-\d+-[\d\s:.T]*$'"
    return f"CASE WHEN {has_no_offset} THEN {later_of_two(LOCAL_TIME.format(instant), instant)} ELSE {instant} END"


def _replaced(value: str, *pairs: tuple[str, str]) -> str:
    for pattern, new in pairs:
        value = f"regexp_replace({value}, r'{pattern}', '{new}')"
    return value

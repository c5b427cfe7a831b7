"""PostgreSQL's own forms of functions of dates and times."""

from __future__ import annotations

import re
from collections.abc import Callable

from quality_pipeline.engines.translation.datetimes import (
    datetime_forms,
    format_pieces,
    unit_of,
    whole_amount,
    zoned_difference,
)
from quality_pipeline.engines.translation.operands import Form, Operand, known

_DIRECTIVES = {
    **{"%Y": "YYYY", "%y": "YY", "%m": "MM", "%d": "DD", "%j": "DDD", "%G": "IYYY", "%V": "IW", "%u": "ID"},
    **{"%H": "HH24", "%I": "HH12", "%M": "MI", "%S": "SS", "%f": "US", "%g": "MS", "%p": "AM"},
    **{"%B": "FMMonth", "%b": "Mon", "%A": "FMDay", "%a": "Dy", "%-d": "FMDD", "%-m": "FMMM", "%-H": "FMHH24"},
    "%%": "%",
}


def _with_time(value: Operand) -> str:
    """A date as a timestamp, where PostgreSQL would make it a timestamptz."""
    return f"{value:TIMESTAMP}" if value.type in ("DATE", "VARCHAR") else value.sql


def _extract(field: str, value: Operand) -> str:
    if (field, value.type) == ("epoch", "INTERVAL"):  # DuckDB adds the days and the rest as floats
        days = f"date_trunc('day', {value})"
        return f"date_part('epoch', {days}) + CAST(extract(epoch FROM {value} - {days}) AS DOUBLE PRECISION)"
    exact = f"extract({field} FROM {_with_time(value)})"
    return exact if field == "epoch" else f"trunc({exact})"


def _truncate(unit: str, value: Operand) -> str:
    return f"date_trunc('{unit}', {_with_time(value)})"


def _at_time_zone(value: Operand, zone: Operand) -> str:
    return f"{_with_time(value)} AT TIME ZONE {zone}"


def _shifted(instant: Operand, operator: str, step: Operand) -> str:
    """A timestamptz and an interval. Where days lead to a time that the clocks repeat, DuckDB keeps the offset."""
    moved = f"({instant} {operator} {step})"
    same_offset = f"((({instant} AT TIME ZONE 'UTC') {operator} {step}) AT TIME ZONE 'UTC')"
    same_time = f"CAST({same_offset} AS TIMESTAMP) = CAST({moved} AS TIMESTAMP)"
    return f"CASE WHEN date_trunc('month', {step}) = '0' AND {same_time} THEN {same_offset} ELSE {moved} END"


def _adding(operator: str) -> Callable[[Operand, Operand], str]:
    def form(left: Operand, right: Operand) -> str:
        if left.type == "INTERVAL" and right.type == "TIMESTAMPTZ":
            left, right = right, left
        if "TIMESTAMPTZ" in (left.type, right.type):
            return _shifted(left, operator, right) if right.type == "INTERVAL" else zoned_difference(left, right)
        days = "DATE" in (left.type, right.type)
        return f" {operator} ".join(f"{side:INTEGER}" if days and side.whole else side.sql for side in (left, right))

    return form


def _interval(amount: Operand, unit: Operand | None = None) -> str:
    if not unit:
        return f"CAST({amount} AS INTERVAL)"
    one = "3 month" if unit_of(unit) == "quarter" else f"1 {unit_of(unit)}"
    return f"{whole_amount(amount)} * INTERVAL '{one}'"


def _strftime(value: Operand, spelling: Operand) -> str:
    pieces = (
        known(piece, _DIRECTIVES) if piece.startswith("%") else '"' + re.sub(r'(["\\])', r"\\\1", piece) + '"'
        for piece in format_pieces(spelling)
    )
    template = value.quote('""'.join(pieces))
    return f"to_char({_with_time(value)}, {template})"


DATETIMES: dict[str, Form] = datetime_forms(_extract, _truncate, _at_time_zone) | {
    **dict.fromkeys(("add", "dateadd"), _adding("+")),
    "sub": _adding("-"),
    "epoch_us": lambda value: f"extract(epoch FROM {_with_time(value)}) * 1000000",
    "interval": _interval,
    "todays": "{0} * INTERVAL '1 day'",
    "timetostr": _strftime,
    "lastday": "date_trunc('month', {0:TIMESTAMP}) + INTERVAL '1 month - 1 day'",
    "unixtotime": "to_timestamp({0:DOUBLE})",
}

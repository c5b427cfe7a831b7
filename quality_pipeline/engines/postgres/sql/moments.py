"""Functions of dates and times, by sqlglot's name for each."""

from __future__ import annotations

import re
from collections.abc import Callable

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.translation.forms import MONTHS, PARTS, SECONDS, known, unit_of
from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable

_DIRECTIVES = {
    **{"%Y": "YYYY", "%y": "YY", "%m": "MM", "%d": "DD", "%j": "DDD", "%G": "IYYY", "%V": "IW", "%u": "ID"},
    **{"%H": "HH24", "%I": "HH12", "%M": "MI", "%S": "SS", "%f": "US", "%g": "MS", "%p": "AM"},
    **{"%B": "FMMonth", "%b": "Mon", "%A": "FMDay", "%a": "Dy", "%-d": "FMDD", "%-m": "FMMM", "%-H": "FMHH24"},
    "%%": "%",
}


def _timed(moment: Operand) -> str:
    """PostgreSQL would make a date a timestamptz."""
    return f"{moment:TIMESTAMP}" if moment.type in ("DATE", "VARCHAR") else moment.sql


def _part(part: str) -> Callable[[Operand], str]:
    def form(moment: Operand) -> str:
        value = f"extract({part} FROM {_timed(moment)})"
        return value if part == "epoch" else f"trunc({value})"

    return form


def _difference(end: Operand, start: Operand, unit: Operand) -> str:
    """The boundaries crossed; whole weeks."""
    name, zoned = unit_of(unit), "TIMESTAMPTZ" in (end.type, start.type)
    if name not in SECONDS | MONTHS or (zoned and name == "week"):
        raise Untranslatable

    def count(moment: Operand) -> str:
        local = f"{moment:TIMESTAMP}"
        if name in MONTHS:
            return f"floor((extract(year FROM {local}) * 12 + extract(month FROM {local}) - 1) / {MONTHS[name]})"
        if zoned and name != "day":
            return f"extract(epoch FROM date_trunc('{name}', {moment:TIMESTAMPTZ})) / {SECONDS[name]}"
        return f"floor(extract(epoch FROM {local}) / {SECONDS['day' if name == 'week' else name]})"

    return f"trunc(({count(end)} - {count(start)}) / {7 if name == 'week' else 1})"


def _interval(amount: Operand, unit: Operand | None = None) -> str:
    if not unit:
        return f"CAST({amount} AS INTERVAL)"
    one = "3 month" if unit_of(unit) == "quarter" else f"1 {unit_of(unit)}"
    if not (re.fullmatch(r"-?\d+", amount.constant) if amount.node.is_string else amount.whole):
        raise Untranslatable
    return f"{amount:BIGINT} * INTERVAL '{one}'"


def _strftime(moment: Operand, spelling: Operand) -> str:
    pieces = (
        known(piece, _DIRECTIVES) if piece.startswith("%") else '"' + re.sub(r'(["\\])', r"\\\1", piece) + '"'
        for piece in re.findall(r"%-?.?|[^%]+", spelling.constant)
    )
    template = DUCKDB.text('""'.join(pieces))
    return f"to_char({_timed(moment)}, {template})"


def _in_zone(moment: Operand, zone: Operand) -> str:
    if not re.fullmatch(r"UTC|[A-Za-z]+/[\w/+-]+", zone.constant):  # PostgreSQL reads CET and +02 otherwise
        raise Untranslatable
    return f"{_timed(moment)} AT TIME ZONE {zone}"


MOMENTS: dict[str, Form] = {
    **{name: _part(part) for name, part in PARTS.items()},
    **dict.fromkeys(("extract", "date_part", "datepart"), lambda part, moment: _part(unit_of(part, PARTS))(moment)),
    "timetounix": _part("epoch"),
    "timestamptrunc": lambda moment, unit: f"date_trunc('{unit_of(unit)}', {_timed(moment)})",
    "datetrunc": lambda unit, moment: f"date_trunc('{unit_of(unit)}', {_timed(moment)})",
    "datediff": _difference,
    "dateadd": lambda moment, step: f"{moment} + {step:INTEGER}" if step.whole else f"{moment} + {step}",
    "interval": _interval,
    "todays": "{0} * INTERVAL '1 day'",
    "timetostr": _strftime,
    "dayname": "to_char({0:TIMESTAMP}, 'FMDay')",
    "monthname": "to_char({0:TIMESTAMP}, 'FMMonth')",
    "lastday": "date_trunc('month', {0:TIMESTAMP}) + INTERVAL '1 month - 1 day'",
    "date": "{0:DATE}",
    "datefromparts": "make_date({0:INTEGER}, {1:INTEGER}, {2:INTEGER})",
    "unixtotime": "to_timestamp({0:DOUBLE})",
    "attimezone": _in_zone,
    "timezone": lambda zone, moment: _in_zone(moment, zone),
    **dict.fromkeys(("currentdate", "currenttimestamp", "localtimestamp", "now"), "now()"),
}

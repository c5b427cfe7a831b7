"""Functions of dates and times, by sqlglot's name for each."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from quality_pipeline.stores.dialect import DUCKDB
from quality_pipeline.stores.postgres_sql.operands import Form, Operand, Untranslatable

_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_UNITS = {unit: unit for unit in (*_MONTHS, *_SECONDS, "millisecond", "microsecond")}
_PARTS = {
    **_UNITS,
    **{part: part for part in ("dow", "isodow", "doy", "isoyear", "epoch")},
    **{"dayofweek": "dow", "dayofweekiso": "isodow", "dayofyear": "doy", "dayofmonth": "day", "weekofyear": "week"},
}
_DIRECTIVES = {
    **{"%Y": "YYYY", "%y": "YY", "%m": "MM", "%d": "DD", "%j": "DDD", "%G": "IYYY", "%V": "IW", "%u": "ID"},
    **{"%H": "HH24", "%I": "HH12", "%M": "MI", "%S": "SS", "%f": "US", "%g": "MS", "%p": "AM"},
    **{"%B": "FMMonth", "%b": "Mon", "%A": "FMDay", "%a": "Dy", "%-d": "FMDD", "%-m": "FMMM", "%-H": "FMHH24"},
    "%%": "%",
}


def _known(word: str, words: Mapping[str, str]) -> str:
    if word not in words:
        raise Untranslatable
    return words[word]


def _unit(unit: Operand, units: Mapping[str, str] = _UNITS) -> str:
    return _known(unit.constant.lower().removesuffix("s"), units)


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
    name, zoned = _unit(unit), "TIMESTAMPTZ" in (end.type, start.type)
    if name not in _SECONDS | _MONTHS or (zoned and name == "week"):
        raise Untranslatable

    def count(moment: Operand) -> str:
        local = f"{moment:TIMESTAMP}"
        if name in _MONTHS:
            return f"floor((extract(year FROM {local}) * 12 + extract(month FROM {local}) - 1) / {_MONTHS[name]})"
        if zoned and name != "day":
            return f"extract(epoch FROM date_trunc('{name}', {moment:TIMESTAMPTZ})) / {_SECONDS[name]}"
        return f"floor(extract(epoch FROM {local}) / {_SECONDS['day' if name == 'week' else name]})"

    return f"trunc(({count(end)} - {count(start)}) / {7 if name == 'week' else 1})"


def _interval(amount: Operand, unit: Operand | None = None) -> str:
    if not unit:
        return f"CAST({amount} AS INTERVAL)"
    one = "3 month" if _unit(unit) == "quarter" else f"1 {_unit(unit)}"
    if not (re.fullmatch(r"-?\d+", amount.constant) if amount.node.is_string else amount.whole):
        raise Untranslatable
    return f"{amount:BIGINT} * INTERVAL '{one}'"


def _strftime(moment: Operand, spelling: Operand) -> str:
    pieces = (
        _known(piece, _DIRECTIVES) if piece.startswith("%") else '"' + re.sub(r'(["\\])', r"\\\1", piece) + '"'
        for piece in re.findall(r"%-?.?|[^%]+", spelling.constant)
    )
    template = DUCKDB.text('""'.join(pieces))
    return f"to_char({_timed(moment)}, {template})"


def _in_zone(moment: Operand, zone: Operand) -> str:
    if not re.fullmatch(r"UTC|[A-Za-z]+/[\w/+-]+", zone.constant):  # PostgreSQL reads CET and +02 otherwise
        raise Untranslatable
    return f"{_timed(moment)} AT TIME ZONE {zone}"


MOMENTS: dict[str, Form] = {
    **{name: _part(part) for name, part in _PARTS.items()},
    **dict.fromkeys(("extract", "date_part", "datepart"), lambda part, moment: _part(_unit(part, _PARTS))(moment)),
    "timetounix": _part("epoch"),
    "timestamptrunc": lambda moment, unit: f"date_trunc('{_unit(unit)}', {_timed(moment)})",
    "datetrunc": lambda unit, moment: f"date_trunc('{_unit(unit)}', {_timed(moment)})",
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

"""Functions of dates and times, by sqlglot's name for each.

Most of Spark's own first place a time in the session's zone, which moves one that the clocks skip.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from sqlglot import exp

from quality_pipeline.engines.spark.dialect import EPOCH, SPARK
from quality_pipeline.engines.spark.sql.operands import later_of_two, seconds
from quality_pipeline.engines.translation.forms import MONTHS, PARTS, SECONDS, known, unit_of
from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable

_LENGTHS = {**SECONDS, "millisecond": 0.001, "microsecond": 0.000001}
_MOMENTS = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")
# {day} is the date and {time} the local time.
_PARTS = {
    **{part: f"{part}({{day}})" for part in ("year", "quarter", "month", "day")},
    **{part: f"{part}({{time}})" for part in ("hour", "minute", "second")},
    **{"week": "weekofyear({day})", "doy": "dayofyear({day})", "isoyear": "extract(YEAROFWEEK FROM {day})"},
    **{"dow": "dayofweek({day}) - 1", "isodow": "weekday({day}) + 1"},
    "millisecond": "floor(extract(SECOND FROM {time}) * 1000)",
    "microsecond": "extract(SECOND FROM {time}) * 1000000",
}
_DAY_PATTERNS = {"%Y": "yyyy", "%y": "yy", "%m": "MM", "%d": "dd", "%j": "DDD", "%-d": "d", "%-m": "M"}
_DAY_PATTERNS |= {"%B": "MMMM", "%b": "MMM", "%A": "EEEE", "%a": "EEE"}
_DIRECTIVES = {
    **{directive: f"date_format({{day}}, '{pattern}')" for directive, pattern in _DAY_PATTERNS.items()},
    **{
        f"%{letter}": f"lpad({_PARTS[part]}, 2, '0')"
        for letter, part in zip("HMSV", ("hour", "minute", "second", "week"), strict=True)
    },
    **{"%-H": _PARTS["hour"], "%G": _PARTS["isoyear"], "%u": _PARTS["isodow"], "%%": "'%'"},
    "%I": "lpad(pmod(hour({time}) - 1, 12) + 1, 2, '0')",
    "%p": "if(hour({time}) < 12, 'AM', 'PM')",
    "%f": "lpad(CAST(extract(SECOND FROM {time}) % 1 * 1000000 AS INT), 6, '0')",
}
_READ = {"%Y": "yyyy", "%m": "M", "%d": "d", "%H": "H", "%M": "m", "%S": "s", "%b": "MMM", "%B": "MMMM"}


def _of(template: str, moment: Operand) -> str:
    return template.format(day=f"{moment:DATE}", time=f"{moment:TIMESTAMP}")


def _epoch(moment: Operand) -> str:
    if moment.type == "INTERVAL":
        return f"CAST({moment} AS DECIMAL(26,6))"
    return f"unix_micros({moment}) * 1e-6BD" if moment.type == "TIMESTAMPTZ" else seconds(f"{moment:TIMESTAMP}")


def _part(part: str) -> Callable[[Operand], str]:
    return _epoch if part == "epoch" else lambda moment: _of(_PARTS[part], moment)


def _truncated(moment: Operand, unit: Operand) -> str:
    name = unit_of(unit)
    if moment.type == "TIMESTAMPTZ":
        return f"date_trunc('{name}', {moment})"
    if name in (*MONTHS, "week", "day"):
        return f"{moment:DATE}" if name == "day" else f"trunc({moment:DATE}, '{name}')"
    return f"{moment:TIMESTAMP} - make_dt_interval(0, 0, 0, pmod({_epoch(moment)}, {_LENGTHS[name]}BD))"


def _difference(end: Operand, start: Operand, unit: Operand) -> str:
    """The boundaries crossed; whole weeks."""
    name, zoned = unit_of(unit), "TIMESTAMPTZ" in (end.type, start.type)
    if zoned and name == "week":
        raise Untranslatable

    def count(moment: Operand) -> str:
        if name in MONTHS:
            return _of(f"(year({{day}}) * 12 + month({{day}}) - 1) DIV {MONTHS[name]}", moment)
        if name in ("day", "week"):
            return f"unix_date({moment:DATE})"
        if zoned:
            return f"unix_micros(date_trunc('{name}', {moment:TIMESTAMPTZ})) * 1e-6BD / {_LENGTHS[name]}BD"
        return f"floor({_epoch(moment)} / {_LENGTHS[name]}BD)"

    return f"({count(end)} - {count(start)}) DIV {7 if name == 'week' else 1}"


def _steps(amount: Operand, unit: Operand) -> tuple[str, str, str]:
    """An interval's months, days and seconds."""
    if not (re.fullmatch(r"-?\d+", amount.constant) if amount.node.is_string else amount.whole):
        raise Untranslatable
    name, count = unit_of(unit), amount.constant if amount.node.is_string else f"{amount:INTEGER}"
    if name in MONTHS:
        return f"{count} * {MONTHS[name]}", "0", "0"
    if name in ("day", "week"):
        return "0", f"{count} * {7 if name == 'week' else 1}", "0"
    return "0", "0", f"{count} * {_LENGTHS[name]}BD"


def _interval(amount: Operand, unit: Operand) -> str:
    """One that is added to a moment keeps months, days and hours apart. Any other is a length of time."""
    interval = amount.node.parent
    assert interval
    months, days, rest = _steps(amount, unit)
    if is_step(interval, amount.find_type):
        return f"make_interval(0, {months}, 0, {days}, 0, 0, {rest})"
    if months != "0":
        raise Untranslatable
    return f"make_dt_interval({days}, 0, 0, {rest})"


def is_step(node: exp.Expr, find_type: Callable[[exp.Expr], str]) -> bool:
    """Whether the node is an interval that is written out, and added to a moment or taken from one."""
    adding = isinstance(node.parent, exp.Add | exp.Sub | exp.DateAdd)
    return isinstance(node, exp.Interval) and adding and node.parent is not None and find_type(node.parent) in _MOMENTS


def _adding(operator: str) -> Callable[[Operand, Operand], str]:
    def form(left: Operand, right: Operand) -> str:
        kinds = {left.type, right.type}
        if not kinds.intersection(_MOMENTS):
            return f"{left} {operator} {right}"
        if left.type not in _MOMENTS and operator == "+":
            left, right = right, left
        if right.whole:
            return f"{left} {operator} {right:INTEGER}"
        if right.type == "INTERVAL":
            if left.type == "TIMESTAMPTZ" and not is_step(right.node, right.find_type):
                raise Untranslatable  # Spark cannot tell a day from 24 hours in it
            return f"{left if left.type == 'TIMESTAMPTZ' else format(left, 'TIMESTAMP')} {operator} {right}"
        if kinds <= {"DATE", "VARCHAR"}:
            return f"datediff({left:DATE}, {right:DATE})"
        local = f"({left:TIMESTAMP} - {right:TIMESTAMP})"
        if "TIMESTAMPTZ" not in kinds:
            return local
        # Whole days by the calendar, and the rest as it passed.
        days = f"extract(DAY FROM {local})"
        rest = f"unix_micros({left:TIMESTAMPTZ}) - unix_micros({right:TIMESTAMPTZ} + make_interval(0, 0, 0, {days}))"
        return f"make_dt_interval({days}, 0, 0, ({rest}) * 1e-6BD)"

    return form


def _pieces(spelling: Operand) -> list[str]:
    return re.findall(r"%-?.?|[^%]+", spelling.constant)


def _strftime(moment: Operand, spelling: Operand) -> str:
    parts = (_of(known(p, _DIRECTIVES), moment) if p.startswith("%") else SPARK.text(p) for p in _pieces(spelling))
    return f"concat({', '.join(f'CAST({part} AS STRING)' for part in parts)})"


def _strptime(text: Operand, spelling: Operand) -> str:
    packed = re.search("%.%", spelling.constant)  # then numbers have all their digits
    parts = (known(p, _READ) if p.startswith("%") else "'" + p.replace("'", "''") + "'" for p in _pieces(spelling))
    return f"to_timestamp_ntz({text}, {SPARK.text(''.join(p * 2 if packed and len(p) == 1 else p for p in parts))})"


def _in_zone(moment: Operand, zone: Operand) -> str:
    if not re.fullmatch(r"UTC|[A-Za-z]+/[\w/+-]+", zone.constant):
        raise Untranslatable
    shown = f"convert_timezone('UTC', {zone}, timestampadd(MICROSECOND, unix_micros({{}}), {EPOCH}))"
    if moment.type == "TIMESTAMPTZ":
        return shown.format(moment)
    in_utc = f"convert_timezone({zone}, 'UTC', {moment:TIMESTAMP})"
    return later_of_two(f"{moment:TIMESTAMP}", f"timestamp_seconds({seconds(in_utc)})", shown)


MOMENTS: dict[str, Form] = {
    **{name: _part(part) for name, part in PARTS.items()},
    **dict.fromkeys(("extract", "date_part", "datepart"), lambda part, moment: _part(unit_of(part, PARTS))(moment)),
    **dict.fromkeys(("add", "dateadd"), _adding("+")),
    "sub": _adding("-"),
    "timetounix": _epoch,
    "timestamptrunc": _truncated,
    "datetrunc": lambda unit, moment: _truncated(moment, unit),
    "datediff": _difference,
    "interval": _interval,
    "timetostr": _strftime,
    "strtotime": _strptime,
    "dayname": "date_format({0:DATE}, 'EEEE')",
    "monthname": "date_format({0:DATE}, 'MMMM')",
    "lastday": "last_day({0:DATE})",
    "date": "{0:DATE}",
    "datefromparts": "make_date({0:INTEGER}, {1:INTEGER}, {2:INTEGER})",
    "unixtotime": "timestamp_micros(CAST(round({0:DOUBLE} * 1e6D) AS BIGINT))",
    "attimezone": _in_zone,
    "timezone": lambda zone, moment: _in_zone(moment, zone),
    **dict.fromkeys(("currentdate", "currenttimestamp", "localtimestamp", "now"), "now()"),
}

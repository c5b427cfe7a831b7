"""Spark's own forms of functions of dates and times.

Most of its functions first place a time in the session's zone, which moves one that the clocks skip.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from sqlglot import exp

from quality_pipeline.engines.spark.sql.casts import LOCAL_TIME, later_of_two
from quality_pipeline.engines.translation.datetimes import (
    DAYS,
    MICROSECONDS,
    MONTHS,
    datetime_forms,
    format_pieces,
    unit_of,
    whole_amount,
    zoned_difference,
)
from quality_pipeline.engines.translation.inference import Types
from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable, known

_EPOCH = "TIMESTAMP_NTZ '1970-01-01'"
_DATETIME_TYPES = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")
# {day} is the date and {time} the local time.
_FIELDS = {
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
        f"%{letter}": f"lpad({_FIELDS[part]}, 2, '0')"
        for letter, part in zip("HMSV", ("hour", "minute", "second", "week"), strict=True)
    },
    **{"%-H": _FIELDS["hour"], "%G": _FIELDS["isoyear"], "%u": _FIELDS["isodow"], "%%": "'%'"},
    "%I": "lpad(pmod(hour({time}) - 1, 12) + 1, 2, '0')",
    "%p": "if(hour({time}) < 12, 'AM', 'PM')",
    "%f": "lpad(CAST(extract(SECOND FROM {time}) % 1 * 1000000 AS INT), 6, '0')",
}
_READ = {"%Y": "yyyy", "%m": "M", "%d": "d", "%H": "H", "%M": "m", "%S": "s", "%b": "MMM", "%B": "MMMM"}


def _of(template: str, value: Operand) -> str:
    return template.format(day=f"{value:DATE}", time=f"{value:TIMESTAMP}")


def _seconds(local: str) -> str:
    """The exact seconds from 1970 to a local time."""
    return f"CAST({local} - {_EPOCH} AS DECIMAL(26,6))"


def _epoch(value: Operand) -> str:
    if value.type == "INTERVAL":
        return f"CAST({value} AS DECIMAL(26,6))"
    return f"unix_micros({value}) * 1e-6BD" if value.type == "TIMESTAMPTZ" else _seconds(f"{value:TIMESTAMP}")


def _extract(field: str, value: Operand) -> str:
    if (field, value.type) == ("epoch", "INTERVAL"):  # DuckDB adds the days and the rest as floats
        return f"extract(DAY FROM {value}) * 86400D + CAST({_epoch(value)} % 86400 AS DOUBLE)"
    return _epoch(value) if field == "epoch" else _of(_FIELDS[field], value)


def _truncate(unit: str, value: Operand) -> str:
    if value.type == "TIMESTAMPTZ":
        return f"date_trunc('{unit}', {value})"
    if unit in MICROSECONDS:
        return f"{value:TIMESTAMP} - make_dt_interval(0, 0, 0, pmod({_epoch(value)}, {MICROSECONDS[unit]}e-6BD))"
    return f"{value:DATE}" if unit == "day" else f"trunc({value:DATE}, '{unit}')"


def _interval(amount: Operand, unit: Operand) -> str:
    """One that is added to a date or time keeps months, days and hours apart. Any other is a length of time."""
    name, count = unit_of(unit), whole_amount(amount)
    months, days, microseconds = (f"{count} * {sizes.get(name, 0)}L" for sizes in (MONTHS, DAYS, MICROSECONDS))
    if amount.node.parent and is_step(amount.node.parent, amount.rewriter.types):
        return f"make_interval(0, {months}, 0, {days}, 0, 0, {microseconds} * 1e-6BD)"
    if name in MONTHS:
        raise Untranslatable
    return f"make_dt_interval({days}, 0, 0, {microseconds} * 1e-6BD)"


def is_step(node: exp.Expr, types: Types) -> bool:
    """Whether the node is an interval that is written out, and added to a date or time or taken from one."""
    adding = isinstance(node.parent, exp.Add | exp.Sub | exp.DateAdd | exp.DateBin)
    return isinstance(node, exp.Interval) and adding and types.of(node.parent or node) in _DATETIME_TYPES


def _adding(operator: str) -> Callable[[Operand, Operand], str]:
    def form(left: Operand, right: Operand) -> str:
        kinds = {left.type, right.type}
        if not kinds.intersection(_DATETIME_TYPES):
            return f"{left} {operator} {right}"
        if left.type not in _DATETIME_TYPES and operator == "+":
            left, right = right, left
        if right.whole:
            return f"{left} {operator} {right:INTEGER}"
        if right.type == "INTERVAL":
            if left.type == "TIMESTAMPTZ" and not is_step(right.node, right.rewriter.types):
                raise Untranslatable  # Spark cannot tell a day from 24 hours in it
            moved = f"({left if left.type == 'TIMESTAMPTZ' else format(left, 'TIMESTAMP')} {operator} {right})"
            if left.type == "TIMESTAMPTZ" and unit_of(right.rewriter.operand(right.node.args["unit"])) in MONTHS:
                return later_of_two(LOCAL_TIME.format(moved), moved)
            return moved
        if kinds <= {"DATE", "VARCHAR"}:
            return f"datediff({left:DATE}, {right:DATE})"
        return zoned_difference(left, right) if "TIMESTAMPTZ" in kinds else f"{left:TIMESTAMP} - {right:TIMESTAMP}"

    return form


def _strftime(value: Operand, spelling: Operand) -> str:
    parts = (
        _of(known(p, _DIRECTIVES), value) if p.startswith("%") else spelling.quote(p) for p in format_pieces(spelling)
    )
    return f"concat({', '.join(f'CAST({part} AS STRING)' for part in parts)})"


def _strptime(text: Operand, spelling: Operand) -> str:
    packed = re.search("%.%", spelling.constant)  # then numbers have all their digits
    parts = (
        known(p, _READ) if p.startswith("%") else "'" + p.replace("'", "''") + "'" for p in format_pieces(spelling)
    )
    return f"to_timestamp_ntz({text}, {text.quote(''.join(p * 2 if packed and len(p) == 1 else p for p in parts))})"


def _at_time_zone(value: Operand, zone: Operand) -> str:
    shown = f"convert_timezone('UTC', {zone}, timestampadd(MICROSECOND, unix_micros({{}}), {_EPOCH}))"
    if value.type == "TIMESTAMPTZ":
        return shown.format(value)
    in_utc = f"convert_timezone({zone}, 'UTC', {value:TIMESTAMP})"
    return later_of_two(f"{value:TIMESTAMP}", f"timestamp_seconds({_seconds(in_utc)})", shown)


DATETIMES: dict[str, Form] = datetime_forms(_extract, _truncate, _at_time_zone) | {
    **dict.fromkeys(("add", "dateadd"), _adding("+")),
    "sub": _adding("-"),
    "epoch_us": lambda value: f"{_epoch(value)} * 1000000",
    "interval": _interval,
    "timetostr": _strftime,
    "strtotime": _strptime,
    "lastday": "last_day({0:DATE})",
    "unixtotime": "timestamp_micros(CAST(round({0:DOUBLE} * 1e6D) AS BIGINT))",
}

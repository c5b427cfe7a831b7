"""The forms of functions of dates and times that all engines share, and the units that their own forms read."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial

from sqlglot import exp

from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable, expand, known

MONTHS = {"year": 12, "quarter": 3, "month": 1}
DAYS = {"week": 7, "day": 1}
MICROSECONDS = {"hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000, "millisecond": 1000, "microsecond": 1}
_UNITS = {unit: unit for unit in (*MONTHS, *DAYS, *MICROSECONDS)}
# sqlglot's name for each function that gives a field of a date or time, and the field's usual name.
_FIELD_FUNCTIONS = {
    **_UNITS,
    **{"dayofweek": "dow", "dayofweekiso": "isodow", "dayofyear": "doy", "dayofmonth": "day", "weekofyear": "week"},
    **{"isoyear": "isoyear", "timetounix": "epoch"},
}
_FIELDS = _FIELD_FUNCTIONS | {field: field for field in _FIELD_FUNCTIONS.values()}


def unit_of(unit: Operand, units: Mapping[str, str] = _UNITS) -> str:
    return known(unit.constant.lower().removesuffix("s"), units)


def whole_amount(amount: Operand) -> str:
    """How many units an interval has. sqlglot holds a written number as text."""
    if not (re.fullmatch(r"-?\d+", amount.constant) if amount.node.is_string else amount.whole):
        raise Untranslatable
    return amount.constant if amount.node.is_string else amount.sql


def format_pieces(spelling: Operand) -> list[str]:
    """The directives of a `strftime` format, such as `%-d`, and the plain texts between them."""
    return re.findall(r"%-?.?|[^%]+", spelling.constant)


def _difference(end: Operand, start: Operand, unit: Operand) -> str:
    """`date_diff` counts the boundaries crossed, except that it counts whole weeks."""
    name, zoned = unit_of(unit), "TIMESTAMPTZ" in (end.type, start.type)
    if zoned and name == "week":
        raise Untranslatable
    if name in DAYS:
        count = "({0}::DATE - DATE '1970-01-01')"
    elif name in MONTHS:
        count = f"(year({{0}}::DATE) * 12 + month({{0}}::DATE) - 1) // {MONTHS[name]}"
    else:
        count = f"epoch_us(date_trunc('{name}', {{0}}::{'TIMESTAMPTZ' if zoned else 'TIMESTAMP'}))"
    crossed = f"({count.format('a')} - {count.format('b')}) // {(DAYS | MICROSECONDS).get(name, 1)}"
    if zoned and name not in MICROSECONDS:
        # Where the clocks skip midnight a day starts at 01:00, and DuckDB counts only the whole units from then.
        late_end, late_start = (f"hour(date_trunc('{name}', {side}::TIMESTAMPTZ))" for side in "ab")
        crossed += f" - (a::DATE > b::DATE AND {late_start} > {late_end})::INTEGER"
    return expand(crossed, end, start)


def zoned_difference(end: Operand, start: Operand) -> str:
    """`end - start` for times with a zone: whole days by the calendar, then the rest as it passed."""
    first, last = (f"{function}(a::TIMESTAMPTZ, b::TIMESTAMPTZ)" for function in ("least", "greatest"))
    dates = f"({last}::DATE - {first}::DATE)"
    days = f"({dates} - ({first} + INTERVAL ({dates}) DAY > {last})::INTEGER)"
    rest = f"(epoch_us({last}) - epoch_us({first} + INTERVAL ({days}) DAY))"
    sign = "sign(epoch_us(a::TIMESTAMPTZ) - epoch_us(b::TIMESTAMPTZ))"
    return expand(f"INTERVAL ({sign} * {days}) DAY + INTERVAL ({sign} * {rest}) MICROSECOND", end, start)


def _time_bucket(width: Operand, value: Operand) -> str:
    """Buckets of months start from January 2000, and others from Monday 2000-01-03, in UTC for a timestamptz."""
    if not isinstance(width.node, exp.Interval) or not width.node.unit:
        raise Untranslatable
    amount, unit = (width.rewriter.operand(part) for part in (width.node.this, width.node.unit))
    name, count = unit_of(unit), int(amount.constant) if amount.constant.isdecimal() else 0
    if count < 1 or (name in MONTHS and value.type == "TIMESTAMPTZ"):
        raise Untranslatable
    if name in MONTHS:
        size, start, step = count * MONTHS[name], "date_trunc('month', a::TIMESTAMP)", "MONTH"
        passed = "(year(a) - 2000) * 12 + month(a) - 1"
    else:
        size = count * (MICROSECONDS.get(name) or DAYS[name] * 24 * MICROSECONDS["hour"])
        start, step = "a", "MICROSECOND"
        passed = "epoch_us(a) - epoch_us(DATE '2000-01-03')"
    return expand(f"{start} - INTERVAL ((({passed}) % {size} + {size}) % {size}) {step}", value)


def datetime_forms(
    extract: Callable[[str, Operand], str],
    truncate: Callable[[str, Operand], str],
    at_time_zone: Callable[[Operand, Operand], str],
) -> dict[str, Form]:
    """The shared forms, given how an engine extracts a field, truncates to a unit and converts between time zones."""

    def field(name: str, value: Operand) -> str:
        if (name, value.type) == ("epoch", "TIMESTAMPTZ"):  # DuckDB adds two floats, which shows in the last digit
            return expand("(epoch_us(a) - microsecond(a) % 1000) // 1000 / 1000 + microsecond(a) % 1000 / 1e6", value)
        return extract(name, value)

    def truncated(unit: Operand, value: Operand) -> str:
        if (unit_of(unit), value.type) == ("hour", "TIMESTAMPTZ"):  # of an hour that repeats, DuckDB takes the second
            return expand("date_trunc('hour', a::TIMESTAMP)::TIMESTAMPTZ", value)
        return truncate(unit_of(unit), value)

    def in_zone(value: Operand, zone: Operand) -> str:
        if not re.fullmatch(r"UTC|[A-Za-z]+/[\w/+-]+", zone.constant):  # engines read CET and +02 differently
            raise Untranslatable
        return at_time_zone(value, zone)

    return {
        **{name: partial(field, usual) for name, usual in _FIELD_FUNCTIONS.items()},
        **dict.fromkeys(("extract", "date_part", "datepart"), lambda name, of: field(unit_of(name, _FIELDS), of)),
        "timestamptrunc": lambda value, unit: truncated(unit, value),
        "datetrunc": truncated,
        "datebin": _time_bucket,
        "datediff": _difference,
        "dayname": lambda value: expand("strftime(a::DATE, '%A')", value),
        "monthname": lambda value: expand("strftime(a::DATE, '%B')", value),
        "date": "{0:DATE}",
        "datefromparts": "make_date({0:INTEGER}, {1:INTEGER}, {2:INTEGER})",
        "attimezone": in_zone,
        "timezone": lambda zone, value: in_zone(value, zone),
        **dict.fromkeys(("currentdate", "currenttimestamp", "localtimestamp", "now"), "now()"),
    }

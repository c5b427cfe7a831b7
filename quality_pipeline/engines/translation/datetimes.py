"""The forms of functions of dates and times that all engines share, and the units that their own forms read."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable, expand, known

MONTHS = {"year": 12, "quarter": 3, "month": 1}
DAYS = {"week": 7, "day": 1}
MICROSECONDS = {"hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000, "millisecond": 1000, "microsecond": 1}
_UNITS = {unit: unit for unit in (*MONTHS, *DAYS, *MICROSECONDS)}
# Each name of a field that can be extracted, and its usual name.
_FIELDS = {
    **_UNITS,
    **{field: field for field in ("dow", "isodow", "doy", "isoyear", "epoch")},
    **{"dayofweek": "dow", "dayofweekiso": "isodow", "dayofyear": "doy", "dayofmonth": "day", "weekofyear": "week"},
}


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
        return expand(f"(a::DATE - b::DATE) // {DAYS[name]}", end, start)
    if name in MONTHS:
        count = f"(year({{0}}::DATE) * 12 + month({{0}}::DATE) - 1) // {MONTHS[name]}"
    else:
        count = f"epoch_us(date_trunc('{name}', {{0}}::{'TIMESTAMPTZ' if zoned else 'TIMESTAMP'}))"
    return expand(f"({count.format('a')} - {count.format('b')}) // {MICROSECONDS.get(name, 1)}", end, start)


def datetime_forms(
    extract: Callable[[str, Operand], str],
    truncate: Callable[[str, Operand], str],
    at_time_zone: Callable[[Operand, Operand], str],
) -> dict[str, Form]:
    """The shared forms, given how an engine extracts a field, truncates to a unit and converts between time zones."""

    def field(name: str) -> Form:
        return lambda value: extract(name, value)

    def in_zone(value: Operand, zone: Operand) -> str:
        if not re.fullmatch(r"UTC|[A-Za-z]+/[\w/+-]+", zone.constant):  # engines read CET and +02 differently
            raise Untranslatable
        return at_time_zone(value, zone)

    return {
        **{name: field(usual) for name, usual in _FIELDS.items()},
        **dict.fromkeys(("extract", "date_part", "datepart"), lambda name, of: extract(unit_of(name, _FIELDS), of)),
        "timetounix": field("epoch"),
        "timestamptrunc": lambda value, unit: truncate(unit_of(unit), value),
        "datetrunc": lambda unit, value: truncate(unit_of(unit), value),
        "datediff": _difference,
        "dayname": lambda value: expand("strftime(a::DATE, '%A')", value),
        "monthname": lambda value: expand("strftime(a::DATE, '%B')", value),
        "date": "{0:DATE}",
        "datefromparts": "make_date({0:INTEGER}, {1:INTEGER}, {2:INTEGER})",
        "attimezone": in_zone,
        "timezone": lambda zone, value: in_zone(value, zone),
        **dict.fromkeys(("currentdate", "currenttimestamp", "localtimestamp", "now"), "now()"),
    }

"""The forms of arithmetic and of other functions of numbers that all engines share."""

from __future__ import annotations

import struct
from decimal import Decimal

from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable, as_is

# Up to here a power of ten is the sum of two numbers of 24 bits, which `_rounding_error` needs.
_MOST_PLACES = 20


def _divide(left: Operand, right: Operand) -> str:
    if left.type == "INTERVAL":
        raise Untranslatable
    zero = f"CAST({right:DOUBLE} AS {right.rewriter.type_name('VARCHAR')})"  # only its text shows its sign
    infinite = f"CASE WHEN {zero} LIKE '-%' THEN {left:DOUBLE} * '-inf' ELSE {left:DOUBLE} * 'inf' END"
    if right.node.is_number and float(right.constant):
        return f"{left:DOUBLE} / {right:DOUBLE}"
    return f"CASE WHEN {right:DOUBLE} = 0 THEN {infinite} ELSE {left:DOUBLE} / {right:DOUBLE} END"


def _divide_whole(left: Operand, right: Operand) -> str:
    return f"div({left}, {right})" if left.whole and right.whole else f"{left:DOUBLE} / {right:DOUBLE}"


def _round(number: Operand, places: Operand | None = None) -> str:
    if not number.floating:
        return f"round({number}, {f'{places:INTEGER}' if places else 0})"
    digits, value, to_even = int(places.constant) if places else 0, f"{number:DOUBLE}", number.rewriter.round_to_even
    if digits <= 0:
        return f"{_half_away(f'({value} / 1e{-digits})', to_even)} * 1e{-digits}"
    if digits > _MOST_PLACES:
        raise Untranslatable
    # 0.015 is a little less than it looks, but times 100 it gives exactly 1.5. DuckDB goes by the exact product.
    short = f"{_rounding_error(value, digits)} * {value} < 0"
    return f"{_half_away(f'({value} * 1e{digits})', to_even, unless=short)} / 1e{digits}"


def _half_away(number: str, to_even: str, unless: str = "FALSE") -> str:
    """A float rounded to a whole one. A half goes away from zero, or towards it if the condition `unless` holds."""
    nearest = f"{to_even}({number})"
    at_half = f"sign({number}) * (abs({number}) + CASE WHEN {unless} THEN -0.5 ELSE 0.5 END)"
    return f"CASE WHEN abs({number} - {nearest}) = 0.5 THEN {at_half} ELSE {nearest} END"


def _rounding_error(value: str, digits: int) -> str:
    """The exact product of a float and a power of ten, less the rounded one.

    This is Dekker's method: each factor is split into a high and a low part, whose products are all exact.
    """
    high = f"CAST({value} AS REAL)"
    (step_high,) = struct.unpack("f", struct.pack("f", 10**digits))
    steps = [f"{part}e0" for part in (int(step_high), 10**digits - int(step_high)) if part]
    first, *rest = (f"{part} * {step}" for part in (high, f"({value} - {high})") for step in steps)
    return f"({first} - {value} * 1e{digits} + {' + '.join(rest)})"


def float_as_decimal(number: Operand, scale: int, cast: str = "CAST") -> str:
    """A float with `scale` decimals. It goes through integers, as the engines' own casts keep only its first digits."""
    scaled, to_even = f"({number:DOUBLE} * 1e{scale})", number.rewriter.round_to_even
    high = f"{to_even}({scaled} / {2**63}e0)"
    low = _half_away(f"({scaled} - {high} * {2**63}e0)", to_even)
    return f"({cast}({high} AS BIGINT) * {2**63} + {cast}({low} AS BIGINT)) * {Decimal(10) ** -scale:f}"


def large_float_as_text(number: Operand, scientific: str) -> str:
    """WHEN clauses for floats from 1e16 on, for which engines may print more digits than it takes to read them back.

    `scientific` is a template for the float's text with `digits` after the point.
    """
    texts = (scientific.format(number, digits=digits, nines="9" * digits) for digits in (14, 15, 16))
    double = number.rewriter.type_name("DOUBLE")
    return " ".join(
        f"WHEN abs({number}) >= 1e16 AND abs({number}) < 1e308 AND CAST({text} AS {double}) "
        f"= {number} THEN regexp_replace({text}, '[.]?0*e', 'e')"
        for text in texts
    )


def _logarithm(function: str) -> str:
    """The template of a logarithm that takes zero and negative numbers too."""
    return f"CASE WHEN {{0}} = 0 THEN '-inf' WHEN {{0}} < 0 THEN 'NaN' ELSE {function}({{0:DOUBLE}}) END"


def _log(first: Operand, number: Operand | None = None) -> str:
    base = first.constant if number else "10"
    if base not in first.rewriter.logarithm_bases:
        raise Untranslatable
    return _logarithm(f"log{base}").format(number or first)


NUMBERS: dict[str, Form] = {
    "mul": "{0} * {1}",
    "div": _divide,
    "intdiv": _divide_whole,
    "abs": "abs({0})",
    "round": _round,
    "sign": "CASE WHEN {0:DOUBLE} = 'NaN' THEN 0 ELSE sign({0}) END",
    "pow": ("power({0:DOUBLE}, {1:DOUBLE})"),
    "sqrt": "CASE WHEN {0} < 0 THEN 'NaN' ELSE sqrt({0:DOUBLE}) END",
    "ln": _logarithm("ln"),
    "log": _log,
    "atan2": "atan2({0:DOUBLE}, {1:DOUBLE})",
    "pi": "pi()",
    "rand": "random()",
    "isnan": "{0:DOUBLE} = 'NaN'",
    "isinf": "abs({0:DOUBLE}) = 'inf'",
    "isfinite": "abs({0:DOUBLE}) < 'inf'",
    **{name: f"{name}({{0:DOUBLE}})" for name in ("exp", "sin", "cos", "tan", "asin", "acos", "atan", "radians")},
    **{name: as_is(name) for name in ("coalesce", "nullif", "greatest", "least", "grouping")},
}

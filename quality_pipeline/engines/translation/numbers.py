"""The forms of arithmetic and of other functions of numbers that all engines share."""

from __future__ import annotations

from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable, as_is


def half_away(number: str) -> str:
    """A float rounded to a whole one as in DuckDB, whichever way the engine's own `round` sends a half."""
    nearest = f"round({number})"
    return f"CASE WHEN abs({number} - {nearest}) = 0.5 THEN {number} + 0.5 * sign({number}) ELSE {nearest} END"


def _divide(left: Operand, right: Operand) -> str:
    if left.type == "INTERVAL":
        raise Untranslatable
    return f"CASE WHEN {right:DOUBLE} = 0 THEN {left:DOUBLE} * 'inf' ELSE {left:DOUBLE} / {right:DOUBLE} END"


def _divide_whole(left: Operand, right: Operand) -> str:
    return f"div({left}, {right})" if left.whole and right.whole else f"{left:DOUBLE} / {right:DOUBLE}"


def _round(number: Operand, places: Operand | None = None) -> str:
    if not number.floating:
        return f"round({number}, {f'{places:INTEGER}' if places else 0})"
    if not places:
        return half_away(number.sql)
    step = f"1e{abs(int(places.constant))}"
    there, back = "/*" if int(places.constant) < 0 else "*/"
    return f"{half_away(f'({number} {there} {step})')} {back} {step}"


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
    "mod": "{0} % {1}",
    "abs": "abs({0})",
    "round": _round,
    "sign": "CASE WHEN {0:DOUBLE} = 'NaN' THEN 0 ELSE sign({0}) END",
    "pow": "power({0:DOUBLE}, {1:DOUBLE})",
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

"""Arithmetic and aggregates, by sqlglot's name for each."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from quality_pipeline.engines.translation.forms import COMMON_AGGREGATES, COMMON_SCALARS
from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable

_INFINITY, _NAN = "CAST('inf' AS DOUBLE)", "CAST('nan' AS DOUBLE)"


def _divide(left: Operand, right: Operand) -> str:
    return f"CASE WHEN {right:DOUBLE} = 0 THEN {left:DOUBLE} * {_INFINITY} ELSE {left:DOUBLE} / {right:DOUBLE} END"


def _divide_whole(left: Operand, right: Operand) -> str:
    return f"{left} DIV {right}" if left.whole and right.whole else f"{left:DOUBLE} / {right:DOUBLE}"


def _round(number: Operand, places: Operand | None = None) -> str:
    digits = int(places.constant) if places else 0
    if not number.floating:
        return f"round({number}, {digits})"
    there, back = "/*" if digits < 0 else "*/"
    return f"round({number} {there} 1e{abs(digits)}D) {back} 1e{abs(digits)}D"


def _to_whole(function: str) -> Callable[[Operand], str]:
    """Spark's function gives an integer, which a large float does not fit."""
    return lambda number: (
        f"CASE WHEN abs({number}) < 1e18D THEN {function}({number}) ELSE {number} END"
        if number.floating
        else f"{function}({number})"
    )


def _trunc(number: Operand) -> str:
    return f"CASE WHEN {number} < 0 THEN {_to_whole('ceil')(number)} ELSE {_to_whole('floor')(number)} END"


def _logarithm(function: str, number: Operand) -> str:
    return (
        f"CASE WHEN {number} = 0 THEN -{_INFINITY} WHEN {number} < 0 THEN {_NAN} ELSE {function}({number:DOUBLE}) END"
    )


def _log(first: Operand, number: Operand | None = None) -> str:
    if number and first.constant not in ("2", "10"):
        raise Untranslatable
    return _logarithm(f"log{first.constant if number else 10}", number or first)


def _average(value: Operand) -> str:
    """Spark's own keeps only four more decimals than its input."""
    if value.floating or value.type == "INTERVAL":
        return f"avg({value})"
    if not value.whole and not value.type.startswith("DECIMAL"):
        raise Untranslatable
    if value.whole or (value.node.parent and isinstance(value.node.parent.parent, exp.Window | exp.Filter)):
        distinct = isinstance(value.node, exp.Distinct)
        return f"avg({'DISTINCT ' * distinct}CAST({value.sql.removeprefix('DISTINCT ')} AS DOUBLE))"
    return f"CAST(sum({value}) AS DOUBLE) / count({value})"


def _quantile(value: Operand, share: Operand | None = None) -> str:
    if value.whole or value.floating:
        return f"percentile({value}, {share or 0.5})"
    if not value.type.startswith("DECIMAL") or share:
        raise Untranslatable
    total = " + ".join(
        f"CAST(percentile_disc(0.5) WITHIN GROUP (ORDER BY {value} {way}) AS {value.type})" for way in ("ASC", "DESC")
    )
    step = f"1e-{value.type.split(',')[1].rstrip(')')}BD"
    return f"(({total}) DIV (2 * {step})) * {step}"


def _string_agg(value: Operand, separator: Operand | None = None) -> str:
    listed, order = value.sql, ""
    if isinstance(value.node, exp.Order):
        listed, _, order = value.sql.rpartition(" ORDER BY ")
    if value.floating or value.type == "TIMESTAMPTZ":
        raise Untranslatable
    mark = separator or "','"
    return f"listagg({listed}, {mark}){order and f' WITHIN GROUP (ORDER BY {order})'}"


def _at_extreme(function: str) -> str:
    return f"{function}({{0}}, CASE WHEN {{0}} IS NOT NULL THEN {{1}} END)"


SCALARS: dict[str, Form] = COMMON_SCALARS | {
    "div": _divide,
    "intdiv": _divide_whole,
    "round": _round,
    "trunc": _trunc,
    "floor": _to_whole("floor"),
    "ceil": _to_whole("ceil"),
    "sign": "CASE WHEN isnan({0:DOUBLE}) THEN 0 ELSE sign({0}) END",
    "log": _log,
    "ln": lambda number: _logarithm("ln", number),
    "sqrt": "sqrt({0:DOUBLE})",
    "rand": "rand()",
    "isnan": f"{{0:DOUBLE}} = {_NAN}",
    "isinf": f"abs({{0:DOUBLE}}) = {_INFINITY}",
    "isfinite": f"abs({{0:DOUBLE}}) < {_INFINITY}",
    "bitwiseand": "{0} & {1}",
    "bitwiseor": "{0} | {1}",
}
AGGREGATES: dict[str, Form] = COMMON_AGGREGATES | {
    "min": "min({0})",
    "max": "max({0})",
    "anyvalue": "min({0})",
    "avg": _average,
    "mean": _average,
    "median": _quantile,
    "percentilecont": _quantile,
    "groupconcat": _string_agg,
    "argmax": _at_extreme("max_by"),
    "argmin": _at_extreme("min_by"),
    "corr": "corr({0}, {1})",
    # Spark takes these numbers only as constants.
    "ntile": lambda buckets: f"ntile({int(buckets.constant)})",
}

"""Arithmetic, aggregates and window functions, by sqlglot's name for each."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from quality_pipeline.engines.postgres.sql.operands import DOUBLE, half_away
from quality_pipeline.engines.translation.forms import COMMON_AGGREGATES, COMMON_SCALARS
from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable

_INFINITY = f"CAST('inf' AS {DOUBLE})"


def _adding(operator: str) -> Callable[[Operand, Operand], str]:
    def form(left: Operand, right: Operand) -> str:
        days = "DATE" in (left.type, right.type)
        return operator.join(f"{side:INTEGER}" if days and side.whole else side.sql for side in (left, right))

    return form


def _divide(left: Operand, right: Operand) -> str:
    if left.type == "INTERVAL":
        raise Untranslatable
    return f"CASE WHEN {right:DOUBLE} = 0 THEN {left:DOUBLE} * {_INFINITY} ELSE {left:DOUBLE} / {right:DOUBLE} END"


def _divide_whole(left: Operand, right: Operand) -> str:
    return f"div({left}, {right})" if left.whole and right.whole else f"{left:DOUBLE} / {right:DOUBLE}"


def _round(number: Operand, places: Operand | None = None) -> str:
    if not number.floating:
        return f"round(CAST({number} AS NUMERIC), {f'{places:INTEGER}' if places else 0})"
    if not places:
        return half_away(number.sql)
    step = f"CAST(1e{abs(int(places.constant))} AS {DOUBLE})"
    there, back = "/*" if int(places.constant) < 0 else "*/"
    return f"{half_away(f'({number} {there} {step})')} {back} {step}"


def _trunc(number: Operand, places: Operand | None = None) -> str:
    if number.floating:
        return f"trunc({number}, {places})" if places else f"trunc({number})"
    return f"trunc(CAST({number} AS NUMERIC), {f'{places:INTEGER}' if places else 0})"


def _log(first: Operand, number: Operand | None = None) -> str:
    if number and first.constant != "10":
        raise Untranslatable
    return f"log({number or first:DOUBLE})"


def _extreme(function: str, of_booleans: str) -> Callable[[Operand], str]:
    return lambda value: f"{of_booleans if value.type == 'BOOLEAN' else function}({value})"


def _average(value: Operand) -> str:
    # With this many decimals, the one rounding that shows is the cast to a float.
    exact = not value.floating and value.type != "INTERVAL" and not isinstance(value.node, exp.Distinct)
    return f"avg(CAST({value} AS NUMERIC(80,40)))" if exact else f"avg({value})"


def _quantile(value: Operand, share: Operand | None = None) -> str:
    quantile = f"percentile_cont({share or 0.5}) WITHIN GROUP (ORDER BY {value})"
    if value.whole or value.floating:
        return quantile
    if not value.type.startswith("DECIMAL") or share:
        raise Untranslatable
    middle = (f"percentile_disc(0.5) WITHIN GROUP (ORDER BY {value} {way})" for way in ("ASC", "DESC"))
    return f"trunc(({' + '.join(middle)}) * 0.5, {value.type.split(',')[1].rstrip(')')})"


def _string_agg(value: Operand, separator: Operand | None = None) -> str:
    listed, order = value.sql, ""
    if isinstance(value.node, exp.Order):
        listed, _, order = value.sql.rpartition(" ORDER BY ")
    if value.floating:
        raise Untranslatable
    if value.type != "VARCHAR" and not listed.startswith("DISTINCT "):
        listed = f"CAST({listed} AS TEXT)"
    mark = separator or "','"
    return f"string_agg({listed}, {mark}{order and ' ORDER BY ' + order})"


def _at_extreme(way: str) -> str:
    return f"(array_agg({{0}} ORDER BY {{1}} {way}) FILTER (WHERE {{0}} IS NOT NULL AND {{1}} IS NOT NULL))[1]"


SCALARS: dict[str, Form] = COMMON_SCALARS | {
    "add": _adding(" + "),
    "sub": _adding(" - "),
    "div": _divide,
    "intdiv": _divide_whole,
    "round": _round,
    "trunc": _trunc,
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "sign": "CASE WHEN {0:DOUBLE} = 'NaN' THEN 0 ELSE sign({0}) END",
    "log": _log,
    "ln": f"CASE WHEN {{0}} = 0 THEN -{_INFINITY} WHEN {{0}} < 0 THEN 'NaN' ELSE ln({{0:DOUBLE}}) END",
    "sqrt": "CASE WHEN {0} < 0 THEN 'NaN' ELSE sqrt({0:DOUBLE}) END",
    "rand": "random()",
    "isnan": "{0:DOUBLE} = 'NaN'",
    "isinf": f"abs({{0:DOUBLE}}) = {_INFINITY}",
    "isfinite": f"abs({{0:DOUBLE}}) < {_INFINITY}",
}
AGGREGATES: dict[str, Form] = COMMON_AGGREGATES | {
    "min": _extreme("min", "bool_and"),
    "max": _extreme("max", "bool_or"),
    "anyvalue": _extreme("min", "bool_and"),
    "avg": _average,
    "mean": _average,
    "median": _quantile,
    "percentilecont": _quantile,
    "groupconcat": _string_agg,
    "argmax": _at_extreme("DESC"),
    "argmin": _at_extreme("ASC"),
    "first": "(array_agg({0}))[1]",
}

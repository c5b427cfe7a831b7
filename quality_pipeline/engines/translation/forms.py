"""The forms that are the same on every engine, by sqlglot's name for each function, and words that forms read."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable

SECONDS = {"week": 604_800, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
MONTHS = {"year": 12, "quarter": 3, "month": 1}
UNITS = {unit: unit for unit in (*MONTHS, *SECONDS, "millisecond", "microsecond")}
PARTS = {
    **UNITS,
    **{part: part for part in ("dow", "isodow", "doy", "isoyear", "epoch")},
    **{"dayofweek": "dow", "dayofweekiso": "isodow", "dayofyear": "doy", "dayofmonth": "day", "weekofyear": "week"},
}


def known(word: str, words: Mapping[str, str]) -> str:
    if word not in words:
        raise Untranslatable
    return words[word]


def unit_of(unit: Operand, units: Mapping[str, str] = UNITS) -> str:
    return known(unit.constant.lower().removesuffix("s"), units)


def flagged(pattern: Operand, flags: Operand | None) -> str:
    given = set(flags.constant if flags else "") - {"g", "c"}
    if given - {"i", "s"}:
        raise Untranslatable
    return f"(?{''.join(given)}){pattern.constant}" if given else pattern.constant


def as_is(function: str) -> Callable[..., str]:
    return lambda *operands: f"{function}({', '.join(operand.sql for operand in operands)})"


def _shifting(function: str) -> dict[int, str]:
    return {
        1: f"{function}({{0}})",
        2: f"{function}({{0}}, {{1:INTEGER}})",
        3: f"{function}({{0}}, {{1:INTEGER}}, {{2}})",
    }


COMMON_SCALARS: dict[str, Form] = {
    "mul": "{0} * {1}",
    "mod": "{0} % {1}",
    "abs": "abs({0})",
    "pow": "power({0:DOUBLE}, {1:DOUBLE})",
    "atan2": "atan2({0:DOUBLE}, {1:DOUBLE})",
    "pi": "pi()",
    **{name: f"{name}({{0:DOUBLE}})" for name in ("exp", "sin", "cos", "tan", "asin", "acos", "atan", "radians")},
    **{name: as_is(name) for name in ("coalesce", "nullif", "greatest", "least", "grouping")},
    "dpipe": "{0:VARCHAR} || {1:VARCHAR}",
    "length": "length({0})",
    "leftpad": "lpad({0}, {1:INTEGER}, {2})",
    "pad": "rpad({0}, {1:INTEGER}, {2})",
    "repeat": "repeat({0}, {1:INTEGER})",
    "replace": "replace({0}, {1}, {2})",
    "translate": "translate({0}, {1}, {2})",
    "md5": "md5({0})",
    "ascii": "ascii({0})",
}
COMMON_AGGREGATES: dict[str, Form] = {
    "count": {0: "count(*)", 1: "count({0})"},
    "countif": "sum(CAST({0:BOOLEAN} AS INTEGER))",
    "sum": lambda value: f"sum({value:INTEGER})" if value.type == "BOOLEAN" else f"sum({value})",
    "logicaland": "bool_and({0})",
    "logicalor": "bool_or({0})",
    "percentiledisc": "percentile_disc({1}) WITHIN GROUP (ORDER BY {0})",
    "stddev": "stddev_samp({0:DOUBLE})",
    "stddevsamp": "stddev_samp({0:DOUBLE})",
    "stddevpop": "stddev_pop({0:DOUBLE})",
    "variance": "var_samp({0:DOUBLE})",
    "variancepop": "var_pop({0:DOUBLE})",
    "covarsamp": "covar_samp({0}, {1})",
    "covarpop": "covar_pop({0}, {1})",
    "rownumber": "row_number()",
    "rank": "rank()",
    "denserank": "dense_rank()",
    "percentrank": "percent_rank()",
    "cumedist": "cume_dist()",
    "ntile": "ntile({0:INTEGER})",
    "lag": _shifting("lag"),
    "lead": _shifting("lead"),
    "firstvalue": "first_value({0})",
    "lastvalue": "last_value({0})",
    "nthvalue": "nth_value({0}, {1:INTEGER})",
}

"""The forms of aggregates and window functions that all engines share."""

from __future__ import annotations

from decimal import Decimal

from sqlglot import exp

from quality_pipeline.engines.translation.operands import Combination, Form, Operand, Untranslatable, scale_of


def _average(value: Operand) -> str | Combination:
    """The engines' own averages of exact numbers keep fewer digits than a float has."""
    if value.floating or value.type == "INTERVAL":
        return f"avg({value})"
    if not value.whole and scale_of(value.type) is None:
        raise Untranslatable
    template = value.rewriter.exact_average.format(total="{0}", count="{1}", scale=10 ** (scale_of(value.type) or 0))
    return Combination(template, [f"sum({value})", f"count({value})"])


def _quantile(value: Operand, share: Operand) -> str | Combination:
    if share.node.is_number and float(share.constant) == 0.5:
        return _median(value)
    if not value.whole and not value.floating:
        raise Untranslatable
    return value.rewriter.quantile.format(value, share)


def _median(value: Operand) -> Combination:
    """Half the sum of the two middle values. The engines interpolate, which can give another last digit."""
    middle = [f"percentile_disc(0.5) WITHIN GROUP (ORDER BY {value} {way})" for way in ("ASC", "DESC")]
    if value.whole or value.floating:
        return Combination("{0} * 0.5 + {1} * 0.5", middle)
    if (scale := scale_of(value.type)) is None:
        raise Untranslatable
    total = " + ".join(f"CAST({value.rewriter.picked(value, place)} AS {value.type})" for place in ("{0}", "{1}"))
    step = f"{Decimal(10) ** -scale:f}"
    return Combination(f"div({total}, 2 * {step}) * {step}", middle)


def _discrete_quantile(value: Operand, share: Operand) -> Combination:
    return Combination(
        value.rewriter.picked(value, "{0}"), [f"percentile_disc({share}) WITHIN GROUP (ORDER BY {value})"]
    )


def _correlation(one: Operand, other: Operand) -> Combination:
    """Where a side does not vary, DuckDB gives NaN rather than NULL."""
    calls = [f"{function}({one:DOUBLE}, {other:DOUBLE})" for function in ("regr_count", "corr")]
    return Combination("CASE WHEN {0} > 0 THEN coalesce({1}, 'NaN') END", calls)


def string_agg_parts(value: Operand, separator: Operand | None) -> tuple[str, str]:
    """The arguments of `string_agg` as texts, and its ORDER BY clause, which may be empty."""
    node, order, rewriter = value.node, "", value.rewriter
    if isinstance(node, exp.Order):
        node, order = node.this, f"ORDER BY {', '.join(map(rewriter.sql, node.expressions))}"
    distinct = isinstance(node, exp.Distinct)
    text = format(rewriter.operand(node.expressions[0] if distinct else node), "VARCHAR")
    return f"{'DISTINCT ' * distinct}{text}, {separator or value.quote(',')}", order


def _shifting(function: str) -> dict[int, str]:
    return {
        1: f"{function}({{0}})",
        2: f"{function}({{0}}, {{1:INTEGER}})",
        3: f"{function}({{0}}, {{1:INTEGER}}, {{2}})",
    }


AGGREGATES: dict[str, Form] = {
    "count": {0: "count(*)", 1: "count({0})"},
    "countif": "sum(CAST({0:BOOLEAN} AS INTEGER))",
    "sum": lambda value: f"sum({value:INTEGER})" if value.type == "BOOLEAN" else f"sum({value})",
    **dict.fromkeys(("min", "anyvalue"), lambda value: f"{'bool_and' if value.type == 'BOOLEAN' else 'min'}({value})"),
    "max": lambda value: f"{'bool_or' if value.type == 'BOOLEAN' else 'max'}({value})",
    "logicaland": "bool_and({0})",
    "logicalor": "bool_or({0})",
    **dict.fromkeys(("avg", "mean"), _average),
    "median": _median,
    "percentilecont": _quantile,
    "percentiledisc": _discrete_quantile,
    "mode": "mode() WITHIN GROUP (ORDER BY {0})",
    "corr": _correlation,
    **dict.fromkeys(("stddev", "stddevsamp"), "stddev_samp({0:DOUBLE})"),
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

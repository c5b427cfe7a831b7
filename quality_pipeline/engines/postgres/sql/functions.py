"""PostgreSQL's own forms of aggregates and of functions of numbers, text and JSON."""

from __future__ import annotations

import re
from functools import cache

from sqlglot import exp

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import reference_duckdb
from quality_pipeline.engines.re2 import characters_up_to
from quality_pipeline.engines.translation.aggregates import string_agg_parts
from quality_pipeline.engines.translation.operands import Combination, Form, Operand, Untranslatable, scale_of
from quality_pipeline.engines.translation.patterns import POSTGRES_SYNTAX, translated
from quality_pipeline.engines.translation.rewrite import Rewriter
from quality_pipeline.engines.translation.texts import with_flags

# DuckDB writes a value anew, where PostgreSQL gives its text. They agree on these, once trailing zeros are gone.
_AS_TEXT = r"""CASE
WHEN json_typeof(v) IN ('string', 'boolean', 'null') OR v #>> '{}' ~ '^(0|-?[1-9][0-9]{0,17})$' THEN v #>> '{}'
WHEN v #>> '{}' ~ '^-?(?!0[.]0{5})(?=.{3,16}$)[0-9]+[.][0-9]+$' THEN regexp_replace(v #>> '{}', '(?<=[0-9])0+$', '')
ELSE CAST(CAST('->> cannot give DuckDB''s text for this ' || json_typeof(v) AS INTEGER) AS TEXT) END"""


def _remainder(left: Operand, right: Operand) -> str:
    if left.floating or right.floating:  # PostgreSQL has none of floats, and that of their decimals is another
        raise Untranslatable
    return f"{left} % {right}"


def _trunc(number: Operand, places: Operand | None = None) -> str:
    if number.floating and places:
        raise Untranslatable
    return f"trunc({number})" if number.floating else f"trunc({number}, {f'{places:INTEGER}' if places else 0})"


@cache
def _letters(function: str) -> tuple[str, str]:
    """The characters that `lower` or `upper` changes in DuckDB, and what each becomes."""
    with reference_duckdb() as duckdb:
        sides = f"string_agg(c, '' ORDER BY c), string_agg({function}(c), '' ORDER BY c)"
        return duckdb.fetch(f"SELECT {sides} FROM {characters_up_to(0x1FFFF)} WHERE {function}(c) <> c")[0]


def _cased(function: str, value: Operand) -> str:
    """`lower` or `upper`. PostgreSQL's own follow the collation beyond ASCII."""
    text = f"{value:VARCHAR}"
    return (
        f'CASE WHEN octet_length({text}) = length({text}) THEN {function}({text} COLLATE "C") '
        f"ELSE translate({text}, {', '.join(map(value.quote, _letters(function)))}) END"
    )


def _substring(value: Operand, start: Operand, length: Operand | None = None) -> str:
    """A negative start counts from the end."""
    first = f"CASE WHEN {start} < 0 THEN length({value}) + {start:INTEGER} + 1 ELSE {start:INTEGER} END"
    return f"substr({value}, {first}, {length:INTEGER})" if length else f"substr({value}, {first})"


def _search(value: Operand, pattern: Operand, flags: Operand | None = None) -> str:
    return f"{value} ~ {value.quote(translated(with_flags(pattern, flags), POSTGRES_SYNTAX))}"


def _replace(value: Operand, pattern: Operand, replacement: Operand, flags: Operand | None = None) -> str:
    every = flags is not None and "g" in flags.constant
    with reference_duckdb() as duckdb:  # the two disagree on an empty match beside another
        if every and duckdb.fetch(f"SELECT {DUCKDB.matches(DUCKDB.text(''), with_flags(pattern, flags))}")[0][0]:
            raise Untranslatable
    theirs = translated(with_flags(pattern, flags), POSTGRES_SYNTAX, locating=True)
    new = re.sub(r"\\(.)", lambda escape: r"\&" if escape[1] == "0" else escape[0], replacement.constant)
    return f"regexp_replace({value}, {', '.join(map(value.quote, (theirs, new, 'g' if every else '')))})"


def _extract(value: Operand, pattern: Operand, group: Operand | None = None) -> str:
    theirs = value.quote(f"({translated(pattern.constant, POSTGRES_SYNTAX, locating=True)})")
    found = f"(regexp_match({value}, {theirs}))[{int(group.constant if group else 0) + 1}]"
    return f"CASE WHEN {value} IS NOT NULL THEN coalesce({found}, '') END"


def _string_agg(value: Operand, separator: Operand | None = None) -> str | Combination:
    arguments, order = string_agg_parts(value, separator)
    if not (order and isinstance(value.node.this, exp.Distinct)) or value.type == "VARCHAR":
        return f"string_agg({arguments} {order})"
    # PostgreSQL sorts distinct values only by themselves, so they become text afterwards.
    if not (value.whole or value.type == "DATE" or scale_of(value.type) is not None):
        raise Untranslatable
    mark = value.quote(separator.constant if separator else ",").replace("{", "{{").replace("}", "}}")
    return Combination(f"nullif(array_to_string({{0}}, {mark}), '')", [f"array_agg({value})"])


def _at_extreme(way: str) -> str:
    return f"(array_agg({{0}} ORDER BY {{1}} {way}) FILTER (WHERE {{0}} IS NOT NULL AND {{1}} IS NOT NULL))[1]"


SCALARS: dict[str, Form] = {
    "mod": _remainder,
    # PostgreSQL raises an error where these give zero, infinity or NaN.
    "pow": (
        "CASE WHEN {0} = 0 AND {1} < 0 THEN 'inf' WHEN {0} < 0 AND {1} <> floor({1}) THEN 'NaN' "
        "ELSE power({0:DOUBLE}, {1:DOUBLE}) END"
    ),
    "exp": "CASE WHEN {0} < -745.1332191019411 THEN 0 WHEN {0} > 709.782712893384 THEN {0:DOUBLE} + 'inf' "
    "ELSE exp({0:DOUBLE}) END",
    **{name: f"CASE WHEN abs({{0}}) > 1 THEN 'NaN' ELSE {name}({{0:DOUBLE}}) END" for name in ("asin", "acos")},
    **{
        name: f"CASE WHEN abs({{0:DOUBLE}}) = 'inf' THEN 'NaN' ELSE {name}({{0:DOUBLE}}) END"
        for name in ("sin", "cos", "tan")
    },
    "trunc": _trunc,
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "lower": lambda value: _cased("lower", value),
    "upper": lambda value: _cased("upper", value),
    "substring": _substring,
    "left": "left({0}, {1:INTEGER})",
    "right": "right({0}, {1:INTEGER})",
    "chr": "chr({0:INTEGER})",
    "uuid": "gen_random_uuid()",
    "regexplike": _search,
    "regexpreplace": _replace,
    "regexpextract": _extract,
}
AGGREGATES: dict[str, Form] = {
    "groupconcat": _string_agg,
    "argmax": _at_extreme("DESC"),
    "argmin": _at_extreme("ASC"),
    "first": "(array_agg({0}))[1]",
}


def extracted_text(node: exp.JSONExtractScalar, rewriter: Rewriter) -> str:
    """`document -> ... ->> path`, with constant paths. An object, an array or a very long number is an error."""
    found = f"(SELECT {_extracted(node, rewriter)} AS v OFFSET 0)"  # OFFSET makes it be evaluated once
    return f"(SELECT {_AS_TEXT} FROM {found} AS _quality_json WHERE v IS NOT NULL)"


def _extracted(node: exp.Expr, rewriter: Rewriter) -> str:
    if not isinstance(node, exp.JSONExtract | exp.JSONExtractScalar) or not isinstance(node.expression, exp.JSONPath):
        raise Untranslatable
    inner = node.this.unnest()
    if isinstance(inner, exp.JSONExtract):
        value = _extracted(inner, rewriter)
    else:
        value = f"CAST({rewriter.operand(inner):VARCHAR} AS JSON)"
    for step in node.expression.expressions[1:]:
        if isinstance(step, exp.JSONPathKey) and isinstance(step.this, str) and not step.this.startswith("/"):
            # Of a key that repeats DuckDB takes the first value, and PostgreSQL's `->` the last.
            key = rewriter.dialect.text(step.this)
            members = "json_each(CASE json_typeof(j) WHEN 'object' THEN j END)"
            rows = f"(SELECT {value} AS j OFFSET 0) AS _quality_json, {members}"
            value = f"(SELECT value FROM {rows} WHERE key = {key} LIMIT 1)"
        elif isinstance(step, exp.JSONPathSubscript) and isinstance(step.this, int):
            value = f"({value} -> {step.this})"
        else:
            raise Untranslatable
    return value

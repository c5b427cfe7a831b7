"""Spark's own forms of aggregates and of functions of numbers, text and lists."""

from __future__ import annotations

import re
from collections.abc import Callable

from quality_pipeline.engines.translation.aggregates import string_agg_parts
from quality_pipeline.engines.translation.operands import Form, Operand, as_is, expand
from quality_pipeline.engines.translation.patterns import JAVA_SYNTAX, translated
from quality_pipeline.engines.translation.texts import delimiter, with_flags


def _to_whole(function: str) -> Callable[[Operand], str]:
    """`floor` or `ceil`. Spark's give an integer, which a large float does not fit and whose zero has no sign."""
    return lambda number: (
        f"CASE WHEN abs({number}) < 1e18D THEN abs({function}({number})) * sign({number}) ELSE {number} END"
        if number.floating
        else f"{function}({number})"
    )


def _remainder(left: Operand, right: Operand) -> str:
    if left.floating or right.floating:
        return f"CASE WHEN {right} = 0 AND {left} IS NOT NULL THEN 'NaN' ELSE {left:DOUBLE} % {right:DOUBLE} END"
    return f"{left} % {right}"


def _substring(value: Operand, start: Operand, length: Operand | None = None) -> str:
    """DuckDB counts position 0, the one before the text, towards the length."""
    if not length:
        return f"substr({value}, {start:INTEGER})"
    return f"substr({value}, {start:INTEGER}, {length:INTEGER} - CASE WHEN {start} = 0 THEN 1 ELSE 0 END)"


def _end(function: str) -> str:
    return f"{function}({{0}}, CASE WHEN {{1}} < 0 THEN length({{0}}) + {{1:INTEGER}} ELSE {{1:INTEGER}} END)"


def _search(value: Operand, pattern: Operand, flags: Operand | None = None) -> str:
    return f"{value} RLIKE {value.quote(translated(with_flags(pattern, flags), JAVA_SYNTAX))}"


def _replace(value: Operand, pattern: Operand, replacement: Operand, flags: Operand | None = None) -> str:
    theirs = translated(with_flags(pattern, flags), JAVA_SYNTAX, locating=True)
    # Every digit is escaped, so that none joins the number of a group before it.
    new = re.sub(
        r"\\(\d)|\\?(.)", lambda m: f"${m[1]}" if m[1] else re.sub(r"[\\$\d]", r"\\\g<0>", m[2]), replacement.constant
    )
    if flags and "g" in flags.constant:
        # RE2 takes no empty match right after another match.
        every = value.quote(rf"(?:{theirs})(?:(?!\G)|\A)")
        return f"regexp_replace({value}, {every}, {value.quote(new)})"
    # Spark replaces every match, so the one match here is the first with all that precedes it.
    once = value.quote(rf"\A((?s:.*?))({theirs})")
    shifted = re.sub(r"\\.|\$(\d)", lambda m: f"${int(m[1]) + 2}" if m[1] else m[0], new)
    return f"regexp_replace({value}, {once}, {value.quote('$1' + shifted)})"


def _extract(value: Operand, pattern: Operand, group: Operand | None = None) -> str:
    theirs = value.quote(translated(pattern.constant, JAVA_SYNTAX, locating=True))
    return f"regexp_extract({value}, {theirs}, {int(group.constant if group else 0)})"


def _string_agg(value: Operand, separator: Operand | None = None) -> str:
    arguments, order = string_agg_parts(value, separator)
    return f"listagg({arguments}){order and f' WITHIN GROUP ({order})'}"


SCALARS: dict[str, Form] = {
    "mod": _remainder,
    "trunc": lambda number: expand("CASE WHEN a < 0 THEN ceil(a) ELSE floor(a) END", number),
    "floor": _to_whole("floor"),
    "ceil": _to_whole("ceil"),
    "bitwiseand": "{0} & {1}",
    "bitwiseor": "{0} | {1}",
    # Java gives these letters a case that depends on their neighbours, or two letters.
    "lower": "lower(translate({0:VARCHAR}, 'İΣ', 'iσ'))",
    "upper": "upper(replace({0:VARCHAR}, 'ß', 'ẞ'))",
    "length": lambda value: f"size({value})" if value.type.endswith("]") else f"length({value})",
    "strlen": "octet_length({0})",
    "reverse": "reverse({0})",
    "substring": _substring,
    "left": _end("left"),
    "right": _end("right"),
    "split": lambda value, mark: f"split({value}, {value.quote(re.escape(delimiter(mark)))})",
    "sha2": {1: "sha2({0}, 256)", 2: "sha2({0}, {1})"},
    "chr": "decode(unhex(lpad(hex({0}), 8, '0')), 'UTF-32')",
    "uuid": "uuid()",
    "regexplike": _search,
    "regexpreplace": _replace,
    "regexpextract": _extract,
    "array": as_is("array"),
    "arraycontains": "CASE WHEN {0} IS NOT NULL THEN array_position({0}, {1}) > 0 END",
}
AGGREGATES: dict[str, Form] = {
    "groupconcat": _string_agg,
    "argmax": "max_by({0}, CASE WHEN {0} IS NOT NULL THEN {1} END)",
    "argmin": "min_by({0}, CASE WHEN {0} IS NOT NULL THEN {1} END)",
    "ntile": lambda buckets: f"ntile({int(buckets.constant)})",  # Spark takes only a constant
}

"""Functions of text and of lists, by sqlglot's name for each."""

from __future__ import annotations

import re
from collections.abc import Callable

from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.engines.spark.patterns import java_pattern
from quality_pipeline.engines.translation.forms import as_is, flagged
from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable

_text = SPARK.text
_SPACES = _text(" \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))))


def _lower(value: Operand) -> str:
    # Java gives these two a letter that depends on the neighbours, or two letters.
    return f"lower(translate({value:VARCHAR}, 'İΣ', 'iσ'))"


def _like(operator: str, fold: Callable[[Operand], str]) -> Callable[..., str]:
    def form(value: Operand, pattern: Operand, escape: Operand | None = None) -> str:
        if escape:
            return f"{fold(value)} {operator} {fold(pattern)} ESCAPE {_text(escape.constant)}"
        # Spark escapes with a backslash unless told otherwise, and DuckDB with nothing.
        return rf"{fold(value)} {operator} replace({fold(pattern)}, '\\', '\\\\')"

    return form


def _substring(value: Operand, start: Operand, length: Operand | None = None) -> str:
    """DuckDB counts position 0, the one before the text, towards the length."""
    if not length:
        return f"substr({value}, {start:INTEGER})"
    return f"substr({value}, {start:INTEGER}, {length:INTEGER} - CASE WHEN {start} = 0 THEN 1 ELSE 0 END)"


def _end(function: str) -> str:
    return f"{function}({{0}}, CASE WHEN {{1}} < 0 THEN length({{0}}) + {{1:INTEGER}} ELSE {{1:INTEGER}} END)"


def _trimming(side: str) -> dict[int, str]:
    return {1: f"trim({side} {_SPACES} FROM {{0}})", 2: f"trim({side} {{1}} FROM {{0}})"}


def _mark(mark: Operand) -> str:
    if not mark.constant:  # DuckDB then splits into characters
        raise Untranslatable
    return mark.constant


def _matching(*, whole: bool) -> Callable[..., str]:
    return lambda value, pattern, flags=None: (
        f"{value} RLIKE {_text(java_pattern(flagged(pattern, flags), whole=whole))}"
    )


def _replace(value: Operand, pattern: Operand, replacement: Operand, flags: Operand | None = None) -> str:
    theirs = java_pattern(flagged(pattern, flags), whole=False)
    # Every digit is escaped, so that none joins the number of a group before it.
    new = re.sub(
        r"\\(\d)|\\?(.)", lambda m: f"${m[1]}" if m[1] else re.sub(r"[\\$\d]", r"\\\g<0>", m[2]), replacement.constant
    )
    if flags and "g" in flags.constant:
        # RE2 takes no empty match right after another match.
        every = _text(rf"(?:{theirs})(?:(?!\G)|\A)")
        return f"regexp_replace({value}, {every}, {_text(new)})"
    # Spark replaces every match, so the one match here is the first with all that precedes it.
    once = _text(rf"\A((?s:.*?))({theirs})")
    shifted = re.sub(r"\\.|\$(\d)", lambda m: f"${int(m[1]) + 2}" if m[1] else m[0], new)
    return f"regexp_replace({value}, {once}, {_text('$1' + shifted)})"


def _extract(value: Operand, pattern: Operand, group: Operand | None = None) -> str:
    theirs = _text(java_pattern(pattern.constant, whole=False))
    return f"regexp_extract({value}, {theirs}, {int(group.constant if group else 0)})"


def _concat(*parts: Operand) -> str:
    return f"concat_ws('', {', '.join(f'{part:VARCHAR}' for part in parts)})"


TEXTS: dict[str, Form] = {
    "lower": _lower,
    "upper": "upper(replace({0:VARCHAR}, 'ß', 'ẞ'))",
    "like": _like("LIKE", format),
    "notlike": _like("NOT LIKE", format),
    "ilike": _like("LIKE", _lower),
    "notilike": _like("NOT LIKE", _lower),
    "concat": _concat,
    "concatws": lambda *parts: f"concat_ws({', '.join(f'{part:VARCHAR}' for part in parts)})",
    "length": lambda value: f"size({value})" if value.type.endswith("]") else f"length({value})",
    "strlen": "octet_length({0})",
    "reverse": "reverse({0})",
    "substring": _substring,
    "left": _end("left"),
    "right": _end("right"),
    "trim": _trimming("BOTH"),
    "leadingtrim": _trimming("LEADING"),
    "trailingtrim": _trimming("TRAILING"),
    "splitpart": lambda value, mark, part: f"split_part({value}, {_text(_mark(mark))}, {part:INTEGER})",
    "split": lambda value, mark: f"split({value}, {_text(re.escape(_mark(mark)))})",
    "strposition": "instr({0}, {1})",
    "contains": "contains({0:VARCHAR}, {1})",
    "startswith": "startswith({0}, {1})",
    "endswith": "endswith({0}, {1})",
    "sha2": {1: "sha2({0}, 256)", 2: "sha2({0}, {1})"},
    "chr": "decode(unhex(lpad(hex({0}), 8, '0')), 'UTF-32')",
    "uuid": "uuid()",
    "regexplike": _matching(whole=False),
    "regexpfullmatch": _matching(whole=True),
    "regexpreplace": _replace,
    "regexpextract": _extract,
    "array": as_is("array"),
    "arraycontains": "CASE WHEN {0} IS NOT NULL THEN array_position({0}, {1}) > 0 END",
}

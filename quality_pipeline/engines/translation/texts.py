"""The forms of functions of text that all engines share."""

from __future__ import annotations

from collections.abc import Callable

from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable, expand

# What DuckDB's `trim` removes by default.
_SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def with_flags(pattern: Operand, flags: Operand | None) -> str:
    """A constant pattern, with the options of a `regexp_` function written into it."""
    given = set(flags.constant if flags else "") - {"g", "c"}
    if given - {"i", "s"}:
        raise Untranslatable
    return f"(?{''.join(sorted(given))}){pattern.constant}" if given else pattern.constant


def delimiter(mark: Operand) -> str:
    """The constant text at which to split."""
    if not mark.constant:  # DuckDB then splits into characters
        raise Untranslatable
    return mark.constant


def _like(operator: str, *, any_case: bool = False) -> Callable[..., str]:
    def form(value: Operand, pattern: Operand, escape: Operand | None = None) -> str:
        text, wanted = (expand("lower(a)", side) if any_case else side.sql for side in (value, pattern))
        if escape and escape.constant:
            return f"{text} {operator} {wanted} ESCAPE {escape}"
        backslash = "\\"  # with which other engines escape by default, and DuckDB does not
        return f"{text} {operator} replace({wanted}, {value.quote(backslash)}, {value.quote(backslash * 2)})"

    return form


def _trim(side: str) -> Callable[..., str]:
    return lambda value, characters=None: f"trim({side} {characters or value.quote(_SPACES)} FROM {value})"


def _matches(value: Operand, pattern: Operand, flags: Operand | None = None) -> str:
    return value.rewriter.dialect.matches(value.sql, with_flags(pattern, flags))


def _as_texts(*parts: Operand) -> str:
    return ", ".join(f"{part:VARCHAR}" for part in parts)


TEXTS: dict[str, Form] = {
    "dpipe": "{0:VARCHAR} || {1:VARCHAR}",
    "concat": lambda *parts: f"concat_ws('', {_as_texts(*parts)})",
    "concatws": lambda *parts: f"concat_ws({_as_texts(*parts)})",
    "length": "length({0})",
    "like": _like("LIKE"),
    "notlike": _like("NOT LIKE"),
    "ilike": _like("LIKE", any_case=True),
    "notilike": _like("NOT LIKE", any_case=True),
    "regexpfullmatch": _matches,
    "trim": _trim("BOTH"),
    "leadingtrim": _trim("LEADING"),
    "trailingtrim": _trim("TRAILING"),
    "leftpad": "lpad({0}, {1:INTEGER}, {2})",
    "pad": "rpad({0}, {1:INTEGER}, {2})",
    "splitpart": lambda value, mark, part: f"split_part({value}, {value.quote(delimiter(mark))}, {part:INTEGER})",
    "strposition": "position({1} IN {0})",
    "contains": "position({1} IN {0:VARCHAR}) > 0",
    "startswith": "left({0}, length({1})) = {1}",
    "endswith": "right({0}, length({1})) = {1}",
    "repeat": "repeat({0}, {1:INTEGER})",
    "replace": "replace({0}, {1}, {2})",
    "translate": "translate({0}, {1}, {2})",
    "md5": "md5({0})",
    "ascii": "ascii({0})",
}

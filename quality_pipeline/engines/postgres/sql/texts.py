"""Functions of text, by sqlglot's name for each."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import reference_duckdb
from quality_pipeline.engines.postgres.patterns import for_postgres
from quality_pipeline.engines.re2 import characters_up_to
from quality_pipeline.engines.translation.forms import flagged
from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable

_text = DUCKDB.text
_SPACES = r"E' \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000'"


@cache
def _letters(function: str) -> str:
    """The characters that `lower` or `upper` changes in DuckDB, and what each becomes."""
    with reference_duckdb() as duckdb:
        characters = characters_up_to(0x1FFFF)
        sides = f"string_agg(c, '' ORDER BY c), string_agg({function}(c), '' ORDER BY c)"
        return ", ".join(map(_text, duckdb.fetch(f"SELECT {sides} FROM {characters} WHERE {function}(c) <> c")[0]))


def _cased(function: str, value: Operand) -> str:
    """PostgreSQL's own function follows the collation beyond ASCII."""
    text = f"{value:VARCHAR}"
    return (
        f'CASE WHEN octet_length({text}) = length({text}) THEN {function}({text} COLLATE "C") '
        f"ELSE translate({text}, {_letters(function)}) END"
    )


def _like(operator: str, fold: Callable[[Operand], str]) -> Callable[..., str]:
    return lambda value, pattern, escape="''": f"{fold(value)} {operator} {fold(pattern)} ESCAPE {escape}"


def _substring(value: Operand, start: Operand, length: Operand | None = None) -> str:
    """A negative start counts from the end."""
    first = f"CASE WHEN {start} < 0 THEN length({value}) + {start:INTEGER} + 1 ELSE {start:INTEGER} END"
    return f"substr({value}, {first}, {length:INTEGER})" if length else f"substr({value}, {first})"


def _split_part(value: Operand, mark: Operand, part: Operand) -> str:
    if not mark.constant:  # DuckDB then splits into characters
        raise Untranslatable
    return f"split_part({value}, {mark}, {part:INTEGER})"


def _trimming(function: str) -> dict[int, str]:
    return {1: f"{function}({{0}}, {_SPACES})", 2: f"{function}({{0}}, {{1}})"}


def _matching(context: str) -> Callable[..., str]:
    def form(value: Operand, pattern: Operand, flags: Operand | None = None) -> str:
        return f"{value} ~ {_text(context.format(for_postgres(flagged(pattern, flags))))}"

    return form


def _replace(value: Operand, pattern: Operand, replacement: Operand, flags: Operand | None = None) -> str:
    every = flags is not None and "g" in flags.constant
    with reference_duckdb() as duckdb:  # the two disagree on an empty match beside another
        if every and duckdb.fetch(f"SELECT {DUCKDB.matches(_text(''), flagged(pattern, flags))}")[0][0]:
            raise Untranslatable
    theirs = _text(for_postgres(flagged(pattern, flags), locating=True))
    new = re.sub(r"\\(.)", lambda escape: r"\&" if escape[1] == "0" else escape[0], replacement.constant)
    return f"regexp_replace({value}, {theirs}, {_text(new)}, {_text('g' if every else '')})"


def _extract(value: Operand, pattern: Operand, group: Operand | None = None) -> str:
    theirs = _text(f"({for_postgres(pattern.constant, locating=True)})")
    found = f"(regexp_match({value}, {theirs}))[{int(group.constant if group else 0) + 1}]"
    return f"CASE WHEN {value} IS NOT NULL THEN coalesce({found}, '') END"


def _joining(function: str) -> Callable[..., str]:
    return lambda *parts: f"{function}({', '.join(f'{part:VARCHAR}' for part in parts)})"


TEXTS: dict[str, Form] = {
    "lower": lambda value: _cased("lower", value),
    "upper": lambda value: _cased("upper", value),
    "like": _like("LIKE", format),
    "notlike": _like("NOT LIKE", format),
    "ilike": _like("LIKE", lambda text: _cased("lower", text)),
    "notilike": _like("NOT LIKE", lambda text: _cased("lower", text)),
    "concat": _joining("concat"),
    "concatws": _joining("concat_ws"),
    "substring": _substring,
    "left": "left({0}, {1:INTEGER})",
    "right": "right({0}, {1:INTEGER})",
    "trim": _trimming("btrim"),
    "leadingtrim": _trimming("ltrim"),
    "trailingtrim": _trimming("rtrim"),
    "splitpart": _split_part,
    "strposition": "strpos({0}, {1})",
    "contains": "strpos({0}, {1}) > 0",
    "startswith": "starts_with({0}, {1})",
    "endswith": "right({0}, length({1})) = {1}",
    "chr": "chr({0:INTEGER})",
    "uuid": "gen_random_uuid()",
    "regexplike": _matching("{}"),
    "regexpfullmatch": _matching("^(?:{})$"),
    "regexpreplace": _replace,
    "regexpextract": _extract,
}

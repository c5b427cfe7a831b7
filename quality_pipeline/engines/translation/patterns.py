"""A regular expression as RE2 reads it, rewritten in another engine's syntax so that it matches the same texts.

Engines differ in `.`, `\\b`, `\\w`, flags and Unicode classes, and PostgreSQL's classes follow the collation. So every
set of characters is spelt out, from asking RE2 itself (in DuckDB) which characters it takes.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB, reference_duckdb
from quality_pipeline.engines.re2 import TOKEN, characters_up_to, literals
from quality_pipeline.errors import QueryError


class Syntax(NamedTuple):
    """Where an engine's regular expressions differ from the others'."""

    end: str  # the anchor at the end of the text
    code_point: str  # the format of an escaped character
    most_repeats: int  # the greatest number in `{n,m}`
    long_set: str  # the format of a set, given its first ranges and the rest
    takes_longest: bool  # of several ways to match; RE2 takes the first


POSTGRES_SYNTAX = Syntax(r"\Z", r"\U{:08x}", 255, "[{}{}]", takes_longest=True)
# Java goes through a set's ranges one by one, but enters a nested set only if those before it fail.
JAVA_SYNTAX = Syntax(r"\z", r"\x{{{:x}}}", 1000, "[{}[{}]]", takes_longest=False)

_LAST = 0x10FFFF
# An ASCII set treats all later characters alike: the last that folds to an ASCII letter is the kelvin sign.
_LAST_FOLDED = 0x2200
_FIRST_RANGES = 8

_WORD = "[0-9A-Za-z_]"
_BOUNDARIES = {
    r"\b": f"(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD})",
    r"\B": f"(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD})",
}
_LINE_ANCHORS = {"^": r"(?<![^\n])", "$": r"(?![^\n])"}


@lru_cache(maxsize=256)
def translated(pattern: str, syntax: Syntax, *, locating: bool = False) -> str:
    """`locating`: it matters which text matched, not only whether any did. Raises QueryError if that would differ."""
    anchors = _BOUNDARIES | {"^": r"\A", r"\A": r"\A", "$": syntax.end, r"\z": syntax.end}
    with reference_duckdb() as re2:
        re2.fetch(f"SELECT {DUCKDB.matches(DUCKDB.text(''), pattern)}")
        pieces: list[str] = []
        groups: list[tuple[int, set[str]]] = []
        flags: set[str] = set()
        for token in TOKEN.finditer(pattern):
            lazy = locating and bool(token["repeat"]) and bool(token["lazy"]) != ("U" in flags)
            if locating and syntax.takes_longest and (lazy or (token[0] == "|" and not _plain_choices(pattern))):
                raise QueryError(f"PostgreSQL may match other text than DuckDB for `{pattern}`, given its | or lazy ?.")
            if token["scope"] or token["open"]:
                if token["scope"] != ")":
                    groups.append((len(pieces), flags))
                    pieces.append("(" if token["open"] else "(?:")
                on, _, off = (token["flags"] or "").partition("-")
                flags = (flags | set(on)) - set(off)
            elif token[0] == ")":
                start, flags = groups.pop()
                pieces[start:] = ["".join(pieces[start:]) + ")"]
            elif token[0] == "|":
                pieces.append("|")
            elif token["repeat"]:
                pieces.append(_repeated(pieces.pop(), token, syntax.most_repeats) + "?" * lazy)
            elif anchor := token["anchor"]:
                pieces.append(f"(?:{(anchors | (_LINE_ANCHORS if 'm' in flags else {}))[anchor]})")
            elif token["set"]:
                pieces.append(_spelt_out(re2, token["set"], flags, syntax))
            else:
                for character in literals(token):
                    folds = "i" in flags and character.lower() != character.upper()
                    pieces.append(_spelt_out(re2, character, flags, syntax) if folds else _escaped(character, syntax))
    return "".join(pieces)


def _plain_choices(pattern: str) -> bool:
    """Whether every choice is among words of which none starts another."""
    lists = re.findall(r"(?:^|\((?:\?:)?)([\w -]+(?:\|[\w -]+)+)(?=\)|$)", pattern)
    words = [choices.lower().split("|") for choices in lists]
    overlap = any(a != b and a.startswith(b) for some in words for a in some for b in some)
    return not overlap and sum(choices.count("|") for choices in lists) == pattern.count("|")


def _repeated(piece: str, token: re.Match[str], limit: int) -> str:
    """A piece with its repeat. One of more than `limit` times is written as several."""
    least = int(token["least"] or 0)
    most = int(token["most"] or least)
    if most <= limit:
        return piece + token["repeat"]
    steps = [
        f"{piece}{{{min(max(least - done, 0), limit)},{min(most - done, limit)}}}" for done in range(0, most, limit)
    ]
    return f"(?:{''.join(steps)}{f'{piece}*' if token['comma'] == ',' else ''})"


def _spelt_out(re2: DuckDB, characters: str, flags: set[str], syntax: Syntax) -> str:
    """A set, such as `\\w` or `[^a-z]`, as the ranges of characters that RE2 takes for it."""
    last = _LAST_FOLDED if characters.isascii() and not re.search(r"\\[pP]|\\x\{", characters) else _LAST
    taken = DUCKDB.matches("c", f"(?{''.join(flags & {'i', 's'})}:{characters})")
    ranges = re2.fetch(
        "SELECT min(c), max(c) FROM (SELECT c, code - row_number() OVER (ORDER BY code) AS run "
        f"FROM {characters_up_to(last)} WHERE {taken}) GROUP BY run ORDER BY 1"
    )
    spans = [f"{_escaped(a, syntax)}-{_escaped(chr(_LAST) if ord(z) == last else z, syntax)}" for a, z in ranges]
    first, rest = "".join(spans[:_FIRST_RANGES]), "".join(spans[_FIRST_RANGES:])
    return syntax.long_set.format(first, rest) if rest else f"[{first}]" if first else "(?:(?!))"


def _escaped(character: str, syntax: Syntax) -> str:
    return character if character.isascii() and character.isalnum() else syntax.code_point.format(ord(character))

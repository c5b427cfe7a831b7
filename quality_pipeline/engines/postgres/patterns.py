"""A regular expression as RE2 reads it, rewritten for PostgreSQL.

The two differ in `.`, `\\b`, `\\w`, flags and Unicode classes, and PostgreSQL's classes follow the collation. So every
set of characters is spelt out, from asking RE2 itself (in DuckDB) which characters it takes.
"""

from __future__ import annotations

import re
from functools import lru_cache

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB, reference_duckdb
from quality_pipeline.engines.re2 import TOKEN, characters_up_to, literals
from quality_pipeline.errors import QueryError

_MOST_REPEATS = 255
_LAST = 0x10FFFF
# An ASCII set treats all later characters alike: the last that folds to an ASCII letter is the kelvin sign.
_LAST_FOLDED = 0x2200

_WORD = "[0-9A-Za-z_]"
_ANCHORS = {
    "\\A": "^",
    "\\z": "$",
    "\\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    "\\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_LINE_ANCHORS = {"^": r"(?<![^\n])", "$": r"(?![^\n])"}


@lru_cache(maxsize=256)
def for_postgres(pattern: str, *, locating: bool = False) -> str:
    """`locating`: it matters which text matched, not only whether any did. Raises QueryError if that would differ."""
    with reference_duckdb() as re2:
        re2.fetch(f"SELECT {DUCKDB.matches(DUCKDB.text(''), pattern)}")
        pieces: list[str] = []
        groups: list[tuple[int, set[str]]] = []
        flags: set[str] = set()
        for token in TOKEN.finditer(pattern):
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
                pieces.append(_repeated(pieces.pop(), token))
            elif anchor := token["anchor"]:
                pieces.append(f"(?:{(_ANCHORS | (_LINE_ANCHORS if 'm' in flags else {})).get(anchor, anchor)})")
            elif token["set"]:
                pieces.append(_spelt_out(re2, token["set"], flags))
            else:
                pieces += (_literal(re2, c, flags) for c in literals(token))
            if locating and (token["lazy"] or "U" in flags or (token[0] == "|" and not _plain_choices(pattern))):
                # RE2 takes the first way to match and PostgreSQL the longest.
                raise QueryError(f"PostgreSQL may match other text than DuckDB for `{pattern}`, given its | or lazy ?.")
    return "".join(pieces)


def _plain_choices(pattern: str) -> bool:
    """Whether every choice is among words of which none starts another."""
    lists = re.findall(r"(?:^|\((?:\?:)?)([\w -]+(?:\|[\w -]+)+)(?=\)|$)", pattern)
    words = [choices.lower().split("|") for choices in lists]
    overlap = any(a != b and a.startswith(b) for some in words for a in some for b in some)
    return not overlap and sum(choices.count("|") for choices in lists) == pattern.count("|")


def _repeated(piece: str, token: re.Match[str]) -> str:
    if not token["least"]:
        return f"(?:{piece}){token['repeat']}"
    least = int(token["least"])
    most = int(token["most"]) if token["most"] else None if token["comma"] else least
    steps = [
        f"(?:{piece}){{{min(max(least - done, 0), _MOST_REPEATS)},{min((most or least) - done, _MOST_REPEATS)}}}"
        for done in range(0, most or least, _MOST_REPEATS)
    ]
    return f"(?:{''.join(steps)}{f'(?:{piece})*' if most is None else ''})"


def _literal(re2: DuckDB, character: str, flags: set[str]) -> str:
    folds = "i" in flags and character.lower() != character.upper()
    return _spelt_out(re2, character, flags) if folds else _escaped(ord(character))


def _spelt_out(re2: DuckDB, characters: str, flags: set[str]) -> str:
    last = _LAST_FOLDED if characters.isascii() and not re.search(r"\\[pP]|\\x\{", characters) else _LAST
    taken = DUCKDB.matches("c", f"(?{''.join(flags & {'i', 's'})}:{characters})")
    ranges = re2.fetch(
        "SELECT min(code), max(code) FROM (SELECT code, code - row_number() OVER (ORDER BY code) AS run "
        f"FROM {characters_up_to(last)} WHERE {taken}) GROUP BY run ORDER BY 1"
    )
    spans = (f"{_escaped(low)}-{_escaped(_LAST if high == last else high)}" for low, high in ranges)
    return f"[{''.join(spans)}]" if ranges else "(?:(?!))"


def _escaped(code: int) -> str:
    if code < 128 and chr(code).isalnum():
        return chr(code)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

"""The parts of a regular expression as RE2, DuckDB's engine, reads it. Only RE2 is asked what a part matches."""

from __future__ import annotations

import re

TOKEN = re.compile(
    r"""\\Q(?P<quoted>.*?)(?:\\E|\Z)
      | \(\?(?P<flags>[imsU-]*)(?P<scope>[:)])
      | (?P<open>\((?:\?P?<\w+>)?)
      | (?P<repeat>[*+?]|\{(?P<least>0|[1-9]\d{0,8})(?P<comma>,(?P<most>0|[1-9]\d{0,8})?)?\})(?P<lazy>\?)?
      | (?P<anchor>[$^]|\\[AzbB])
      | (?P<set>\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|[A-Za-z])|\.)
      | (?P<other>\\?.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def literals(token: re.Match[str]) -> str:
    """The characters that a token of plain or quoted text stands for."""
    return token[0][-1] if token["other"] else token["quoted"] or ""


def characters_up_to(last: int) -> str:
    """A DuckDB relation of each character `c` and its `code`. Surrogates are no characters."""
    codes = f"FROM range(0, {min(last + 1, 0xD800)}) UNION ALL FROM range({0xE000}, {last + 1})"
    return f"(SELECT code, chr(CAST(code AS INTEGER)) AS c FROM ({codes}) AS t(code))"

"""A pattern in RE2's syntax, respelt so that Java's engine, which Spark uses, matches the same texts."""

from __future__ import annotations

import re

from quality_pipeline.errors import QueryError

_ESCAPE = r"\\(?:Q.*?(?:\\E|\Z)|[pPx]\{[^}]*\}|[pP].|x..|0[0-7]{0,2}|.)"
_POSIX = r"\[:\^?[a-z]+:\]"
_PIECE = re.compile(
    rf"{_ESCAPE}|\[\^?\]?(?:{_POSIX}|{_ESCAPE}|[^\]])*\]|\(\?P?<\w+>|\(\?[-a-zA-Z]*[:)]|\{{\d+(?:,\d*)?\}}|.", re.DOTALL
)
_MEMBER = re.compile(rf"{_POSIX}|{_ESCAPE}|.", re.DOTALL)
_SAME_IN_A_CLASS = {r"\s": r"[\t\n\f\r ]", r"\S": r"[^\t\n\f\r ]", r"\v": r"\x0B"}
_RESPELT = {
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",  # Java's own takes any letter for part of a word
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
    "{": r"\{",
}
_POSIX_NAMES = {"ascii": "ASCII", "xdigit": "XDigit"}


def java_pattern(pattern: str, *, whole: bool) -> str:
    """`whole`: it must match all of a value, though Spark searches. Groups keep their numbers."""
    pieces, by_line = [], [False]
    for piece in _PIECE.findall(pattern):
        if piece.startswith("(") and piece[-1] != ")":
            by_line.append(by_line[-1])
        elif piece == ")" and len(by_line) > 1:
            by_line.pop()
        if flags := re.fullmatch(r"\(\?([a-zA-Z]*)-?([a-zA-Z]*)[:)]", piece):
            by_line[-1] = "m" not in flags[2] and (by_line[-1] or "m" in flags[1])
            if "U" in piece and not whole:
                raise QueryError("Spark has no (?U) flag. Write the pattern with lazy repeats, such as `+?`.")
            pieces.append(piece.replace("U", ""))
        elif piece == "$":  # Java's also matches before a final line break
            pieces.append("$" if by_line[-1] else r"\z")
        elif piece == "^":  # and its ^ not after one
            pieces.append(r"(?<![^\n])" if by_line[-1] else r"\A")
        elif piece.startswith("[") and len(piece) > 1:
            negated = piece.startswith("[^")
            pieces.append(f"[{'^' * negated}{''.join(map(_member, _MEMBER.findall(piece[1 + negated : -1])))}]")
        else:
            pieces.append("(" if piece.endswith(">") and piece[0] == "(" else _RESPELT.get(piece) or _escape(piece))
    body = "".join(pieces)
    # d: only \n ends a line. u: letter case is Unicode's.
    return rf"(?du)\A(?:{body})\z" if whole else f"(?du){body}"


def _member(piece: str) -> str:
    if posix := re.fullmatch(r"\[:(\^?)(\w+):\]", piece):
        name = _POSIX_NAMES.get(posix[2], posix[2].title())
        return f"[{posix[1]}\\w]" if name == "Word" else f"[{posix[1]}\\p{{{name}}}]"
    return "\\" + piece if piece in ("[", "]", "&", "^") else _escape(piece)


def _escape(piece: str) -> str:
    if named := re.fullmatch(r"\\([pP])\{(\^?)(\w+)\}", piece):
        letter = named[1].swapcase() if named[2] else named[1]
        name = "all" if named[3] == "Any" else named[3] if len(named[3]) <= 2 else f"Is{named[3]}"
        return f"\\{letter}{{{name}}}"
    if piece.startswith(r"\0"):
        return f"\\x{int(piece[1:], 8):02x}"
    if piece.startswith(r"\Q") and not piece.endswith(r"\E"):
        return piece + r"\E"
    return _SAME_IN_A_CLASS.get(piece, piece)

"""What the standard and a contract both have but spell differently: patterns, date formats, bounds and operators."""

from __future__ import annotations

import re

OPTIONS = {
    "minimum": "min",
    "maximum": "max",
    "exclusiveMinimum": "above",
    "exclusiveMaximum": "below",
    "minLength": "min_length",
    "maxLength": "max_length",
}
OPERATORS = {
    "mustBeGreaterOrEqualTo": "min",
    "mustBeLessOrEqualTo": "max",
    "mustBeGreaterThan": "above",
    "mustBeLessThan": "below",
}

_ANYTHING = r"[\s\S]*"
_FLAGS = re.compile(r"(\(\?[a-zA-Z]+\))?(.*)", re.DOTALL)
# Java's letters and strptime's. The first spelling of a directive is the one that is written.
_DIRECTIVES = {
    **{"yyyy": "%Y", "uuuu": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m", "dd": "%d"},
    **{"d": "%-d", "EEEE": "%A", "EEE": "%a", "HH": "%H", "H": "%-H", "hh": "%I", "h": "%-I", "mm": "%M", "ss": "%S"},
    **{"SSSSSS": "%f", "SSS": "%g", "a": "%p", "XXX": "%z", "XX": "%z", "X": "%z", "Z": "%z", "xxx": "%z"},
}


def searching(pattern: str) -> str:
    """A pattern of the standard, which may match anywhere in a value, in RE2's syntax."""
    return re.sub(r"\\u([0-9a-fA-F]{4})|\\.", lambda escape: rf"\x{{{escape[1]}}}" if escape[1] else escape[0], pattern)


def to_whole(pattern: str) -> str:
    """A pattern that searches, as one that must match the whole value."""
    flags, body = _split(searching(pattern))
    outline = _outline(body)
    if "|" in outline:
        return f"{flags}{_ANYTHING}(?:{body}){_ANYTHING}"
    if "m" in flags:
        return f"{flags}{_ANYTHING}{body}{_ANYTHING}"
    body = body[1:] if re.match(r"\^(?![*+?{])", outline) else _ANYTHING + body
    return flags + (body[:-1] if outline.endswith("$") else body + _ANYTHING) or "^$"


def to_search(pattern: str) -> str | None:
    """A whole-value pattern as one that searches; None if it needs more than ECMAScript's syntax."""
    if re.search(r"\\[pPQzAC]|\\x\{|\[:\w+:\]|\(\?[a-zA-Z-]", pattern.replace("\\\\", "")):
        return None
    return f"^(?:{pattern})$" if "|" in _outline(pattern) else f"^{pattern}$"


def _split(pattern: str) -> tuple[str, str]:
    match = _FLAGS.fullmatch(pattern)
    assert match
    return match[1] or "", match[2]


def _outline(pattern: str) -> str:
    """The pattern's top level: each escape, class and group is one `_`."""
    outline, groups = re.subn(r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\\.", "_", pattern)[0], 1
    while groups:
        outline, groups = re.subn(r"\([^()]*\)", "_", outline)
    return outline


def to_strptime(java: str) -> str | None:
    """None if the format has a field that strptime lacks."""
    parts = []
    for token in re.finditer(r"'([^']*)'|([A-Za-z\[\]])\2*|.", java):
        if token[2] and token[0] not in _DIRECTIVES and token[0] != "T":
            return None
        literal = token[0] if token[1] is None else token[1] or "'"
        parts.append(_DIRECTIVES.get(token[0]) or literal.replace("%", "%%"))
    return "".join(parts)


def to_java(strptime: str) -> str | None:
    """None if the format would not read back as it is."""
    letters = {directive: java for java, directive in reversed(_DIRECTIVES.items())}
    java = re.sub(r"%-?.|[A-Za-z]+", lambda token: letters.get(token[0], f"'{token[0]}'"), strptime)
    return java if to_strptime(java) == strptime else None

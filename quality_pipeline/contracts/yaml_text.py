"""Writing YAML: a contract's keys, whose scalars are all text, and documents for tools that give scalars a type."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import yaml

_TAG = "tag:yaml.org,2002:"


class _Typed(yaml.SafeDumper):
    """A YAML writer whose scalars keep their types. It indents lists and writes no aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


class _Text(_Typed):
    """A YAML writer for text, which leaves numbers and flags bare and quotes what would read as null."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        return _TAG + "str" if tag.removeprefix(_TAG) in ("int", "float", "bool", "timestamp") else tag


def _decimal(dumper: yaml.SafeDumper, number: Decimal) -> yaml.ScalarNode:
    text = f"{number:f}"
    return dumper.represent_scalar(_TAG + ("float" if "." in text else "int"), text)


def _string(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar(_TAG + "str", text, None if text.isprintable() else '"')


_Typed.add_representer(Decimal, _decimal)
_Typed.add_representer(str, _string)
# YAML 1.2 reads 08 and 1e3 as numbers, so as text they need quotes.
_Typed.add_implicit_resolver(_TAG + "float", re.compile(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?$"), list("-+.0123456789"))


def _dump(value: Any, dumper: type[yaml.SafeDumper], flow: bool | None) -> str:
    return yaml.dump(
        value, Dumper=dumper, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def typed_block(document: Any) -> str:
    return _dump(document, _Typed, False)


def block(declaration: Mapping[str, Any]) -> str:
    return _dump(declaration, _Text, None if any(not isinstance(v, str) for v in declaration.values()) else False)


def inline(value: Any) -> str:
    """A key or value on one line."""
    return _dump([value], _Text, True).strip()[1:-1]


def one_line(text: str) -> str:
    """With a space for whatever cannot be printed."""
    return "".join(c if c.isprintable() else " " for c in text)


def comment(text: str, indent: str = "") -> str:
    return "".join(f"{indent}# {one_line(line)}".rstrip() + "\n" for line in text.split("\n"))


def portable(declaration: Mapping[str, Any]) -> dict[str, Any]:
    """The keys, with a variable in place of a source's URL that may hold a password or a token."""
    source = declaration.get("source")
    if isinstance(source, dict) and re.search(r"://.*:.*@|[?;]", re.sub(r":\$\{\w+\}@", "@", source["url"])):
        return {**declaration, "source": {**source, "url": "${SOURCE_URL}"}}
    return dict(declaration)

"""A contract's `vars`: values for its SQL, each of the kind that its default has."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.names import NameMap, NameSet

Variable = bool | Decimal | date | str
# The toolkit gives these their values.
RESERVED = NameSet(("partition_start", "partition_end", "since"))
_KINDS = {bool: "true or false", Decimal: "a number", date: "a date such as 2024-01-31", str: "text, in quotes"}


def parse_variables(node: Node) -> NameMap[Variable]:
    variables: NameMap[Variable] = NameMap()
    for name, value in node.mapping().items():
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
            value.fail("a variable's name starts with a letter, and has letters, digits and `_`. Rename it.")
        if name in RESERVED or name in variables:
            value.fail(f"${name} has a value already. Choose another name.")
        if isinstance(value.value, dict):
            variables[name] = value.mapping(("text",), required=("text",))["text"].text(blank=True)
        else:
            variables[name] = _read(value.text())
    return variables


def keeping_text(declaration: Any, texts: Collection[object]) -> Any:
    """The declaration, with each variable of `texts` that could pass for another kind written as `{text: VALUE}`."""
    variables = declaration.get("vars") if isinstance(declaration, dict) else None
    if not isinstance(variables, dict):
        return declaration
    unclear = {
        name: {"text": value}
        for name, value in variables.items()
        if name in texts and isinstance(value, str) and (not value or _read(value) != value)
    }
    return declaration | {"vars": variables | unclear}


def configured(defaults: Mapping[str, Variable], config: Mapping[str, Any]) -> NameMap[Variable]:
    """The variables, with the values that the run configuration has for them. Raises ValueError on a wrong one."""
    values = NameMap(defaults)
    for name in (name for name in defaults if name in config):
        given, kind = config[name], type(defaults[name])
        if isinstance(given, float):
            given = Decimal(repr(given))
        if kind is not str:
            given = _read(f"{given:f}" if isinstance(given, Decimal) else str(given))
        if not isinstance(given, kind):
            raise ValueError(f"`{name}` must be {_KINDS[kind]}.")
        values[name] = given
    return values


def _read(text: str) -> Variable:
    """Only the plain spelling of a number, flag or date is one: 007 and NO are text."""
    if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", text):
        return Decimal(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            return date.fromisoformat(text)
    return text

"""A property of a schema object as a column: its type, its flags and its `logicalTypeOptions`."""

from __future__ import annotations

import re

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.odcs.draft import Draft, Keys, Unenforceable, entries, flag, own_settings, quoted, text
from quality_pipeline.contracts.odcs.spelling import OPTIONS, to_strptime, to_whole
from quality_pipeline.contracts.types import FLOAT, STRING, TEMPORAL, TIME, ColumnType, parse_number

LOGICAL_TYPES = ("string", "integer", "number", "boolean", "date", "timestamp", "time", "object", "array")
_OPEN = ("", "public", "open", "internal", "unclassified", "none")
_PERSONAL_TAGS = {"pii", "sensitive", "personal"}


def add_column(draft: Draft, keys: Keys) -> str:
    """Declare the property's column, and give its name."""
    name = text(keys, "physicalName") or keys["name"].text()
    if name in draft.columns:
        keys["name"].fail(f"`{name}` is repeated. Keep one.")
    draft.physical[keys["name"].text()] = name
    options = keys["logicalTypeOptions"].mapping() if "logicalTypeOptions" in keys else {}
    logical = keys["logicalType"].choice(LOGICAL_TYPES) if "logicalType" in keys else ""
    physical = text(keys, "physicalType").lower()
    kind = draft.types[name] = _type(logical, physical, options)
    column = draft.columns[name] = {"type": kind.spelling} if kind else {}
    if description := text(keys, "description"):
        column["description"] = description
    tags = {tag.text(blank=True).lower() for tag in entries(keys, "tags")}
    if text(keys, "classification").lower() not in _OPEN or tags & _PERSONAL_TAGS:
        column["sensitive"] = "true"
    column |= {key: "true" for key in ("required", "unique") if flag(keys, key)}
    if kind == STRING and (size := re.fullmatch(r"n?(?:var)?char\w*(?: varying)? ?[(\[](\d{1,9})[)\]]", physical)):
        column["max_length"] = size[1]
    nested = [key for key in ("properties", "items") if key in keys]
    if (logical and not kind) or nested:
        promises = ", ".join([f"the type `{logical or physical}`", *(f"`{key}`" for key in (*options, *nested))])
        draft.leave(f"{name}_type", f"{promises} of {name}: a contract has no such type.")
    else:
        for key in options:
            with draft.attempt(f"{name}_{key}", f"`{key}` of {name}"):
                _add_option(draft, name, key, options)
    column |= own_settings(keys)
    return name


def _type(logical: str, physical: str, options: Keys) -> ColumnType | None:
    spelling = text(options, "format")
    # Version 3.0 has `date` alone, for every kind of time.
    if logical == "time" or (logical in ("date", "timestamp") and re.match(r"time(tz)?\b", physical)):
        zoned = (
            flag(options, "timezone")
            or re.search("tz|with time zone", physical)
            or "%z" in (to_strptime(spelling) or "")
        )
        return None if zoned else TIME
    if logical in ("date", "timestamp"):
        if flag(options, "timezone") or re.search(r"(stamp_?l?tz|with (local )?time zone|offset)", physical):
            return ColumnType("timestamptz")
        directives = to_strptime(spelling) or ""
        timed = logical == "timestamp" or "time" in physical or re.search("%-?[HI]", directives)
        return ColumnType("timestamptz" if "%z" in directives else "timestamp" if timed else "date")
    if logical in ("integer", "number"):
        digits = re.fullmatch(r"(?:decimal|numeric|number) ?\( ?(\d+) ?(?:, ?(\d+) ?)?\)", physical)
        if logical == "number" and digits and int(digits[2] or 0) <= int(digits[1]) <= 38:
            return ColumnType("decimal", int(digits[1]), int(digits[2] or 0))
        if spelling in ("u64", "i128", "u128"):
            return ColumnType("decimal", 38, 0)
        whole = logical == "integer" or re.fullmatch(r"(tiny|small|big)?(int(eger|\d+)?|serial\d?)|long", physical)
        return ColumnType("integer") if whole else FLOAT
    return ColumnType(logical) if logical in ("string", "boolean") else None


def _add_option(draft: Draft, column: str, key: str, options: Keys) -> None:
    node, kind = options[key], draft.types[column]
    if key.startswith("exclusive") and _is_flag(node):
        return
    if key in OPTIONS:
        # In version 3.0, `exclusiveMinimum: true` makes `minimum` exclusive.
        marker = options.get(f"exclusive{key.title()}")
        exclusive = marker and _is_flag(marker) and marker.flag()
        draft.add_rule(column, OPTIONS[f"exclusive{key.title()}" if exclusive else key], node.text())
    elif key == "pattern":
        draft.add_rule(column, "pattern", to_whole(node.text()))
    elif key == "multipleOf":
        step, value = f"{node.parsed(parse_number):f}", quoted(column)
        near = f"abs({value} / {step} - round({value} / {step})) <= 1e-9 + abs({value} / {step}) * 1e-15"
        draft.add_check({"name": f"{column}_multiple_of", "expect": near if kind == FLOAT else f"{value} % {step} = 0"})
    elif key == "format":
        _add_format(draft, column, node.text())
    elif key == "defaultTimezone":
        if draft.settings.setdefault("timezone", node.text()) != node.text():
            raise Unenforceable(f"a table has one timezone, and this one's is {draft.settings['timezone']}.")
    elif key != "timezone":
        raise Unenforceable("a contract has no such rule.")


def _is_flag(node: Node) -> bool:
    return node.text().lower() in ("true", "false")


def _add_format(draft: Draft, column: str, spelling: str) -> None:
    kind = draft.types[column]
    if kind and kind.kind in (*TEMPORAL, "time") and "%" in (directives := to_strptime(spelling) or ""):
        draft.columns[column]["format"] = directives
    elif bits := re.fullmatch(r"([iu])(8|16|32)", spelling):
        low = -(2 ** (int(bits[2]) - 1)) if bits[1] == "i" else 0
        within = f"{quoted(column)} BETWEEN {low} AND {low + 2 ** int(bits[2]) - 1}"
        draft.add_check({"name": f"{column}_format", "expect": within})
    elif spelling in ("u64", "u128"):
        draft.add_check({"name": f"{column}_format", "expect": f"{quoted(column)} >= 0"})
    elif spelling == "password":
        draft.columns[column]["sensitive"] = "true"
    elif spelling not in ("i64", "i128", "f32", "f64"):
        raise Unenforceable(f"`{spelling}` is not a format that is checked.")

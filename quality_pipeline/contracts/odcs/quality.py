"""The `quality` list of a property or a schema object as rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.odcs import ENGINE
from quality_pipeline.contracts.odcs.draft import Draft, Keys, Unenforceable, entries, literal, quoted, text
from quality_pipeline.contracts.odcs.limits import ALL_OPERATORS, Limits
from quality_pipeline.contracts.odcs.spelling import searching, to_whole
from quality_pipeline.contracts.rule import Declared
from quality_pipeline.contracts.rules import COLUMN_RULES
from quality_pipeline.contracts.types import STRING

# Version 3.0 names a `rule` where 3.1 names a `metric`.
_RULES = {"nullCheck": "nullValues", "duplicateCount": "duplicateValues", "validValues": "invalidValues"}
_WARNINGS = ("info", "warn", "warning", "low", "minor")


def add_quality(draft: Draft, element: Keys, column: str | None) -> None:
    for keys in _merged(entries(element, "quality")):
        metric = text(keys, "metric") or _RULES.get(text(keys, "rule"), text(keys, "rule"))
        kind = text(keys, "type") or ("library" if metric else "text")
        if kind == "custom" and text(keys, "engine") == ENGINE and "implementation" in keys:
            _add_own(draft, keys["implementation"], column)
            continue
        options = {"name": text(keys, "name") or text(keys, "id"), "description": text(keys, "description")}
        if severity := text(keys, "severity").lower():
            options["on_failure"] = "warn" if severity in _WARNINGS else "block"
        options = {key: value for key, value in options.items() if value}
        name = options.get("name") or "_".join(filter(None, (column, metric or kind)))
        said = f' ("{" ".join(options["description"].split())}")' if "description" in options else ""
        with draft.attempt(name, f"the {metric or kind} rule of {column or draft.names[0]}{said}"):
            if kind == "sql":
                from quality_pipeline.contracts.odcs.queries import check_of

                check = check_of(draft, text(keys, "query"), column, Limits.read(keys))
                draft.add_check(({"name": name} if column else {}) | options | check)
            elif kind == "library":
                _add_metric(draft, keys, metric, column, options, name)
            else:
                engine = text(keys, "engine")
                raise Unenforceable(f"it is written for {engine}." if engine else "it is a description only.")


def _merged(rules: list[Node]) -> Iterator[dict[str, Node]]:
    """A rule has one operator, so a range is two rules that differ in nothing else. Here they are one."""

    def rest(keys: Keys) -> dict[str, Any]:
        return {key: node.value for key, node in keys.items() if key not in ALL_OPERATORS}

    held: dict[str, Node] = {}
    for keys in (rule.mapping() for rule in rules):
        sides = sorted(key[:10] for key in (*held, *keys) if key in ALL_OPERATORS)
        if sides == ["mustBeGrea", "mustBeLess"] and rest(held) == rest(keys):
            held |= keys
            continue
        yield from [held] if held else ()
        held = keys
    yield from [held] if held else ()


def _add_own(draft: Draft, implementation: Node, column: str | None) -> None:
    if not column:
        draft.checks.append({key: node.value for key, node in implementation.mapping().items()})
        return
    rules = draft.columns[column]
    for key, node in implementation.mapping(COLUMN_RULES).items():
        if key == "type" and key in rules and isinstance(node.value, dict):
            rules[key] = {"value": rules[key], **node.value}
        elif rules.setdefault(key, node.value) != node.value:
            node.fail(f"{column} has a `{key}` rule already. Keep one.")


def _add_metric(draft: Draft, keys: Keys, metric: str, column: str | None, options: dict[str, str], name: str) -> None:
    arguments = {**keys, **(keys["arguments"].mapping() if "arguments" in keys else {})}
    implied = "rule" in keys and metric != "rowCount" and not keys.keys() & set(ALL_OPERATORS)
    limits = Limits.read({"mustBe": Node("0")} if implied else keys)
    tolerance = limits.tolerance()
    if metric == "rowCount":
        if limits.percent:
            raise Unenforceable("a row count is not a percentage.")
        rows = {"rows": {key: str(bound) for key, bound in limits.whole().items()}}
        draft.add_check(options | (rows if limits.centre is None else limits.metric("count(*)")))
    elif metric == "duplicateValues":
        parts = [draft.column(part.text()) for part in entries(arguments, "properties")]
        if tolerance is None or not (parts or column):
            raise Unenforceable("duplicates need their `properties`, and take an upper limit only.")
        if column and not parts and "unique" not in draft.columns[column]:
            draft.add_rule(column, "unique", "true", options | tolerance)
        else:
            draft.add_check(options | {"unique": parts or column} | tolerance)
    elif not column or metric not in ("nullValues", "missingValues", "invalidValues"):
        raise Unenforceable(f"the standard defines no such metric for a {'property' if column else 'table'}.")
    else:
        key, value, violates = _violation(draft, metric, column, arguments)
        # The standard's percentage is of all rows; that of a column's rule is of the rows that have a value.
        same_base = key == "required" or not limits.percent
        if tolerance is None:
            count = f"count(CASE WHEN {violates} THEN 1 END)"
            draft.add_check(
                {"name": name} | options | limits.metric(f"100.0 * {count} / count(*)" if limits.percent else count)
            )
        elif key and same_base and key not in draft.columns[column]:
            draft.add_rule(column, key, value, options | tolerance)
        else:
            draft.add_check({"name": name} | options | {"expect": f"NOT ({violates})"} | tolerance)


def _violation(draft: Draft, metric: str, column: str, arguments: Keys) -> tuple[str | None, Any, str]:
    """The column's rule that counts the same rows, if there is one, its value, and the same in SQL."""
    name = quoted(column)
    spelt = name if draft.types[column] == STRING else f"CAST({name} AS VARCHAR)"
    listed = [item.text(blank=True) for item in entries(arguments, metric.removeprefix("in"))]
    values = [value for value in listed if value]
    literals = ", ".join(map(literal, values))
    if metric != "invalidValues":
        if not values:
            return "required", "true", f"{name} IS NULL"
        return None, None, f"{name} IS {'NULL OR' if '' in listed else 'NOT NULL AND'} {spelt} IN ({literals})"
    tests: list[tuple[str | None, Any, str]] = [("allowed", values, f"{name} IN ({literals})")] if values else []
    if pattern := text(arguments, "pattern"):
        COLUMN_RULES["pattern"].arguments("pattern", Declared(Node(to_whole(pattern))))
        key = "pattern" if draft.types[column] in (STRING, None) else None
        tests.append((key, to_whole(pattern), f"regexp_matches({spelt}, {literal(searching(pattern))})"))
    if listed and not values:
        tests.append((None, None, "FALSE"))
    if not tests:
        raise Unenforceable("it has neither `validValues` nor a `pattern`.")
    key, value, _ = tests[0] if len(tests) == 1 else (None, None, "")
    return key, value, f"{name} IS NOT NULL AND NOT ({' AND '.join(test for _, _, test in tests)})"

"""A rule as entries of the standard's `quality` list. No entries: the standard cannot say the same."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.expressions import Expression, write
from quality_pipeline.contracts.key_rules import Unique
from quality_pipeline.contracts.odcs.draft import literal
from quality_pipeline.contracts.odcs.spelling import OPERATORS, to_search
from quality_pipeline.contracts.row_rules import BOUNDS
from quality_pipeline.contracts.types import NUMBERS, STRING, ColumnType, parse_number

if TYPE_CHECKING:
    from quality_pipeline.contracts.model import ColumnSpec, Contract

Entries = list[dict[str, Any]]

_OPERATORS = {bound: operator for operator, bound in OPERATORS.items()}
_SEVERITIES = {"warn": "warning", "block": "error"}
_COUNT_WHERE = "SELECT count(*) FROM {object} WHERE "


def typed(text: str, kind: ColumnType | None) -> Any:
    """A contract's value as the standard writes it: numbers and booleans bare, the rest as text."""
    if kind and kind.kind in NUMBERS:
        return Decimal(text)
    return kind.value(text) if kind and kind.kind == "boolean" else text


def column_quality(spec: ColumnSpec, key: str, value: Any, options: Mapping[str, str]) -> Entries:
    rule: dict[str, Any]
    if key in ("required", "unique"):
        rule = {"metric": "nullValues" if key == "required" else "duplicateValues"}
    elif key == "allowed":
        rule = {"metric": "invalidValues", "arguments": {"validValues": [typed(item, spec.type) for item in value]}}
    elif key == "forbidden" and spec.type and spec.type.kind in ("string", *NUMBERS):
        listed = (literal(item) if spec.type == STRING else f"{Decimal(item):f}" for item in value)
        rule = {
            "name": f"{spec.name}_{key}",
            "type": "sql",
            "query": f"{_COUNT_WHERE}{{property}} IN ({', '.join(listed)})",
        }
    elif key == "pattern" and (pattern := to_search(value)):
        rule = {"metric": "invalidValues", "arguments": {"pattern": pattern}}
    elif key in BOUNDS and spec.type and spec.type.kind in NUMBERS:
        query = f"{_COUNT_WHERE}{{property}} {BOUNDS[key][0]} {Decimal(value):f}"
        rule = {"name": f"{spec.name}_{key}", "type": "sql", "query": query}
    else:
        return []
    return _counting(rule, options, percent=key == "required")


def check_quality(key: str, check: Mapping[str, Any], contract: Contract) -> Entries:
    value, options = check[key], {option: text for option, text in check.items() if option != key}
    if key == "unique":
        parts = value if isinstance(value, list) else [value]
        if any(part in rule.expressions for rule in contract.rules if isinstance(rule, Unique) for part in parts):
            return []
        return _counting({"metric": "duplicateValues", "arguments": {"properties": parts}}, options)
    if key == "rows":
        return _ranged({"metric": "rowCount"}, value, options)
    where = _sql(options.pop("where")) if key in ("expect", "metric") and "where" in options else None
    if key == "expect":
        query = _COUNT_WHERE + (f"({where}) AND " if where else "") + f"NOT ({_sql(value)})"
        return _counting({"type": "sql", "query": query}, options)
    if key == "metric":
        query = f"SELECT {_sql(value, aggregate=True)} FROM {{object}}" + (f" WHERE {where}" if where else "")
        bounds = {bound: options.pop(bound) for bound in BOUNDS if bound in options}
        # A filtered count would read back as a rule about rows, which can quarantine.
        return (
            []
            if query.upper().startswith(_COUNT_WHERE.upper())
            else _ranged({"type": "sql", "query": query}, bounds, options)
        )
    return []


def _sql(text: str, *, aggregate: bool = False) -> str:
    return write(Expression.parse(text, aggregate=aggregate).tree, "duckdb")


def _counting(rule: dict[str, Any], options: Mapping[str, str], *, percent: bool = False) -> Entries:
    """`percent`: the rule judges every row, so its percentage is the standard's."""
    rest = dict(options)
    tolerance = rest.pop("tolerance", "0")
    if tolerance.endswith("%") and not percent:
        return []
    most = Decimal(tolerance.rstrip("% "))
    limit = {"mustBeLessOrEqualTo" if most else "mustBe": most, **({"unit": "percent"} if "%" in tolerance else {})}
    return [entry | limit for entry in _entry(rule, rest)]


def _ranged(rule: dict[str, Any], bounds: Mapping[str, str], options: Mapping[str, str]) -> Entries:
    """An entry has one operator. `mustBeBetween` is avoided, as tools differ on whether it includes its ends."""
    if not all(key in BOUNDS and _is_number(bound) for key, bound in bounds.items()):
        return []
    if len(bounds.keys() & {"min", "above"}) > 1 or len(bounds.keys() & {"max", "below"}) > 1:
        return []
    return [
        entry | {_OPERATORS[key]: Decimal(bound)} for entry in _entry(rule, options) for key, bound in bounds.items()
    ]


def _is_number(text: str) -> bool:
    try:
        parse_number(text)
    except ValueError:
        return False
    return True


def _entry(rule: dict[str, Any], options: Mapping[str, str]) -> Entries:
    rest = dict(options)
    entry = rule | {key: rest.pop(key) for key in ("name", "description") if key in rest}
    if rest.get("on_failure", "").lower() in _SEVERITIES:
        entry["severity"] = _SEVERITIES[rest.pop("on_failure").lower()]
    return [] if rest else [entry]

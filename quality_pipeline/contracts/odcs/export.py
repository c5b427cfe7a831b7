"""A contract as an ODCS 3.1 document.

A rule takes the standard's form where that means the same, and is otherwise a custom check that reads back as it was.
Nothing is said twice, so an edit to the document always counts.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.moments import Moment
from quality_pipeline.contracts.odcs import ENGINE, SETTINGS
from quality_pipeline.contracts.odcs.export_rules import check_quality, column_quality, typed
from quality_pipeline.contracts.odcs.spelling import OPTIONS, to_java, to_search
from quality_pipeline.contracts.rules import CHECK_RULES, COLUMN_RULES
from quality_pipeline.contracts.types import TRUE_WORDS, ColumnType
from quality_pipeline.contracts.yaml_text import comment, portable, typed_block

if TYPE_CHECKING:
    from quality_pipeline.contracts.model import ColumnSpec, Contract

_LOGICAL = {"float": "number", "decimal": "number", "timestamptz": "timestamp"}
_OPTIONS = {key: option for option, key in OPTIONS.items()}
_UNITS = {"s": "s", "m": "min", "h": "h", "d": "d", "w": "w"}


@dataclass(frozen=True)
class OdcsExport:
    """A contract as an ODCS document. `unsaid` lists what the standard cannot say, which only this tool reads."""

    document: dict[str, Any]
    unsaid: list[str]

    @property
    def text(self) -> str:
        lines = [f"Only {ENGINE} reads these, as the standard cannot say them:", *(f"- {u}" for u in self.unsaid)]
        return (comment("\n".join(lines)) if self.unsaid else "") + typed_block(self.document)


def export(contract: Contract, name: str) -> OdcsExport:
    declaration = portable(contract.declaration)
    unsaid: list[str] = []
    table: dict[str, Any] = {"name": name, "logicalType": "object", "physicalType": "table"}
    table |= {"description": contract.description} if contract.description else {}
    written = declaration.get("columns") or {}
    table["properties"] = [_property(spec, written[spec.name] or {}, unsaid) for spec in contract.columns.values()]
    document = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": name, "name": name, "version": "1.0.0"}
    whole: dict[str, Any] = {**document, "status": "active", "schema": [table]}
    checks = declaration.get("checks") or []
    for check in checks if isinstance(checks, list) else [checks]:
        if relationship := _relationship(name, check):
            table.setdefault("relationships", []).append(relationship)
        elif level := _latency(contract, name, check):
            whole.setdefault("slaProperties", []).append(level)
        else:
            key = next(key for key in check if key in CHECK_RULES)
            rules = check_quality(key, check, contract) or [
                _custom(check, f"the check {check.get('name', key)}", unsaid)
            ]
            table.setdefault("quality", []).extend(rules)
    settings = {key: value for key, value in declaration.items() if key not in ("description", "columns", "checks")}
    table |= _settings(settings, "", unsaid)
    return OdcsExport(whole, unsaid)


def _property(spec: ColumnSpec, written: Mapping[str, Any], unsaid: list[str]) -> dict[str, Any]:
    element: dict[str, Any] = {"name": spec.name, **_type(spec.type)}
    element |= {"description": spec.description} if spec.description else {}
    element |= {"classification": "restricted"} if spec.sensitive else {}
    options: dict[str, Any] = {"timezone": True} if spec.type and spec.type.kind == "timestamptz" else {}
    quality = []
    settings = {key: written[key] for key in ("on_failure", "format", "unit", "optional") if key in written}
    settings |= {"sensitive": written["sensitive"]} if "sensitive" in written and not spec.sensitive else {}
    # An offset or a time of day in the format would read back as another type.
    finer = {"date": "%-?[HIz]", "timestamp": "%z"}.get(spec.type.kind if spec.type else "", "$^")
    if spec.format and not re.search(finer, spec.format) and (java := to_java(settings["format"])):
        options["format"] = java
        del settings["format"]
    for key, rule in ((key, rule) for key, rule in written.items() if key in COLUMN_RULES):
        extras = {option: text for option, text in rule.items() if option != "value"} if isinstance(rule, dict) else {}
        value = rule.get("value", "true") if isinstance(rule, dict) else rule
        if (key == "type" and not extras) or (key in ("required", "unique") and value.lower() not in TRUE_WORDS):
            continue
        if not extras and key in ("required", "unique"):
            element[key] = True
        elif not extras and key == "references" and _is_shorthand(value):
            element["relationships"] = [{"type": "foreignKey", "to": value}]
        elif not extras and key == "pattern" and spec.type and (pattern := to_search(value)):
            options["pattern"] = pattern
        elif not extras and key in _OPTIONS and spec.type and not Moment.relative(value):
            options[_OPTIONS[key]] = Decimal(value) if key.endswith("length") else typed(value, spec.type)
        else:
            own = {key: extras if key == "type" else rule}
            what = f"the {'options of the ' * (key == 'type')}rule `{key}` of {spec.name}"
            quality += column_quality(spec, key, value, extras) or [_custom(own, what, unsaid)]
    element |= {key: value for key, value in (("logicalTypeOptions", options), ("quality", quality)) if value}
    return element | _settings(settings, f" of {spec.name}", unsaid)


def _type(kind: ColumnType | None) -> dict[str, str]:
    if not kind:
        return {}
    physical = {"physicalType": str(kind)} if kind.kind == "decimal" else {}
    return {"logicalType": _LOGICAL.get(kind.kind, kind.kind), **physical}


def _is_shorthand(reference: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*\.[A-Za-z_]\w*", reference, re.ASCII))


def _relationship(table: str, check: Mapping[str, Any]) -> dict[str, Any] | None:
    if list(check) != ["references"]:
        return None
    keys = check["references"]
    sides = {"from": (table, keys["columns"]), "to": (keys["table"], keys.get("to", keys["columns"]))}
    ends = {
        side: [f"{owner}.{part}" for part in (parts if isinstance(parts, list) else [parts])]
        for side, (owner, parts) in sides.items()
    }
    return {"type": "foreignKey", **ends} if all(map(_is_shorthand, ends["from"] + ends["to"])) else None


def _latency(contract: Contract, table: str, check: Mapping[str, Any]) -> dict[str, Any] | None:
    if list(check) != ["fresh"] or "by" in check["fresh"]:
        return None
    column, within = check["fresh"]["column"], check["fresh"]["within"]
    if column not in contract.columns or not contract.timezone or not _is_shorthand(f"{table}.{column}"):
        return None
    amount, unit = Decimal(within[:-1]), _UNITS[within[-1]]
    return {"property": "latency", "value": amount, "unit": unit, "element": f"{table}.{column}"}


def _custom(implementation: Mapping[str, Any], what: str, unsaid: list[str]) -> dict[str, Any]:
    unsaid.append(what)
    return {"type": "custom", "engine": ENGINE, "implementation": dict(implementation)}


def _settings(settings: dict[str, Any], owner: str, unsaid: list[str]) -> dict[str, Any]:
    unsaid += [f"the setting `{key}`{owner}" for key in settings]
    return {"customProperties": [{"property": SETTINGS, "value": settings}]} if settings else {}

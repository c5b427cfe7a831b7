"""One schema object of an ODCS file as a contract's keys, with its primary key, relationships and service levels."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.declaration import Path as KeyPath
from quality_pipeline.contracts.odcs.draft import Draft, Keys, Unenforceable, entries, flag, own_settings, text
from quality_pipeline.contracts.odcs.properties import add_column
from quality_pipeline.contracts.odcs.quality import add_quality
from quality_pipeline.contracts.types import TIMESTAMPTZ
from quality_pipeline.errors import did_you_mean, suggestion
from quality_pipeline.names import NameSet, same_name

_ELEMENT = """id name physicalName logicalType physicalType description businessName authoritativeDefinitions tags
    customProperties properties relationships quality""".split()
_OBJECT = (*_ELEMENT, "dataGranularityDescription")
_PROPERTY = _ELEMENT + """primaryKey primaryKeyPosition logicalTypeOptions required unique partitioned items examples
    partitionKeyPosition classification encryptedName transformSourceObjects transformLogic transformDescription
    criticalDataElement""".split()  # fmt: skip
_DIALECTS = {"postgresql": "postgres", "sqlserver": "tsql", "synapse": "tsql"} | {
    name: name
    for name in "athena bigquery clickhouse databricks hive mysql oracle postgres redshift snowflake trino".split()
}
_UNITS = {"s": "s|sec|seconds?", "m": "min|minutes?", "h": "h|hr|hours?", "d": "d|days?", "w": "w|weeks?"}


def read_document(content: Any, nulls: Collection[KeyPath], table: str | None, stem: str) -> tuple[str, dict[str, Any]]:
    """The table's name and keys. Of several schema objects it is `table`, or else the one named as the file is."""
    document = Node(_without_nulls(content, nulls)).mapping(required=("apiVersion",))
    if not re.match(r"v?3\.", document["apiVersion"].text()):
        document["apiVersion"].fail("only version 3 of the Open Data Contract Standard is read. Convert the file.")
    objects = [node.mapping(required=("name",)) for node in entries(document, "schema")]
    keys = _choose(objects, table, stem, document.get("schema", Node("")))
    if same_name(keys["name"].text(), table or stem):
        # This table goes by its `name` here, so its parents do too.
        for other in (other for other in objects if "physicalName" in other):
            other["name"], other["physicalName"] = other["physicalName"], other["name"]
    servers = {_DIALECTS.get(text(server.mapping(), "type"), "duckdb") for server in entries(document, "servers")}
    described = {"description": text(keys, "description")} if text(keys, "description") else {}
    draft = Draft(_names(keys), servers.pop() if len(servers) == 1 else "duckdb", described | own_settings(keys))
    properties = [node.mapping(required=("name",)) for node in entries(keys, "properties")]
    columns = {add_column(draft, own): own for own in properties}
    _add_primary_key(draft, [column for column, own in columns.items() if flag(own, "primaryKey")])
    for column, element in [*columns.items(), (None, keys)]:
        for relationship in entries(element, "relationships"):
            with draft.attempt(f"{column or 'table'}_references", f"a relationship of {column or draft.names[0]}"):
                _add_relationship(draft, relationship.mapping(required=("to",)), column, objects)
        add_quality(draft, element, column)
        known = _PROPERTY if column else _OBJECT
        for key in (key for key in element if key not in known):
            fault = f"`{key}` of {column or draft.names[0]}: version 3.1 has no such key."
            draft.leave(key, f"{fault} {suggestion(key, known)}".rstrip())
    _add_service_levels(draft, document, objects)
    return draft.names[0], draft.declaration()


def _without_nulls(value: Any, nulls: Collection[KeyPath], path: KeyPath = ()) -> Any:
    """A key whose value is null is as good as absent. In a list, null is the empty text: a missing value."""
    if isinstance(value, dict):
        return {key: _without_nulls(v, nulls, (*path, key)) for key, v in value.items() if (*path, key) not in nulls}
    if isinstance(value, list):
        return [_without_nulls(item, nulls, (*path, index)) for index, item in enumerate(value)]
    return "" if path in nulls else value


def _names(element: Keys) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (text(element, "physicalName"), element["name"].text()))))


def _find(elements: list[dict[str, Node]], name: str) -> Keys | None:
    return next((keys for keys in elements if name in NameSet((*_names(keys), text(keys, "id")))), None)


def _choose(objects: list[dict[str, Node]], table: str | None, stem: str, schema: Node) -> Keys:
    if not objects:
        schema.fail("this ODCS contract describes no table, so there is nothing to check. Add one under `schema`.")
    if len(objects) == 1:
        return objects[0]
    wanted = table or stem
    if found := _find(objects, wanted) or _find(objects, wanted.rpartition(".")[2]):
        return found
    ask = f"none is named `{table}`." if table else "none is named as the file is. Name one, with `--table`."
    choices = did_you_mean(table or "", [_names(keys)[0] for keys in objects])
    schema.fail(f"this ODCS contract describes {len(objects)} tables, and {ask} {choices}")


def _add_primary_key(draft: Draft, parts: list[str]) -> None:
    for part in parts:
        draft.columns[part] |= {"required": "true"} | ({"unique": "true"} if len(parts) == 1 else {})
    if len(parts) > 1:
        draft.add_check({"name": "primary_key", "unique": parts})


def _resolve(reference: str, objects: list[dict[str, Node]]) -> tuple[str, str]:
    """The physical table and column of `table.column` or `schema/ID/properties/ID`."""
    short = re.fullmatch(r"([^./#]+)\.([^./#]+)", reference)
    if not (parts := short or re.fullmatch(r"/?schema/([^/]+)/properties/([^/]+)", reference)):
        raise Unenforceable(f"`{reference}` is in another file, or is nested.")
    table = _find(objects, parts[1])
    column = _find([node.mapping(required=("name",)) for node in entries(table or {}, "properties")], parts[2])
    if not short and not column:
        raise Unenforceable(f"`{reference}` names no property of this file.")
    return _names(table)[0] if table else parts[1], _names(column)[0] if column else parts[2]


def _add_relationship(draft: Draft, keys: Keys, column: str | None, objects: list[dict[str, Node]]) -> None:
    targets = [_resolve(reference, objects) for reference in keys["to"].texts()]
    if column:
        for table, key in targets:
            if "references" in draft.columns[column] or "." in table:
                draft.add_check({"references": {"columns": [column], "table": table, "to": [key]}})
            else:
                draft.add_rule(column, "references", f"{table}.{key}")
        return
    if len({table for table, _ in targets}) > 1:
        raise Unenforceable("its parts point at different tables.")
    parts = [_resolve(node.text(), objects)[1] for node in entries(keys, "from")]
    draft.add_check({"references": {"columns": parts, "table": targets[0][0], "to": [key for _, key in targets]}})


def _add_service_levels(draft: Draft, document: Keys, objects: list[dict[str, Node]]) -> None:
    """`latency` on a column is `fresh`. The others promise something of a service, not of its rows."""
    others = []
    for keys in (node.mapping(required=("property",)) for node in entries(document, "slaProperties")):
        level = keys["property"].text()
        for element in (text(keys, "element") or text(document, "slaDefaultElement")).split(","):
            table, _, name = element.strip().rpartition(".")
            if table and not draft.is_named(table) and _find(objects, table):
                continue
            column = draft.column(name) if not table or draft.is_named(table) else ""
            unit = next((unit for unit, words in _UNITS.items() if re.fullmatch(words, text(keys, "unit"))), None)
            if level.lower() not in ("latency", "ly", "freshness") or column not in draft.columns or not unit:
                others.append(level)
                continue
            if draft.types[column] != TIMESTAMPTZ:
                draft.settings.setdefault("timezone", "UTC")  # the standard's default
            with draft.attempt(level, f"the {level} of {column}"):
                draft.add_check({"fresh": {"column": column, "within": text(keys, "value") + unit}})
    if others:
        listed = ", ".join(dict.fromkeys(others))
        draft.leave("service_levels", f"the service levels {listed}: only a latency on this table's column is checked.")

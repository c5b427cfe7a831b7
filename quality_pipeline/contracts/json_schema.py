"""The JSON Schema of a contract's YAML, by which editors complete and check it.

Its keys come from the model and the rule registries, so a new key or rule is in it at once, with its docstring.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from quality_pipeline.contracts.model import COLUMN_SETTINGS, EXTRA_COLUMNS, ContractKeys
from quality_pipeline.contracts.ownership import ALERT_ON, OWNER
from quality_pipeline.contracts.partitions import KEY_FORMATS
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.rule import ON_FAILURE, Rule
from quality_pipeline.contracts.rules import CHECK_RULES, COLUMN_RULES, COMMON_OPTIONS
from quality_pipeline.contracts.table_rules import MeasureRule
from quality_pipeline.contracts.types import KINDS

Schema = dict[str, Any]

FILE_NAME = "contract.schema.json"

# A contract reads every scalar as text, while an editor takes 010 for a number and NO for a flag.
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_SCALARS: Schema = {"type": ["array", "string", "number", "boolean"]}
_FLAG: Schema = {"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no"]}]}
_COUNT: Schema = {"type": "integer", "minimum": 0}
_SHARE: Schema = {"anyOf": [_COUNT, {"type": "string", "pattern": r"^[0-9.]+ ?%$"}]}


def _mapping(keys: dict[str, Schema], required: Iterable[str] = ()) -> Schema:
    needed = {"required": list(required)} if required else {}
    return {"type": "object", "properties": keys, "additionalProperties": False, **needed}


_TYPE: Schema = {
    "anyOf": [
        {"enum": [*(kind for kind in KINDS if kind != "decimal"), "decimal(12,2)"]},
        {"type": "string", "pattern": r"^decimal ?\( ?[0-9]+ ?, ?[0-9]+ ?\)$"},
    ]
}
_PARTITIONS = {"every": {"enum": list(KEY_FORMATS)}, "column": _SCALAR, "start": _SCALAR, "end": _SCALAR}
_KEYED_WRITE = {
    "merge": _SCALARS,
    "history": _SCALARS,
    "newest": _SCALAR,
    "delete": _SCALAR,
    "absent": {"enum": ["keep", "close"]},
}
_SOURCE = _mapping({"url": _SCALAR, "table": _SCALAR}, ("url", "table"))
_EXPORT: Schema = {"anyOf": [{"type": "string"}, _mapping({"path": _SCALAR, "verbatim": _FLAG}, ("path",))]}
_FOREIGN_KEY = _mapping({"columns": _SCALARS, "table": _SCALAR, "to": _SCALARS}, ("columns", "table"))

# key: (the shape of its value, what it means). A key that is not here takes any value.
_KEYS: dict[str, tuple[Schema, str]] = {
    "description": (_SCALAR, "For readers of the catalogue and the report."),
    "owner": (
        {"type": "string", "pattern": f"^({OWNER})$"},
        "A team's name or an e-mail address. Alerts go to QUALITY_PIPELINE_NOTIFY_<OWNER> where that is set.",
    ),
    "tags": (_SCALARS, "Names to find and select the table by."),
    "alert_on": (
        {"anyOf": [{"enum": list(ALERT_ON)}, {"type": "array", "items": {"enum": list(ALERT_ON)}}]},
        "What sends an alert besides a failure.",
    ),
    "vars": (
        {"type": "object", "additionalProperties": {"anyOf": [_SCALAR, _mapping({"text": _SCALAR}, ("text",))]}},
        "Values that the table's SELECT and SQL checks use as $name, and that run configuration can change.",
    ),
    "source": (
        {"anyOf": [{"type": "string"}, _SOURCE]},
        "A file, folder or glob, relative to this file, or a database's table.",
    ),
    "external": (_FLAG, "The table is in the store already: it is audited in place and never written."),
    "export": (
        {"anyOf": [_EXPORT, {"type": "array", "items": _EXPORT}]},
        "The .csv or .parquet files that the table is also written to. `verbatim` leaves formulas unguarded.",
    ),
    "timezone": ({"type": "string"}, "Such as UTC or Europe/Amsterdam. Partitions and schedules need it."),
    "partitions": (
        _mapping({**_PARTITIONS, "if_absent": {"enum": ["error", "empty"]}}, ("every", "column", "start")),
        "Build the table an hour, day or month at a time.",
    ),
    "reads": (
        {"type": "object", "additionalProperties": {"type": "string", "pattern": "^(all|[0-9.]+ ?[smhdw])$"}},
        "How far back a partition reads each partitioned input: a duration such as 3d, or `all`.",
    ),
    "write": (
        {"anyOf": [{"enum": ["replace", "append"]}, _mapping(_KEYED_WRITE)]},
        "What a build does to the published rows: replace them, append to them, or merge or keep a history by a key.",
    ),
    "cursor": (
        {"anyOf": [{"type": "string"}, _mapping({"column": _SCALAR, "lookback": _SCALAR}, ("column",))]},
        "A batch starts at this column's greatest published value, less `lookback`.",
    ),
    "publish_with": (
        {"type": "array", "items": {"type": "string"}},
        "Tables that are committed together with this one, or not at all.",
    ),
    "keep_versions": (
        {"type": "integer", "minimum": 0},
        "How many earlier versions of the table, or of each partition, are kept for up to 30 days. 3 by default.",
    ),
    "schedule": ({"type": "string"}, "A cron expression, in the contract's timezone."),
    "on_failure": ({"enum": list(ON_FAILURE)}, "Keep the table back, set the failing rows aside, or only say so."),
    "max_quarantined": (_SHARE, "More quarantined rows than this count or share block the table. 10% by default."),
    "extra_columns": ({"enum": list(EXTRA_COLUMNS)}, "What becomes of columns that are not declared."),
    "sensitive": (_FLAG, "The values appear in no log, sample or report. `false` says that they may."),
    "optional": (_FLAG, "The column may be absent from the input, and is then missing in those rows."),
    "format": ({"type": "string"}, 'How dates are spelt, such as "%d/%m/%Y". ISO 8601 by default.'),
    "unit": ({"type": "string"}, 'A sign or word that may stand before or after the number, such as "$" or "%".'),
    "name": (_SCALAR, "The check's name in results."),
    "where": (_SCALAR, "A SQL condition. Only rows that meet it are judged."),
    "tolerance": (_SHARE, "The check passes with up to this count or share of failing rows."),
    "keep": ({"enum": ["first", "none"]}, "With on_failure: quarantine, `first` spares the first copy."),
    "missing": (_SCALARS, "Words that stand for a missing value, such as NA."),
    "encoding": ({"type": "string"}, "Such as cp1252. UTF-8 by default."),
    "delimiter": ({"type": "string"}, "One character, or `tab`. Found from the column names by default."),
    "header_row": (_COUNT, "The header's line, counted from 1. Found from the column names by default."),
    "header_rows": (_COUNT, "How many rows the header takes. A column's name joins its parts with spaces."),
    "footer_rows": (_COUNT, "How many rows of totals and notes follow the data. 0 says that all rows are data."),
    "escape": ({"enum": ["double", "backslash"]}, "How a quote is written inside quotes. Doubled by default."),
    "short_rows": ({"enum": ["error", "pad"]}, "With `pad`, a row's absent last cells are missing."),
    "records": ({"type": "string"}, "Where a JSON document's array of rows is, such as data.items."),
    "sheet": (_SCALAR, "The workbook's sheet."),
    "decimal": ({"enum": [".", ","]}, "The decimal mark."),
    "thousands": ({"type": "string"}, "The mark between groups of digits."),
    "trim": (_FLAG, "Remove spaces around cells. True by default."),
    "parse": (_FLAG, "Parse the text columns of typed input, such as Parquet, by their declared types."),
    "type": (_TYPE, "Every value can take this type without loss."),
    "required": (_FLAG, "The value is never missing."),
    "min": (_SCALAR, "At least this: a value, or a time such as `now - 2d`."),
    "max": (_SCALAR, "At most this: a value, or a time such as `today`."),
    "above": (_SCALAR, "More than this."),
    "below": (_SCALAR, "Less than this."),
    "allowed": ({"type": "array"}, "The value is one of these."),
    "forbidden": ({"type": "array"}, "The value is none of these."),
    "min_length": (_COUNT, "At least this many characters."),
    "max_length": (_COUNT, "At most this many characters."),
    "pattern": (_SCALAR, "The whole value matches this regular expression."),
    "expect": (_SCALAR, "A SQL condition that no row breaks."),
    "metric": (_SCALAR, "A SQL aggregate, with bounds or `equals` beside it."),
    "by": (_SCALARS, "Judge each group of the rows that share their values of these columns."),
    "equals": (
        _mapping(
            {"table": _SCALAR, "metric": _SCALAR, "where": _SCALAR, "by": _SCALARS, "within": _SCALAR}, ("table",)
        ),
        "Another table's metric, which this one equals to within an amount or a percentage.",
    ),
    "no_gaps": (
        _mapping({"column": _SCALAR, "step": _SCALAR, "by": _SCALARS}, ("column", "step")),
        "Neighbouring values are at most a step apart, such as 1, 1d or 1mo.",
    ),
    "increasing": (
        _mapping({"column": _SCALAR, "along": _SCALAR, "by": _SCALARS, "strict": _FLAG}, ("column", "along")),
        "In the order of `along`, no value is below the one before.",
    ),
    "no_overlap": (
        _mapping({"from": _SCALAR, "to": _SCALAR, "by": _SCALARS}, ("from", "to")),
        "No period starts before an earlier one has ended.",
    ),
    "drift": (_SCALAR, "A column that is distributed as in the published rows. It warns by default."),
    "within": ({"type": "string"}, "How far a share of the values may move. 10% by default."),
    "steady": (_SCALAR, "A SQL aggregate that stays within the range of its own history. It warns by default."),
    "since": (_SCALAR, "The date of a lasting change: from then on, `steady` forgets what came before."),
    "rows": (_mapping({"min": _COUNT, "max": _COUNT, "by": _SCALARS}), "Bounds on the number of rows."),
    "fresh": (
        _mapping({"column": _SCALAR, "within": {"type": "string"}, "by": _SCALARS}, ("column", "within")),
        "The column's newest value is within a duration such as 2d.",
    ),
}
_ON_COLUMN: dict[str, tuple[Schema, str]] = {
    "unique": (_FLAG, "No two rows share the value."),
    "references": ({"type": "string"}, "Every value is in TABLE.COLUMN."),
}
_AS_CHECK: dict[str, tuple[Schema, str]] = {
    "unique": (_SCALARS, "No two rows share all of these columns or SQL expressions."),
    "references": (_FOREIGN_KEY, "Every row has a match in another table."),
}


def schema_text() -> str:
    columns = {key: _column_rule(key, kind) for key, kind in COLUMN_RULES.items()} | _keys(COLUMN_SETTINGS)
    checks = [
        _mapping({key: _rule(key, kind, _AS_CHECK), **_keys((*COMMON_OPTIONS, *kind.options))}, (key,))
        | ({"dependencies": {"tolerance": ["by"]}} if issubclass(kind, MeasureRule) else {})
        for key, kind in CHECK_RULES.items()
    ]
    keys = _keys(ContractKeys.__annotations__) | {
        "read": {"description": "How text is read.", **_mapping(_keys(field.name for field in fields(ReadOptions)))},
        "columns": {
            "description": "Each column's type and rules.",
            "type": "object",
            "additionalProperties": _mapping(columns) | {"type": ["object", "null"]},
        },
        "checks": {
            "description": "Rules about several columns, or the whole table.",
            "type": ["array", "null"],
            "items": {"anyOf": checks},
        },
    }
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "quality-pipeline contract"}
    shared = {key: {"description": meaning, **shape} for key, (shape, meaning) in _KEYS.items()}
    return json.dumps(schema | _mapping(keys) | {"definitions": shared}, indent=1) + "\n"


def _keys(keys: Iterable[str]) -> dict[str, Schema]:
    return {key: {"$ref": f"#/definitions/{key}"} if key in _KEYS else {} for key in keys}


def _rule(key: str, kind: type[Rule], own: dict[str, tuple[Schema, str]]) -> Schema:
    if key in _KEYS:
        return _keys([key])[key]
    shape, meaning = own.get(key) or ({}, (inspect.getdoc(kind) or "").split("\n\n")[0])
    return {"description": meaning, **shape}


def _column_rule(key: str, kind: type[Rule]) -> Schema:
    value = _rule(key, kind, _ON_COLUMN)
    long = _mapping({"value": value, **_keys((*COMMON_OPTIONS, *kind.options))})
    return {"anyOf": [value, long]}

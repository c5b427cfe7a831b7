"""Fingerprints as format 1 of the records spelt them, by which a store of that format is found up to date.

Format 1 hashed the reprs of the contract's classes. `_REPRS` keeps those texts, whatever the classes are called now.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, fields, replace
from typing import Any

from quality_pipeline.contracts import key_rules, metric, row_rules, rules, steady, table_rules
from quality_pipeline.contracts.declaration import Allowance
from quality_pipeline.contracts.model import ColumnSpec
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.gate.auditing import sees_whole_table
from quality_pipeline.gate.content import digest
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import CHECKS, ROW_RULES, Request
from quality_pipeline.project.model import TableSpec

_RULE = "key name column on_failure tolerance where description"
# class: its name and fields in format 1
_REPRS: dict[type, str] = {
    Allowance: "Allowance amount percent",
    ColumnType: "ColumnType kind precision scale native",
    ColumnSpec: "ColumnSpec name type format sensitive description",
    ReadOptions: "ReadOptions missing encoding delimiter header_row sheet decimal thousands trim parse",
    row_rules.Required: f"Required {_RULE}",
    row_rules.Bound: f"Bound {_RULE} bound",
    row_rules.Allowed: f"Allowed {_RULE} values",
    row_rules.Length: f"Length {_RULE} length",
    row_rules.Pattern: f"Pattern {_RULE} pattern",
    row_rules.Expect: f"Expect {_RULE} condition",
    row_rules.Type: f"Type {_RULE} type",
    key_rules.Unique: f"Unique {_RULE} parts keep_first",
    key_rules.References: f"References {_RULE} parts table to",
    rules.BuiltIn: f"BuiltIn {_RULE} text",
    rules.Unenforced: f"Unenforced {_RULE} text",
    table_rules.RowCount: f"RowCount {_RULE} bounds",
    metric.Metric: f"Metric {_RULE} aggregate bounds",
    table_rules.Fresh: f"Fresh {_RULE} within within_text",
    steady.Steady: f"Steady {_RULE} aggregate since",
}


def fingerprint(request: Request, reader: Reader, current: Mapping[str, str]) -> dict[str, str]:
    """`current` is the fingerprint in today's format, of which some parts are the same."""
    table, contract = request.table, request.table.contract
    inputs, parents, check_inputs = request.inputs()

    def content(source: TableInput) -> str:
        if not source.table.contract.external:
            return reader.content(source)
        rows, dialect = reader.rows(source), reader.engine.dialect
        total = dialect.digest([f"t.{dialect.name(name)}" for name in rows.columns])
        ((count, hashed),) = reader.engine.fetch(f"SELECT count(*), {total} FROM {rows.sql} AS t")
        return digest([(name, str(kind)) for name, kind in rows.columns.items()], count, str(hashed))

    columns = [_repr(replace(c, description=None, sensitive=bool(c.sensitive))) for c in contract.columns.values()]
    layout = contract.partitions.layout if contract.partitions else None
    spelt = [(sees_whole_table(rule), _repr(replace(rule, description=None))) for rule in contract.rules]
    checks = [
        (c.name, c.on_failure, c.tolerance and _repr(c.tolerance), c.body.digest, request.configuration(c.body))
        for c in table.checks
    ]
    of_rows, of_table = ([text for whole, text in spelt if whole == wanted] for wanted in (False, True))
    return {
        **{part: current[part] for part in ("source", "code", "configuration")},
        "contract": digest(columns, _repr(contract.read), contract.extra_columns, contract.timezone, layout),
        **{f"input {i.table.name}": digest(content(i), _marks(reader, i.table)) for i in inputs},
        ROW_RULES: digest(of_rows, _repr(contract.max_quarantined), [*map(content, parents)]),
        CHECKS: digest(of_table, checks, [*map(content, check_inputs)]),
    }


def _marks(reader: Reader, table: TableSpec) -> list[str]:
    version = reader.state(table.name).version
    return sorted({*table.contract.sensitive, *(version.format_1_sensitive if version else ())})


def _repr(value: Any) -> str:
    """A setting that format 1 did not have is spelt too if it is in use, so that the fingerprint differs."""
    if hasattr(value, "tree"):  # its module is imported only for contracts that have SQL
        return f"Expression(text={value.text!r})"
    if type(value) not in _REPRS:
        return repr(value)
    name, *known = _REPRS[type(value)].split()
    newer = [
        f.name for f in fields(value) if f.name not in known and f.default not in (MISSING, getattr(value, f.name))
    ]
    return f"{name}({', '.join(f'{field}={_repr(getattr(value, field))}' for field in known + newer)})"

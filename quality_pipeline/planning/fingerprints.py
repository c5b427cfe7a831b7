"""A table's fingerprint: digests of all that its rows and verdicts are made from, in parts that can be named.

Only what users wrote goes into it (a contract's keys, code, configuration), never this package's own names.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.reading import TableSource
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.rules import CHECK_RULES, COLUMN_RULES
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.gate.inputs import Reader, TableInput, digest
from quality_pipeline.gate.request import CHECKS, ROW_RULES, Request
from quality_pipeline.gate.source_files import Stamps
from quality_pipeline.project.functions import Function

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query

# A contract's keys that change neither rows nor verdicts, and those that change only verdicts. Any other key is taken
# to change the rows, so that a new one is safe before it is listed.
_INERT = {"description", "sensitive", "export", "schedule"}
_OF_RULES = {*COLUMN_RULES, "on_failure", "max_quarantined", "checks"}


def of(
    request: Request,
    reader: Reader,
    stamps: Stamps,
    inputs: Sequence[TableInput],
    parents: Sequence[TableInput],
    check_inputs: Sequence[TableInput],
) -> dict[str, str]:
    table, contract = request.table, request.table.contract
    source_table = contract.source.table if isinstance(contract.source, TableSource) else None
    shape, row_rules, table_rules = _split(contract)
    checks = [
        (check.name, check.on_failure, str(check.tolerance), code(check.body), configuration(check.body, request))
        for check in table.checks
    ]
    return {
        "source": digest([content for _, content in stamps.values()], source_table),
        "code": digest(code(table.body)),
        "configuration": digest(configuration(table.body, request)),
        "contract": digest(shape),
        **{f"input {source.table.name}": reader.content(source) for source in inputs},
        ROW_RULES: digest(shape, row_rules, [*map(reader.content, parents)]),
        CHECKS: digest(table_rules, checks, [*map(reader.content, check_inputs)]),
    }


def code(body: Query | Function | None) -> str | None:
    return body.code.digest if isinstance(body, Function) else body.code if body else None


def configuration(body: Query | Function | None, request: Request) -> list[str]:
    configs = body.configured(request.config).values() if isinstance(body, Function) else ()
    return [config.model_dump_json() for config in configs]


def _split(contract: Contract) -> tuple[Any, Any, Any]:
    """A contract's keys in three: those that shape the rows, its row and key rules, and its table-wide rules."""
    keys = _without(contract.declaration, {*_INERT, "source", "partitions", "columns"})
    columns = {name: column or {} for name, column in (contract.declaration.get("columns") or {}).items()}
    checks = [_without(check, _INERT) for check in keys.pop("checks", None) or ()]
    table_wide = [check for check in checks if any(issubclass(CHECK_RULES.get(key, Rule), TableRule) for key in check)]
    partitions = contract.partitions
    shape = (
        _without(keys, _OF_RULES),
        [(name, str(contract.columns[name].type), _without(own, _INERT | _OF_RULES)) for name, own in columns.items()],
        partitions and (partitions.every, partitions.column),
    )
    row_rules = (
        keys,
        {name: _without(own, _INERT) for name, own in columns.items()},
        [check for check in checks if check not in table_wide],
    )
    return shape, row_rules, table_wide


def _without(keys: Mapping[str, Any], left_out: set[str]) -> dict[str, Any]:
    """A rule's options, one level down, lose their description too."""
    kept = {key: value for key, value in keys.items() if key not in left_out}
    return {
        key: _without(value, {"description"}) if key in COLUMN_RULES and isinstance(value, dict) else value
        for key, value in kept.items()
    }

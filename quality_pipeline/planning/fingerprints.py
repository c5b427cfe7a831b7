"""What a table's rows and verdict were made from, in named parts, so that a change can say what it was."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from quality_pipeline.contracts.reading import TableSource
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.gate.inputs import Reader, TableInput, digest
from quality_pipeline.gate.request import Request
from quality_pipeline.gate.source_files import Stamps
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Check

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query

# These two parts decide the verdict alone. All others decide the rows.
ROW_RULES, CHECKS = "row rules", "checks"


def sees_whole_table(rule: Rule) -> bool:
    """Such a rule judges only what is published, so it can run again without the rows that came in."""
    return isinstance(rule, TableRule | Check)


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
    columns = [replace(column, description=None) for column in contract.columns.values()]
    layout = contract.partitions.layout if contract.partitions else None
    rules = [(sees_whole_table(rule), replace(rule, description=None)) for rule in contract.rules]
    checks = [
        (check.name, check.on_failure, check.tolerance, _code(check.body), _configuration(check.body, request))
        for check in table.checks
    ]
    return {
        "source": digest([content for _, content in stamps.values()], source_table),
        "code": digest(_code(table.body)),
        "configuration": digest(_configuration(table.body, request)),
        "contract": digest(columns, contract.read, contract.extra_columns, contract.timezone, layout),
        **{f"input {i.table.name}": digest(reader.content(i), sorted(reader.sensitive(i.table))) for i in inputs},
        ROW_RULES: digest(
            [rule for whole, rule in rules if not whole], contract.max_quarantined, [*map(reader.content, parents)]
        ),
        CHECKS: digest([rule for whole, rule in rules if whole], checks, [*map(reader.content, check_inputs)]),
    }


def _code(body: Query | Function | None) -> str | None:
    return body.code.digest if isinstance(body, Function) else body.code if body else None


def _configuration(body: Query | Function | None, request: Request) -> list[str]:
    configs = body.configured(request.config).values() if isinstance(body, Function) else ()
    return [config.model_dump_json() for config in configs]

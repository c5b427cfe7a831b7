"""A table's fingerprint: digests of all that its rows and verdicts are made from, in parts that can be named.

Only what users wrote goes into it (a contract's keys, code, configuration), never this package's own names.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.key_rules import References
from quality_pipeline.contracts.reading import TableSource
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.rules import CHECK_RULES, COLUMN_RULES
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.gate.auditing import compares_partitions
from quality_pipeline.gate.content import Content, digest
from quality_pipeline.gate.cuts import cut_content
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.quarantined import quarantined
from quality_pipeline.gate.request import CHECKS, OTHER_PARTITIONS, PARENTS, ROW_RULES, Request
from quality_pipeline.gate.row_order import order_matters, reads_order
from quality_pipeline.planning import format_1
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import TableSpec
from quality_pipeline.project.source_files import Stamps
from quality_pipeline.results import TableResult
from quality_pipeline.stores.records import State, Version

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query

# A contract's keys that change neither rows nor verdicts, and those that change only verdicts. Any other key is taken
# to change the rows, so that a new one is safe before it is listed.
_INERT = {"description", "sensitive", "export", "schedule", "keep_versions", "publish_with"}
_INERT |= {"owner", "tags", "alert_on", "vars"}  # a variable counts as configuration of the SQL that uses it
_OF_RULES = {*COLUMN_RULES, "on_failure", "max_quarantined", "checks"}


def compare(request: Request, reader: Reader, stamps: Stamps, state: State) -> tuple[dict[str, str], list[str]]:
    """The fingerprint that a build would have now, and the parts in which the published version's differs."""
    version, fingerprint = state.version or Version(), _fingerprint(request, reader, stamps)
    comparable = format_1.fingerprint(request, reader, fingerprint) if version.fingerprint_format == 1 else fingerprint
    changed = [part for part in comparable if comparable[part] != version.fingerprint.get(part)]
    if state.attempt and depends_on_other_partitions(request.table, state.attempt):
        replacements = (reader.state(request.table.name).version or Version()).replacements
        changed += [OTHER_PARTITIONS] if version.fingerprint.get(OTHER_PARTITIONS, "0") != str(replacements) else []
    return fingerprint, changed


def code_version(table: TableSpec) -> str:
    """Equal for as long as the table's code, contract and checks would give the same rows and verdicts."""
    bodies = [(body.digest, _libraries(body)) for body in (table.body, *(c.body for c in table.checks)) if body]
    checks = [(check.name, check.on_failure, str(check.tolerance)) for check in table.checks]
    others = [table.contract.declaration.get(key) for key in ("source", "vars")]
    return digest(bodies, checks, others, _split(table))


def depends_on_other_partitions(table: TableSpec, result: TableResult) -> bool:
    """Whether replacing another partition can change this result: a key may be freed, or a parent row lost."""
    violated = {check.name for check in result.checks if check.failed_rows}
    return any(rule.name in violated or isinstance(rule, References) for rule in compares_partitions(table))


def _fingerprint(request: Request, reader: Reader, stamps: Stamps) -> dict[str, str]:
    table, contract = request.table, request.table.contract
    inputs, parents, check_inputs = request.inputs()
    source_table = contract.source.table if isinstance(contract.source, TableSource) else None
    shape, row_rules, table_rules = _split(table)
    checks = [
        (c.name, c.on_failure, str(c.tolerance), c.body.digest, _libraries(c.body), request.configuration(c.body))
        for c in table.checks
    ]
    in_order = inputs if reads_order(table) or order_matters(request.project, table) else []
    checked_in_order = check_inputs if any(check.body.reads_order for check in table.checks) else []
    return {
        "source": digest([content for _, content in stamps.values()], source_table),
        "code": digest(table.body and table.body.digest),
        "a library": digest(_libraries(table.body)),
        "configuration": digest(request.configuration(table.body)),
        "contract": digest(shape),
        **{f"input {source.table.name}": _content(request, reader, source) for source in inputs},
        **{f"the quarantine of {name}": _quarantined(request, reader, name) for name in table.quarantines.values()},
        **{
            f"the order of {source.table.name}": reader.order(source)
            for source in in_order
            if not request.cut(source.table.name)
        },
        ROW_RULES: digest(shape, row_rules, [] if contract.write else [*map(reader.content, parents)]),
        **({PARENTS: digest([*map(reader.content, parents)])} if contract.write else {}),
        CHECKS: digest(table_rules, checks, [*map(reader.content, check_inputs), *map(reader.order, checked_in_order)]),
    }


def _content(request: Request, reader: Reader, source: TableInput) -> str:
    cut = request.cut(source.table.name)
    return cut_content(reader, source, cut) if cut else reader.content(source)


def _quarantined(request: Request, reader: Reader, name: str) -> str:
    rows = quarantined(reader, request.input(name))
    return Content.of(reader.engine, rows).name(rows)


def _libraries(body: Query | Function | None) -> dict[str, str]:
    return dict(body.libraries) if isinstance(body, Function) else {}


@lru_cache(maxsize=64)
def _split(table: TableSpec) -> tuple[Any, Any, Any]:
    """A contract's keys in three: those that shape the rows, its row and key rules, and its table-wide rules."""
    contract = table.contract
    keys = _without(
        contract.declaration, {*_INERT, *([] if contract.write else ["write"]), "source", "partitions", "columns"}
    )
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

"""The whole gate of one table over some rows: its contract's audit, then its SQL and Python checks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from quality_pipeline.audit.audit import Audit, audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.engines.engine import Relation
from quality_pipeline.gate.checks import run_checks
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.metric_history import observations, published_before
from quality_pipeline.gate.request import Request
from quality_pipeline.gate.waivers import with_waivers
from quality_pipeline.names import NameSet, same_name
from quality_pipeline.project.model import Check, TableSpec, shown
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.records import Version
from quality_pipeline.stores.store import Slice


def sees_whole_table(rule: Rule) -> bool:
    """Such a rule judges only what is published, so it can run again without the rows that came in."""
    return isinstance(rule, TableRule | Check)


def compares_partitions(table: TableSpec) -> list[Rule]:
    """The rules whose verdict on one partition depends on the rows of the others."""
    partitions = table.contract.partitions
    return [
        rule
        for rule in (table.contract.rules if partitions else ())
        if (isinstance(rule, Unique) and partitions and partitions.column not in NameSet(rule.parts))
        or (isinstance(rule, References) and same_name(rule.table, table.name))
    ]


def audit_table(
    request: Request,
    reader: Reader,
    rows: Rows,
    redactor: Redactor,
    *,
    closed: bool = False,
    rules: Iterable[Rule] | None = None,
    checks: bool = True,
    **known: Any,
) -> Audit:
    """`rules` limits or replaces the contract's, and `checks` are those in SQL and Python. `known` is audit context."""
    table, engine, window = request.table, reader.engine, request.window

    def parent(name: str, _: Contract) -> Rows:
        relation = reader.rows(TableInput.of(request.project.table(name), window, cumulative=True))
        return Rows(engine, relation, origin=relation.sql)

    stored = bool(window) and not table.contract.external and reader.exists(table.name)
    context = AuditContext(
        table=table.name,
        engine=engine,
        parents=parent,
        redactor=redactor,
        now=request.now,
        window=window,
        others=_other_partitions(request, reader) if stored else None,
        known_types=(reader.state(table.name).version or Version()).types if stored else None,
        closed=closed,
        count_missing=True,
        history=partial(observations, request, reader.transaction, redactor),
        counterparts=lambda name, _: Rows(engine, reader.rows(request.input(request.project.table(name).name))),
        published=partial(published_before, request, reader),
    )
    found = audit(rows, table.contract, replace(context, **known), rules)
    kept = found.rows - found.quarantined
    files = {rule.name: rule.file if isinstance(rule, Check) else table.contract.path for rule in table.rules}
    results = [*found.checks, *(run_checks(request, reader, found.accepted, kept, redactor) if checks else ())]
    found = replace(found, checks=[replace(each, file=shown(files.get(each.name) or table.file)) for each in results])
    return found if found.passed or not checks else with_waivers(found, reader.state(table.name, request.key).waivers)


def slice_of(request: Request, rows: Relation) -> Slice | None:
    """Where the requested partition lies in a table with these columns. None if it has none to tell by."""
    partitions, window = request.table.contract.partitions, request.window
    if not partitions or not window or not (column := rows.find(partitions.column)):
        return None
    return Slice(window.key, column, *window.bounds(rows.columns[column], partitions.timezone))


def _other_partitions(request: Request, reader: Reader) -> Relation | None:
    """Opened only for a rule that looks at them, so that a partition's time does not grow with the table."""
    table = request.table
    if not compares_partitions(table):
        return None
    everything = reader.rows(TableInput(table))
    left_out = [slice_of(replace(request, partition=key), everything) for key in (request.key, *request.replaced_later)]
    outside = [f"NOT {part.condition(reader.engine.dialect)}" for part in left_out if part]
    return everything.where(" AND ".join(outside)) if outside else None

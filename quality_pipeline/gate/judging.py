"""The whole gate of one table over some rows: its contract's audit, then its SQL and Python checks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from quality_pipeline.audit.audit import Audit, audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.scope import in_window
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.engines.engine import Relation
from quality_pipeline.gate.checks import run_checks
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.metric_history import observations
from quality_pipeline.gate.request import Request
from quality_pipeline.project.model import Check, shown
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.records import Version
from quality_pipeline.stores.store import Slice


def judge(
    request: Request,
    reader: Reader,
    rows: Rows,
    sensitive: frozenset[str],
    *,
    closed: bool = False,
    rules: Iterable[Rule] | None = None,
) -> Audit:
    """`rules` limits or replaces the contract's. The SQL and Python checks always run."""
    table, engine, window = request.table, reader.session.engine, request.window

    def parent(name: str, _: Contract) -> Rows:
        relation = reader.rows(TableInput.of(request.project.table(name), window, cumulative=True))
        return Rows(engine, relation, origin=relation.sql)

    stored = bool(window) and not table.contract.external and reader.session.exists(table.name)
    context = AuditContext(
        table=table.name,
        local=reader.local,
        engine=engine,
        parents=parent,
        sensitive=sensitive,
        now=request.now,
        window=window,
        others=_other_partitions(request, reader) if stored else None,
        known_types=(reader.state(table.name).version or Version()).types if stored else None,
        closed=closed,
        count_missing=True,
        history=partial(observations, request, reader.session, sensitive | table.contract.sensitive),
    )
    found = audit(rows, table.contract, context, rules)
    kept = found.rows - found.quarantined
    secret = bool(sensitive | table.contract.sensitive)
    files = {rule.name: rule.file if isinstance(rule, Check) else table.contract.path for rule in table.rules}
    checks = [*found.checks, *run_checks(request, reader, found.accepted, kept, sensitive=secret)]
    return replace(found, checks=[replace(check, file=shown(files.get(check.name) or table.file)) for check in checks])


def slice_of(request: Request, reader: Reader, rows: Relation) -> Slice | None:
    partitions, window, dialect = request.table.contract.partitions, request.window, reader.session.engine.dialect
    if not partitions or not window or not (column := rows.find(partitions.column)):
        return None
    inside = in_window(dialect, f"t.{dialect.name(column)}", rows.columns[column], window, partitions.timezone)
    return Slice(window.key, column, inside)


def _other_partitions(request: Request, reader: Reader) -> Relation | None:
    """Opened only for a rule that looks at them, so that a partition's time does not grow with the table."""
    table, partitions = request.table, request.table.contract.partitions
    assert partitions
    if not any(
        (isinstance(rule, Unique) and partitions.column.lower() not in map(str.lower, rule.parts))
        or (isinstance(rule, References) and rule.table.lower() == table.name.lower())
        for rule in table.contract.rules
    ):
        return None
    everything = reader.rows(TableInput(table))
    own = slice_of(request, reader, everything)
    return everything.where(f"NOT {own.condition}") if own else None

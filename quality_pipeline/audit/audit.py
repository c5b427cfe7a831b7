"""The audit: a contract's rules over rows, in the order that quarantine needs.

Types, row rules and references see all rows; `unique` sees those that survive them; the rest see what would be
published.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from quality_pipeline.audit import verdicts
from quality_pipeline.audit.conform import Conformed, conform
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.rule_evaluator import FAILED_CHECKS, RuleEvaluator
from quality_pipeline.audit.scan import measure
from quality_pipeline.audit.scope import Columns
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.row_rules import RowRule, Type
from quality_pipeline.contracts.rule import EvaluationTime, Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.contracts.types import NULL, STRING
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError
from quality_pipeline.results import CheckResult
from quality_pipeline.sources.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Audit:
    """`accepted` is what would be published. `quarantine` and `offenders()` have original values and `_failed_checks`.

    `measures` has the table-wide rules' numbers by check name; `missing` each column's count of missing values.
    `checks` and `measures` have passed through `redactor`, and the relations have not.
    """

    checks: list[CheckResult]
    rows: int
    quarantined: int
    engine: Engine
    accepted: Relation
    quarantine: Relation | None
    offenders: Callable[[], Relation]
    measures: Mapping[str, float]
    missing: Mapping[str, int]
    redactor: Redactor

    @property
    def passed(self) -> bool:
        return not any(check.blocks for check in self.checks)


def audit(rows: Rows, contract: Contract, context: AuditContext, rules: Iterable[Rule] | None = None) -> Audit:
    """Judge `rows` by the contract's rules, or by some of them."""
    rules = list(contract.rules if rules is None else rules)
    engine = context.engine or rows.engine
    parses = contract.read.parse or any(column.format for column in contract.columns.values())
    table = conform(
        rows,
        contract.columns,
        contract.read,
        contract.timezone,
        local=context.local,
        engine=context.local if parses and not engine.stages else engine,  # parsed rows could not be sent back
        known=context.known_types,
    )
    evaluator = RuleEvaluator(rows, table, contract, context)
    own = [rule for rule in rules if isinstance(rule, References) and rule.table.lower() == context.table.lower()]
    evaluator.judge([rule for rule in rules if isinstance(rule, RowRule | Type | References) and rule not in own])
    evaluator.judge([rule for rule in rules if isinstance(rule, Unique)])
    last = [rule.without_quarantine() for rule in own]
    evaluator.judge([*last, *(rule for rule in rules if rule.key == "partition")])

    results, kept = evaluator.results, evaluator.rows - evaluator.quarantined
    measures = _judge_measures([rule for rule in rules if isinstance(rule, TableRule)], evaluator, kept)
    for rule in rules:
        if rule.key == "schema":
            results[rule.name] = _judge_schema(rule, contract, table, evaluator)
        elif rule.key == "unenforced":
            results[rule.name] = verdicts.of_measure(rule, False, rule.promise)
        elif rule.key == "max_quarantined":
            ceiling = contract.max_quarantined
            message = f"{evaluator.quarantined:,} of {evaluator.rows:,} rows are quarantined; the ceiling is {ceiling}"
            results[rule.name] = verdicts.of_measure(
                rule, ceiling.covers(evaluator.quarantined, evaluator.rows), message
            )

    dropping = contract.extra_columns == "drop" and bool(contract.columns)
    bindings = [binding for binding in table.bindings.values() if binding.spec or not dropping]
    published = {binding.name: STRING if binding.type == NULL else binding.type for binding in bindings}
    redactor = evaluator.redactor
    return Audit(
        checks=redactor.checks([results[rule.name] for rule in rules]),
        rows=evaluator.rows,
        quarantined=evaluator.quarantined,
        engine=table.engine,
        accepted=table.engine.pick(evaluator.survivors(), published),
        quarantine=evaluator.quarantine(bindings) if evaluator.quarantined else None,
        offenders=evaluator.offenders,
        measures={r.name: measures[r.name] for r in rules if r.name in measures and not redactor.hides_measure(r)},
        missing=redactor.named(evaluator.missing()),
        redactor=redactor,
    )


def _judge_schema(rule: Rule, contract: Contract, table: Conformed, evaluator: RuleEvaluator) -> CheckResult:
    faults = list(table.unusable.values())
    try:
        faults += [f"{b.name} has values that do not fit {b.type}. Give it a `type`." for b in evaluator.lossy()]
    except QueryError as error:
        return verdicts.verdict(rule, "error", evaluator.redactor.error(error))
    extra = [binding.name for binding in table.bindings.values() if contract.columns and not binding.spec]
    if extra and contract.extra_columns in ("warn", "fail"):
        listed = ", ".join(extra[:20]) + (f" and {len(extra) - 20} more" if len(extra) > 20 else "")
        message = f"Not in the contract: {listed}. Declare them, or set `extra_columns` to keep or drop."
        if not faults and contract.extra_columns == "warn":
            return verdicts.verdict(rule, "warned", message)
        faults.append(message)
    if FAILED_CHECKS in table.bindings and evaluator.quarantined:
        faults.append(f"{FAILED_CHECKS} is the quarantine's own column. Rename it.")
    if not table.bindings:
        faults.append("There are no columns.")
    return verdicts.of_measure(rule, not faults, " ".join(faults) or "the columns are as declared")


def _judge_measures(rules: list[TableRule], evaluator: RuleEvaluator, kept: int) -> dict[str, float]:
    columns: Columns = evaluator.columns
    context, results = evaluator.context, evaluator.results
    occasion = EvaluationTime(
        context.now or datetime.now(UTC), evaluator.contract.timezone, context.window, context.history
    )
    scans: dict[str, dict[TableRule, str]] = {}
    for rule in rules:
        with evaluator.evaluating(rule):
            if context.closed and not evaluator.rows:
                results[rule.name] = verdicts.verdict(rule, "passed", "not judged: the partition is closed")
                continue
            where = columns.expression(rule.where) if rule.where else "TRUE"
            scans.setdefault(where, {})[rule] = rule.measure(columns, occasion)
    numbers = {}
    for where, aggregates in scans.items():
        known = {"count(*)": kept} if where == "TRUE" else {}
        wanted = (aggregate for aggregate in aggregates.values() if aggregate not in known)
        values = known | measure(evaluator.table.engine, evaluator.survivors().where(where), wanted)
        for rule, aggregate in aggregates.items():
            with evaluator.evaluating(rule):
                value = values[aggregate]
                if isinstance(value, QueryError):
                    raise value
                passed, message = rule.judge(value, occasion)
                if hasattr(value, "__float__"):
                    numbers[rule.name] = float(value)
                results[rule.name] = verdicts.of_measure(rule, passed, message)
    return numbers

"""The audit: conform the rows to the contract, then plan, evaluate and quarantine, one stage of rules after another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from quality_pipeline.audit.conform import conform
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.evaluation import evaluate, table_scanner
from quality_pipeline.audit.planner import Planner
from quality_pipeline.audit.quarantine import Quarantine
from quality_pipeline.audit.samples import SampleFormat
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.table_checks import WholeTable, judge_schema
from quality_pipeline.audit.verdicts import Verdicts, of_measure, verdict
from quality_pipeline.audit.violations import Plan
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.row_rules import RowRule, Type
from quality_pipeline.contracts.rule import EvaluationTime, Observation, Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.contracts.types import NULL, STRING
from quality_pipeline.contracts.writing import VALID_TO, Identified, NoTies, for_history
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError, SourceError
from quality_pipeline.names import same_name
from quality_pipeline.results import CheckResult
from quality_pipeline.sources.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What an audit found. `checks` and `measures` have passed through `redactor`, and the relations have not.

    accepted:     what would be published.
    quarantine:   the rows that were set aside, with their original values and `_failed_checks`.
    set_aside:    the same, with their positions in the input.
    conformed:    all rows under their types, with their locators. `survivors` are those that were not set aside.
    failing_rows: the same for every row that broke a rule, tolerated or not, with its position in the input.
    measures:     the table-wide rules' numbers, by check name.
    group_measures: those of each group, for `steady` with `by`.
    missing:      each column's number of missing values.
    """

    checks: list[CheckResult]
    rows: int
    quarantined: int
    engine: Engine
    accepted: Relation
    quarantine: Relation | None
    set_aside: Callable[[], Relation]
    conformed: Relation
    survivors: Relation
    failing_rows: Callable[[], Relation]
    measures: Mapping[str, float]
    group_measures: Mapping[str, Sequence[Observation]]
    missing: Mapping[str, int]
    redactor: Redactor

    @property
    def passed(self) -> bool:
        return not any(check.blocks for check in self.checks)


def audit(rows: Rows, contract: Contract, context: AuditContext, rules: Iterable[Rule] | None = None) -> Audit:
    """Judge `rows` by the contract's rules, or by some of them."""
    rules = list(contract.rules if rules is None else rules)
    if contract.write and contract.write.kind == "history" and rows.relation.find(VALID_TO):
        contract, rules = contract.with_validity(), [*map(for_history, rules)]
    engine = context.engine or rows.engine
    if not engine.stages and (
        contract.read.parse or any(spec.format or spec.unit for spec in contract.columns.values())
    ):
        engine = engine.local  # parsed rows could not be sent back
    table = conform(rows, contract.columns, contract.read, contract.timezone, engine=engine, known=context.known_types)
    came = [binding.name for binding in table.bindings.values() if binding.source]
    redactor = context.redactor or Redactor.of(contract).given(came)
    time = EvaluationTime(context.now or datetime.now(UTC), contract.timezone, context.window, context.history)
    columns = Columns(engine.dialect, table.bindings, table.unusable, time=time)
    scanner, verdicts = table_scanner(table, columns), Verdicts(redactor)
    if context.size is not None:
        scanner.assume(context.size)
    quarantine, samples = Quarantine(scanner), SampleFormat(table, contract)
    planner = Planner(rows, columns, quarantine, contract, context)

    # What the result and the `schema` check need is counted along with the first stage.
    gaps = {name: columns.missing(name) for name in columns.usable} if context.count_missing else {}
    along = {"TRUE": [], **{gap: [name] for name, gap in gaps.items()}}
    along |= {columns.mistyped(binding.name): [binding.name] for binding in table.untyped}
    failing: list[Plan] = []
    for stage in _stages(rules, context.table):
        plans = planner.plan(stage, verdicts)
        failed = evaluate(plans, quarantine.scanner, columns, samples, verdicts, along)
        quarantine.add([plan for plan in failed if plan.rule.on_failure == "quarantine"])
        failing, along = failing + failed, {}
    try:
        size = scanner.count("TRUE")
    except QueryError as error:
        raise SourceError(f"Cannot read {context.table}: {redactor.error(error)}") from None

    quarantined, survivors = quarantine.count(), quarantine.survivors()
    table_wide = [rule for rule in rules if isinstance(rule, TableRule)]
    while context.closed and not size and table_wide:
        verdicts.add(verdict(table_wide.pop(), "passed", "not judged: the partition is closed"))
    whole = WholeTable(
        engine, survivors, size - quarantined, columns, contract, context, None if quarantined else planner.origin
    )
    whole.judge(table_wide, verdicts)
    for rule in rules:
        with verdicts.catching(rule):
            if rule.key == "schema":
                lossy = [binding for binding in table.untyped if scanner.count(columns.mistyped(binding.name))]
                verdicts.add(judge_schema(rule, contract, table, lossy, quarantined))
            elif rule.key == "unenforced":
                verdicts.add(of_measure(rule, False, rule.promise))
            elif rule.key == "max_quarantined":
                message = f"{quarantined:,} of {size:,} rows are quarantined; the ceiling is {contract.max_quarantined}"
                verdicts.add(of_measure(rule, contract.max_quarantined.covers(quarantined, size), message))
    missing = {}
    for name, gap in gaps.items():
        with suppress(QueryError):
            missing[name] = scanner.count(gap)

    dropping = contract.extra_columns == "drop" and bool(contract.columns)
    kept = [binding for binding in table.bindings.values() if binding.spec or not dropping]
    return Audit(
        checks=redactor.checks([verdicts[rule.name] for rule in rules]),
        rows=size,
        quarantined=quarantined,
        engine=engine,
        accepted=engine.pick(survivors, {b.name: STRING if b.type == NULL else b.type for b in kept}),
        quarantine=quarantine.rows(kept) if quarantined else None,
        set_aside=lambda: quarantine.rows(kept, located=True),
        conformed=table.relation,
        survivors=survivors,
        failing_rows=lambda: quarantine.failing_rows(failing, table.bindings.values()),
        measures={rule.name: number for rule, number in whole.measures.items() if not redactor.hides_measure(rule)},
        group_measures=whole.group_measures,
        missing=redactor.named(missing),
        redactor=redactor,
    )


def _stages(rules: list[Rule], table: str) -> list[list[Rule]]:
    """The rules that count failing rows. Each stage sees the rows that the stages before it did not quarantine."""
    own = [rule for rule in rules if isinstance(rule, References) and same_name(rule.table, table)]
    return [
        [rule for rule in rules if isinstance(rule, RowRule | Type | References) and rule not in own],
        [rule for rule in rules if isinstance(rule, Identified | NoTies)],
        [rule for rule in rules if isinstance(rule, Unique)],
        [*(rule.without_quarantine() for rule in own), *(rule for rule in rules if rule.key == "partition")],
    ]

"""The checks that judge a table as a whole: its columns, and measures such as a row count or a sum."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import SupportsFloat

from quality_pipeline.audit.conform import Binding, Conformed
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.distributions import judge_drift
from quality_pipeline.audit.groups import judge_steady_groups, measured, out_of_bounds
from quality_pipeline.audit.parents import reading_of
from quality_pipeline.audit.quarantine import FAILED_CHECKS
from quality_pipeline.audit.reconciliation import reconcile
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.sequences import out_of_sequence
from quality_pipeline.audit.table_violations import count_violations, judged_rows
from quality_pipeline.audit.verdicts import Verdicts, of_measure, verdict
from quality_pipeline.contracts.metric import Counterpart, Metric
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.rule import Observation, Rule
from quality_pipeline.contracts.sequence_rules import SequenceRule
from quality_pipeline.contracts.steady import Steady
from quality_pipeline.contracts.table_rules import Drift, MeasureRule, TableRule
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError
from quality_pipeline.names import same_name
from quality_pipeline.results import CheckResult
from quality_pipeline.sources.rows import Rows


def judge_schema(
    rule: Rule, contract: Contract, table: Conformed, lossy: Iterable[Binding], quarantined: int
) -> CheckResult:
    """`lossy` are the columns with values that do not fit, and no `type` rule to say so."""
    faults = [*table.unusable.values()]
    faults += [f"{binding.name} has values that do not fit {binding.type}. Give it a `type`." for binding in lossy]
    extra = [binding.name for binding in table.bindings.values() if contract.columns and not binding.spec]
    if extra and contract.extra_columns in ("warn", "fail"):
        listed = ", ".join(extra[:20]) + (f" and {len(extra) - 20} more" if len(extra) > 20 else "")
        message = f"Not in the contract: {listed}. Declare them, or set `extra_columns` to keep or drop."
        if not faults and contract.extra_columns == "warn":
            return verdict(rule, "warned", message)
        faults.append(message)
    if FAILED_CHECKS in table.bindings and quarantined:
        faults.append(f"{FAILED_CHECKS} is the quarantine's own column. Rename it.")
    if not table.bindings:
        faults.append("There are no columns.")
    return of_measure(rule, not faults, " ".join(faults) or "the columns are as declared")


@dataclass
class WholeTable:
    """Judges table-wide rules over `rows`, of which there are `size`, and keeps their numbers.

    `origin` is the same rows as a user can reach them, with their columns there, for the SQL of failing rows.
    """

    engine: Engine
    rows: Relation
    size: int
    columns: Columns
    contract: Contract
    context: AuditContext
    origin: tuple[str, Columns] | None = None
    measures: dict[TableRule, float] = field(default_factory=dict)
    group_measures: dict[str, list[Observation]] = field(default_factory=dict)

    def judge(self, rules: Iterable[TableRule], verdicts: Verdicts) -> None:
        """The measures of the table as a whole share one scan for each `where`."""
        scans: dict[str, dict[MeasureRule, str]] = {}
        for rule in rules:
            with verdicts.catching(rule):
                if isinstance(rule, Metric) and rule.equals:
                    verdicts.add(self._reconciled(rule, rule.equals))
                elif isinstance(rule, MeasureRule) and not rule.by:
                    aggregate = rule.measure(self.columns, self.columns.time)
                    scans.setdefault(judged_rows(rule, self.columns), {})[rule] = aggregate
                else:
                    verdicts.add(self._by_itself(rule))
        for where, aggregates in scans.items():
            known = {"count(*)": self.size} if where == "TRUE" else {}
            wanted = (aggregate for aggregate in aggregates.values() if aggregate not in known)
            values = known | self.engine.scanner(self.rows.where(where)).aggregate(wanted)
            for rule, aggregate in aggregates.items():
                with verdicts.catching(rule):
                    if isinstance(value := values[aggregate], QueryError):
                        raise value
                    verdicts.add(of_measure(rule, *rule.judge(value, self.columns.time)))
                    self._keep(rule, value)

    def _keep(self, rule: TableRule, value: object) -> None:
        if isinstance(value, SupportsFloat):
            self.measures[rule] = float(value)

    def _reconciled(self, rule: Metric, counterpart: Counterpart) -> CheckResult:
        if same_name(counterpart.table, self.context.table):
            other = Rows(self.engine, self.rows)
        else:
            read = self.context.counterparts or self.context.parents
            other = read(counterpart.table, reading_of(counterpart.columns, self.contract))
        result, value = reconcile(rule, self.engine, self.columns, self.rows.sql, other, self.contract)
        self._keep(rule, value)
        return result

    def _by_itself(self, rule: TableRule) -> CheckResult:
        engine, columns, source = self.engine, self.columns, self.rows.sql
        if isinstance(rule, Drift):
            return judge_drift(rule, engine, columns, source, self.context.published())
        if isinstance(rule, Steady):
            result, self.group_measures[rule.name] = judge_steady_groups(rule, engine, columns, source)
            return result
        origin = self.origin
        if isinstance(rule, SequenceRule):
            violation = out_of_sequence(rule, columns, source)
            shown = origin and out_of_sequence(rule, origin[1], origin[0])
        else:
            assert isinstance(rule, MeasureRule)
            groups = engine.relation(measured(rule, columns, source))
            violation = out_of_bounds(rule, columns, groups.sql, groups.columns["m"])
            shown = origin and out_of_bounds(rule, origin[1], measured(rule, origin[1], origin[0]), groups.columns["m"])
        return count_violations(rule, engine, violation, shown.query(origin[1].dialect) if shown and origin else None)

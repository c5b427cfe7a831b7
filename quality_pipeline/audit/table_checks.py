"""The checks that judge a table as a whole: its columns, and measures such as a row count or a sum."""

from __future__ import annotations

from collections.abc import Iterable

from quality_pipeline.audit.conform import Binding, Conformed
from quality_pipeline.audit.quarantine import FAILED_CHECKS
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.verdicts import Verdicts, of_measure, verdict
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.rule import EvaluationTime, Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.engines.scanner import Scanner
from quality_pipeline.errors import QueryError
from quality_pipeline.results import CheckResult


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


def judge_measures(
    rules: Iterable[TableRule], table: Scanner, size: int, columns: Columns, time: EvaluationTime, verdicts: Verdicts
) -> dict[TableRule, float]:
    """Judge a table of `size` rows, with one scan for each `where`. Returns the measures that are numbers."""
    scans: dict[str, dict[TableRule, str]] = {}
    for rule in rules:
        with verdicts.catching(rule):
            where = columns.expression(rule.where) if rule.where else "TRUE"
            scans.setdefault(where, {})[rule] = rule.measure(columns, time)
    numbers = {}
    for where, aggregates in scans.items():
        known = {"count(*)": size} if where == "TRUE" else {}
        wanted = (aggregate for aggregate in aggregates.values() if aggregate not in known)
        values = known | table.engine.scanner(table.relation.where(where)).aggregate(wanted)
        for rule, aggregate in aggregates.items():
            with verdicts.catching(rule):
                if isinstance(value := values[aggregate], QueryError):
                    raise value
                verdicts.add(of_measure(rule, *rule.judge(value, time)))
                if hasattr(value, "__float__"):
                    numbers[rule] = float(value)
    return numbers

"""Evaluation: counting and sampling the failing rows of planned rules, which share their scans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from quality_pipeline.audit.conform import Conformed
from quality_pipeline.audit.parsing import hint
from quality_pipeline.audit.samples import SampleFormat
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.verdicts import Verdicts, of_count
from quality_pipeline.audit.violations import Plan
from quality_pipeline.contracts.key_rules import Unique
from quality_pipeline.contracts.row_rules import (
    CountingRule,
    Length,
    Pattern,
    Required,
    Type,
    ValueRule,
)
from quality_pipeline.contracts.types import FLOAT, STRING
from quality_pipeline.engines.scanner import ColumnConditions, Conditions, Scanner, ValueTest
from quality_pipeline.errors import QueryError
from quality_pipeline.names import grouped
from quality_pipeline.results import CheckResult


def table_scanner(table: Conformed, columns: Columns) -> Scanner:
    """A scanner of all rows, which need not count the present and the well-typed values beside the others."""
    scanner = table.engine.scanner(table.relation, table.locators, table.source)
    if table.source:
        scanner.unchanged = table.unchanged
    for name in columns.usable:
        missing, binding = columns.missing(name), columns.binding(name)
        scanner.tests[missing] = ValueTest(name, "missing")
        scanner.opposites[columns.present(name)] = [missing]
        if binding.can_fail:
            scanner.opposites |= {typed: [columns.mistyped(name)] for typed in columns.well_typed([name])}
        if binding.type == STRING:
            value = columns.value(name)
            scanner.prefilters[missing] = f"{value} IS NULL OR {columns.dialect.may_be_blank(value)}"
        else:
            scanner.screens[missing] = partial(_any_missing, columns, name)
    return scanner


def _any_missing(columns: Columns, name: str) -> str:
    value = columns.value(name)
    nan = f" OR {columns.dialect.is_nan(f'max({value})')}" if columns.type(name) == FLOAT else ""
    return f"count({value}) < count(*){nan}"


def evaluate(
    plans: Sequence[Plan],
    scanner: Scanner,
    columns: Columns,
    samples: SampleFormat,
    verdicts: Verdicts,
    along: Conditions,
) -> list[Plan]:
    """Give each plan its verdict, and return those with failing rows. `along` are counted in the same scan."""
    if not plans and not along:
        return []
    shared = [plan for plan in plans if not plan.marked]
    violations = [plan.violation for plan in shared]
    scanner.prefilters |= {v.condition: v.violates for v in violations if v.harmless}
    scanner.screens |= {v.condition: v.screen for v in violations if v.screen}
    scanner.tests |= {v.condition: v.test for v in violations if v.test}
    scanner.prefetch_columns(_costly_columns(shared, columns))
    scanner.prefetch_counts(
        {**along, **{plan.violation.condition: plan.rule.columns for plan in shared}},
        likely={plan.violation.judged: plan.rule.columns for plan in plans if not isinstance(plan.rule, Unique)},
    )
    wanted: dict[str, list[str]] = {}
    for plan in shared:
        with suppress(QueryError):  # here and below, the rule at fault meets the error again in `_verdict`
            if scanner.count(condition := plan.violation.condition):
                wanted[condition] = list(dict.fromkeys([*wanted.get(condition, ()), *samples.columns(plan.rule)]))
    with suppress(QueryError):
        if wanted:
            scanner.prefetch_samples(wanted)
    for plan in plans:
        with verdicts.catching(plan.rule):
            verdicts.add(_verdict(plan, scanner, columns, samples))
    return [plan for plan in plans if verdicts[plan.rule.name].failed_rows]


def _verdict(plan: Plan, scanner: Scanner, columns: Columns, samples: SampleFormat) -> CheckResult:
    rule, condition = plan.rule, plan.violation.condition
    if plan.marked:
        count, rows = scanner.count_and_sample(plan.marked, condition, samples.columns(rule))
    else:
        count = scanner.count(condition)
        rows = scanner.sample(condition, samples.columns(rule)) if count else []
    phrase = rule.violation_phrase if isinstance(rule, CountingRule) else "lie outside the partition"
    if not count:
        return of_count(rule, phrase, 0, 0)
    sample = samples.shown(rule, rows)
    result = of_count(rule, phrase, count, scanner.count(plan.violation.judged), sample=sample, sql=plan.query)
    if isinstance(rule, Type):
        if advice := hint((row[rule.column] for row in sample), rule.type, columns.binding(rule.column).format):
            return replace(result, message=f"{result.message}. {advice}")
    return result


def _costly_columns(plans: Sequence[Plan], columns: Columns) -> Iterator[ColumnConditions]:
    """The columns whose rules cast values or compare texts, which is far slower than testing a number."""
    on_one = (plan for plan in plans if isinstance(plan.rule, Required | Type | ValueRule) and not plan.rule.where)
    for name, group in grouped(on_one, lambda plan: plan.rule.column or "").items():
        binding = columns.binding(name)
        is_text = binding.type == STRING and any(isinstance(plan.rule, ValueRule) for plan in group)
        if binding.source and (binding.can_fail or is_text):
            missing = columns.missing(name)
            by_shape = (plan for plan in group if isinstance(plan.rule, Required | Length | Pattern))
            yield ColumnConditions(
                source=binding.source,
                outputs=binding.outputs(columns.dialect),
                conditions=[missing, *(plan.violation.condition for plan in group)],
                patterns=[plan.rule.pattern for plan in group if isinstance(plan.rule, Pattern) and is_text],
                by_shape=[missing, *(plan.violation.condition for plan in by_shape)],
            )

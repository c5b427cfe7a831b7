"""Counting offenders, one group of rules after another, and setting aside the rows that are quarantined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from quality_pipeline.audit import verdicts, violations
from quality_pipeline.audit.conform import Binding, Conformed
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.evidence import Evidence
from quality_pipeline.audit.parents import find_parent, parent_keys
from quality_pipeline.audit.parsing import hint
from quality_pipeline.audit.scan import Counts
from quality_pipeline.audit.scope import Columns, all_of, in_window
from quality_pipeline.audit.violations import Plan, Violation, any_of
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.row_rules import CountingRule, Pattern, RowRule, Type
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.types import BOOLEAN, STRING
from quality_pipeline.engines.duckdb.bit_sets import is_member
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import QueryError, SourceError
from quality_pipeline.results import CheckResult
from quality_pipeline.sources.rows import Rows

FAILED_CHECKS = "_failed_checks"


class RuleEvaluator:
    def __init__(self, rows: Rows, table: Conformed, contract: Contract, context: AuditContext) -> None:
        self.table, self.contract, self.context = table, contract, context
        self.redactor = context.redactor or Redactor.of(contract).given(table.bindings)
        self.columns = Columns(table.engine.dialect, table.bindings, table.unusable)
        self.results: dict[str, CheckResult] = {}
        self._input = Columns(rows.engine.dialect, table.bindings, table.unusable, over_input=True)
        self._origin = rows.origin or rows.engine.dialect.name(context.table)
        usable = [binding.name for key, binding in table.bindings.items() if key not in table.unusable]
        self._gaps = {name: self.columns.missing(name) for name in usable}
        self._all = self._counts = Counts(table.engine, table.relation, columnar=table.columnar)
        self._all.opposites |= {self.columns.present(name): gap for name, gap in self._gaps.items()}
        self._all.opposites |= {ok: self.columns.mistyped(n) for n in usable for ok in self.columns.well_typed([n])}
        self._found: list[Plan] = []
        self._held: list[Plan] = []
        self._gone = "FALSE"  # what the rows of `_held` meet; never NULL
        keys = next((rule.parts for rule in contract.rules if isinstance(rule, Unique)), ())
        self._evidence = Evidence(table, [*keys, *([contract.partitions.column] if contract.partitions else [])])

    @property
    def rows(self) -> int:
        try:
            return self._all["TRUE"]
        except QueryError as error:
            raise SourceError(f"Cannot read {self.context.table}: {self.redactor.error(error)}") from None

    @property
    def quarantined(self) -> int:
        return self._counts[self._gone] if self._held else 0

    def survivors(self) -> Relation:
        return self._counts.relation.where(self._alive()) if self._held else self.table.relation

    def quarantine(self, bindings: Iterable[Binding]) -> Relation:
        return self._with_reasons(self._held, bindings, [], self._gone)

    def offenders(self) -> Relation:
        """Every row that broke a rule, tolerated or not, with its locators. It is not redacted."""
        plans = [self._unmarked(plan) for plan in self._found]
        broken = any_of(plan.violation for plan in plans)
        return self._with_reasons(plans, self.table.bindings.values(), self.table.locators, broken)

    def lossy(self) -> list[Binding]:
        """Columns with no `type` rule to report that some of their values do not fit."""
        return [binding for binding in self._untyped() if self._all[self.columns.mistyped(binding.name)]]

    def missing(self) -> dict[str, int]:
        counts = {}
        for name, condition in self._missing().items():
            with suppress(QueryError):
                counts[name] = self._all[condition]
        return counts

    @contextmanager
    def evaluating(self, rule: Rule) -> Iterator[None]:
        """A rule that cannot be evaluated is an `error` of its own, and the audit goes on."""
        try:
            yield
        except QueryError as error:
            self.results[rule.name] = verdicts.verdict(rule, "error", self.redactor.error(error))

    def judge(self, rules: Sequence[Rule]) -> None:
        """Judge the rules together, then set aside what they quarantine."""
        plans = []
        for rule in rules:
            with self.evaluating(rule):
                plans.append(self._plan(rule))
        shared = [plan.violation for plan in plans if plan.counts is self._counts]
        wanted = [violation.condition for violation in shared]
        if not self._counts.columnar:  # one more count is nearly free; a second scan is not
            wanted += [plan.violation.judged for plan in plans if not isinstance(plan.rule, Unique)]
        if self._counts is self._all:
            wanted += ["TRUE", *self._missing().values(), *(self.columns.mistyped(b.name) for b in self._untyped())]
        self._count_by_tally(plans)
        self._counts.ask(wanted)
        self._evidence.gather((plan for plan in plans if plan.counts is self._counts), self._counts)
        found = []
        for plan in plans:
            with self.evaluating(plan.rule):
                self.results[plan.rule.name] = self._verdict(plan)
                found += [plan] if self.results[plan.rule.name].failed_rows else []
        self._found += found
        self._set_aside([plan for plan in found if plan.rule.on_failure == "quarantine"])

    def _count_by_tally(self, plans: list[Plan]) -> None:
        engine, frame = self.table.engine, self.table.frame
        if frame is not None:
            pays = len(frame) > engine.few_rows
        else:  # elsewhere only a pattern is worth a query for the size
            pays = isinstance(engine, DuckDB) and any(isinstance(p.rule, Pattern) for p in plans) and self._is_large
        if pays:
            from quality_pipeline.audit.value_counts import count_by_tally

            count_by_tally(self._counts, self.columns, plans, frame)

    @property
    def _is_large(self) -> bool:
        return self.rows > self.table.engine.few_rows

    def _plan(self, rule: Rule) -> Plan:
        engine, relation = self.table.engine, self._counts.relation
        if isinstance(rule, RowRule | Type):
            return Plan(rule, violations.of_row(rule, self.columns), violations.of_row(rule, self._input), self._counts)
        if isinstance(rule, References):
            own = rule.table.lower() == self.context.table.lower()
            parent = self._as_parent() if own else find_parent(rule, self.contract, self.context)
            keys, shown_keys = parent_keys(rule, parent, self.columns, self.contract, self.context, engine)
            violation = violations.of_references(rule, self.columns, keys, self._alive() if own else "TRUE")
            shown = violations.of_references(rule, self._input, shown_keys)
            if known := violations.among_integers(engine, rule, self.columns, keys):
                return Plan(rule, Violation(violation.judged, f"NOT {known}"), shown, self._counts)
            return Plan(rule, violation, shown, Counts(engine, violation.marked(relation)))
        if isinstance(rule, Unique):
            others = self._others(rule)
            order = [f"t.{name}" for name in self.table.locators]
            violation = violations.of_unique(rule, self.columns, order, self._alive(), others)
            near: Relation | None = relation
            if not others and self._is_large:
                near = violations.suspects(engine, relation, self.rows, rule, self.columns, violation.judged)
            gaps = [self.columns.missing(part) for part in rule.parts]
            self._all.opposites[all_of(rule.judged(self.columns))] = self._all.all_of(gaps)
            shown = violations.of_unique(rule, self._input, [], self._alive(shown=True))
            return Plan(rule, violation, shown, Counts(engine, violation.marked(near)) if near else None)
        return Plan(rule, self._stray(self.columns, self._alive()), self._stray(self._input, "TRUE"), self._counts)

    def _stray(self, columns: Columns, alive: str) -> Violation:
        """Rows outside the partition. One with no value there lies in none, unless it is quarantined anyway."""
        partitions, window = self.contract.partitions, self.context.window
        if not partitions or not window or not self.rows:
            return Violation("TRUE", "FALSE")
        column = partitions.column
        inside = in_window(columns.dialect, columns.value(column), columns.type(column), window, partitions.timezone)
        nowhere = all_of([alive, columns.missing(column), *columns.well_typed([column])])
        return Violation("TRUE", f"(NOT {inside} OR ({nowhere}))")

    def _others(self, rule: Unique) -> str | None:
        """The other partitions' rows, unless the key holds the partitions' column and so cannot recur in them."""
        partitions, others = self.contract.partitions, self.context.others
        if not others or not partitions or partitions.column.lower() in map(str.lower, rule.parts):
            return None
        return self.table.engine.pick(others, {b.name: b.type for b in map(self.columns.binding, rule.columns)}).sql

    def _as_parent(self) -> Rows:
        engine, types = self.table.engine, {binding.name: binding.type for binding in self.table.bindings.values()}
        parts = [engine.pick(relation, types).sql for relation in (self.survivors(), self.context.others) if relation]
        everything = " UNION ALL ".join(f"SELECT * FROM {part} AS t" for part in parts)
        typed = {binding.name: (binding.value, binding.type) for binding in self.table.bindings.values()}
        return Rows(engine, Relation(f"({everything})", types), origin=engine.select(self._origin, typed).sql)

    def _verdict(self, plan: Plan) -> CheckResult:
        rule, violation = plan.rule, plan.violation
        complaint = rule.violation_phrase if isinstance(rule, CountingRule) else "lie outside the partition"
        count, sample = self._evidence.of(plan, self.rows)
        if not count:
            return verdicts.of_count(rule, complaint, 0, 0)
        source = Relation(self._origin, {})
        for needed in [*(self._held if isinstance(rule, Unique) else ()), plan]:
            source = needed.shown.marked(source)
        result = verdicts.of_count(
            rule,
            complaint,
            count,
            self._counts[violation.judged],
            sample=sample,
            sql=f"SELECT * FROM {source.sql} AS t WHERE {plan.shown.condition}",
        )
        if isinstance(rule, Type):
            advice = hint((row[rule.column] for row in sample), rule.type, self.contract.columns[rule.column].format)
            return replace(result, message=f"{result.message}. {advice}") if advice else result
        return result

    def _set_aside(self, plans: list[Plan]) -> None:
        if not plans:
            return
        plans = [self._unmarked(plan) for plan in plans]
        self._held += plans
        gone = f"({self._gone} OR {any_of(plan.violation for plan in plans)})"
        marks = any(plan.violation.mark for plan in plans)
        self._gone = gone if marks else self._pinned(self._counts.relation, gone) or gone
        if marks or (self.table.locators and self.table.engine.dialect.reorders(self._gone)):
            # Staged, so that the rows keep their order and every later query agrees on which copy of a key came first.
            engine, marked, flag = self.table.engine, self._marked(plans), f"_qp_gone_{len(self._held)}"
            outputs = {name: (f"t.{engine.dialect.name(name)}", kind) for name, kind in marked.columns.items()}
            ordered = engine.select(marked.sql, outputs | {flag: (gone, BOOLEAN)}, self._order(self.table.locators))
            self._counts, self._gone = Counts(engine, engine.stage(ordered)), f"t.{flag}"

    def _unmarked(self, plan: Plan) -> Plan:
        """The plan without its join or window, if its offenders can be pinned."""
        pinned = plan.violation.mark and plan.counts and self._pinned(plan.counts.relation, plan.violation.condition)
        return replace(plan, violation=Violation("TRUE", pinned)) if pinned else plan

    def _pinned(self, relation: Relation, condition: str) -> str | None:
        engine, locators = self.table.engine, self.table.locators
        if len(locators) != 1 or not isinstance(engine, DuckDB):
            return None
        place, everywhere = f"t.{locators[0]}", self.table.relation.sql
        met = f"SELECT {place} FROM {relation.sql} AS t WHERE {condition}"
        return is_member(engine, place, met, f"SELECT {place} FROM {everywhere} AS t")

    def _with_reasons(
        self, plans: list[Plan], bindings: Iterable[Binding], locators: list[str], broken: str
    ) -> Relation:
        engine, marked = self.table.engine, self._marked(plans)
        text = engine.dialect.text
        reasons = [f"CASE WHEN {plan.violation.condition} THEN {text(plan.rule.name)} END" for plan in plans]
        while len(reasons) > 1:  # PostgreSQL takes at most 100 arguments
            reasons = [
                f"nullif(concat_ws(',', {', '.join(reasons[i : i + 90])}), '')" for i in range(0, len(reasons), 90)
            ]
        outputs = {name.removeprefix("_qp"): (f"t.{name}", marked.columns[name]) for name in locators}
        for binding in bindings:
            kind = binding.found if binding.original else binding.type
            outputs[binding.name] = (self.columns.original(binding), STRING if kind.kind == "null" else kind)
        outputs[FAILED_CHECKS] = (reasons[0] if reasons else text(""), STRING)
        return engine.select(marked.sql, outputs, f"WHERE {broken} {self._order(locators)}")

    def _marked(self, plans: Iterable[Plan]) -> Relation:
        relation = self._counts.relation
        for plan in plans:
            relation = plan.violation.marked(relation)
        return relation

    def _alive(self, *, shown: bool = False) -> str:
        return f"NOT {any_of(plan.shown for plan in self._held) if shown else self._gone}" if self._held else "TRUE"

    def _order(self, locators: list[str]) -> str:
        return f"ORDER BY {', '.join(f't.{name}' for name in locators)}" if locators else ""

    def _untyped(self) -> list[Binding]:
        return [b for b in self.table.bindings.values() if b.can_fail and not (b.spec and b.spec.type)]

    def _missing(self) -> dict[str, str]:
        return self._gaps if self.context.count_missing else {}

"""Quarantine: setting failing rows aside, so that later rules and readers see only the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from quality_pipeline.audit.conform import Binding
from quality_pipeline.audit.violations import Plan, Violation, any_of, marked
from quality_pipeline.contracts.types import BOOLEAN, STRING
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.scanner import Scanner

FAILED_CHECKS = "_failed_checks"


class Quarantine:
    """The rows that an audit has set aside so far: those that fail `plans`.

    They are not moved. `scanner` has all of the table's rows, and `kept` is the condition that the others meet.
    """

    def __init__(self, scanner: Scanner) -> None:
        self.scanner, self._engine, self._locators = scanner, scanner.engine, scanner.order
        self.plans: list[Plan] = []
        self._held = "FALSE"  # never NULL

    @property
    def kept(self) -> str:
        return f"NOT {self._held}" if self.plans else "TRUE"

    def count(self) -> int:
        return self.scanner.count(self._held)

    def survivors(self) -> Relation:
        return self.scanner.relation.where(self.kept) if self.plans else self.scanner.relation

    def add(self, plans: Sequence[Plan]) -> None:
        """Also set aside the failing rows of these plans."""
        if not plans:
            return
        engine, plans = self._engine, [self._by_position(plan) for plan in plans]
        self.plans += plans
        violations = [plan.violation for plan in plans]
        held, compares_rows = f"({self._held} OR {any_of(violations)})", any(each.mark for each in violations)
        remembered = None if compares_rows else self.scanner.remember(self.scanner.relation.where(held))
        self._held = remembered or held
        may_differ = compares_rows or (not remembered and any(plan.rule.is_volatile for plan in plans))
        if may_differ or (self._locators and engine.dialect.reorders(self._held)):
            # Staged, so that the rows keep their order, and later queries agree on the time and on a key's first copy.
            rows, flag = marked(self.scanner.relation, violations), f"_qp_held_{len(self.plans)}"
            outputs = {name: (f"t.{engine.dialect.name(name)}", kind) for name, kind in rows.columns.items()}
            ordered = engine.select(rows.sql, outputs | {flag: (held, BOOLEAN)}, _order_by(self._locators))
            self.scanner, self._held = engine.scanner(engine.stage(ordered), self._locators), f"t.{flag}"

    def rows(self, bindings: Iterable[Binding], *, located: bool = False) -> Relation:
        """The quarantined rows as they came in, with the checks that each failed and, if `located`, its position."""
        return self._with_reasons(self.plans, bindings, self._locators if located else [], self._held)

    def failing_rows(self, plans: Iterable[Plan], bindings: Iterable[Binding]) -> Relation:
        """The same for the rows that fail any of `plans`, with their positions in the input."""
        plans = [self._by_position(plan) for plan in plans]
        return self._with_reasons(plans, bindings, self._locators, any_of(plan.violation for plan in plans))

    def _by_position(self, plan: Plan) -> Plan:
        """The plan without its join or window, if the engine can remember where its failing rows are."""
        positions = plan.marked and self.scanner.remember(plan.marked.where(plan.violation.condition))
        return replace(plan, violation=Violation("TRUE", positions), marked=None) if positions else plan

    def _with_reasons(
        self, plans: Sequence[Plan], bindings: Iterable[Binding], locators: Sequence[str], failing: str
    ) -> Relation:
        dialect, rows = self._engine.dialect, marked(self.scanner.relation, (plan.violation for plan in plans))
        reasons = [f"CASE WHEN {plan.violation.condition} THEN {dialect.text(plan.rule.name)} END" for plan in plans]
        while len(reasons) > 1:  # PostgreSQL takes at most 100 arguments
            reasons = [
                f"nullif(concat_ws(',', {', '.join(reasons[i : i + 90])}), '')" for i in range(0, len(reasons), 90)
            ]
        outputs = {name.removeprefix("_qp"): (f"t.{name}", rows.columns[name]) for name in locators}
        outputs |= {binding.name: binding.as_it_came(dialect) for binding in bindings}
        outputs[FAILED_CHECKS] = (reasons[0] if reasons else dialect.text(""), STRING)
        return self._engine.select(rows.sql, outputs, f"WHERE {failing} {_order_by(locators)}")


def _order_by(locators: Sequence[str]) -> str:
    return f"ORDER BY {', '.join(f't.{name}' for name in locators)}" if locators else ""

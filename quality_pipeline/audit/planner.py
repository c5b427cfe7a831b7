"""Planning: from a rule to the SQL that finds its failing rows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from quality_pipeline.audit import violations
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.parents import parent_keys, reading_of
from quality_pipeline.audit.quarantine import Quarantine
from quality_pipeline.audit.scope import Columns, all_of, in_window
from quality_pipeline.audit.verdicts import Verdicts
from quality_pipeline.audit.violations import Plan, Violation, any_of, marked
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.row_rules import Bound, RowRule, Type
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.types import INTEGER
from quality_pipeline.contracts.writing import Identified, NoTies
from quality_pipeline.engines.engine import Relation
from quality_pipeline.names import NameSet, same_name
from quality_pipeline.sources.rows import FILE, Rows


@lru_cache(16)
def _written_over(*columns: Hashable) -> dict[str, tuple[Rule, Violation]]:
    """Where the SQL of row rules over the same columns is kept, by their names. It holds nothing of the rows."""
    return {}


class Planner:
    """Plans rules over the conformed rows, given what is in `quarantine` by then."""

    def __init__(
        self, rows: Rows, columns: Columns, quarantine: Quarantine, contract: Contract, context: AuditContext
    ) -> None:
        self._columns, self._quarantine, self._contract, self._context = columns, quarantine, contract, context
        self._table, self._engine = quarantine.scanner, quarantine.scanner.engine
        self._input = replace(columns, dialect=rows.engine.dialect, over_input=True)
        self._origin = Relation(rows.origin or rows.engine.dialect.name(context.table), {})
        self._as_input = rows.engine.dialect is columns.dialect and all(
            not each.original and each.value == f"t.{columns.dialect.name(each.name)}"
            for each in columns.bindings.values()
        )
        self._written = _written_over(columns.dialect, tuple(columns.bindings.values()), tuple(columns.unusable))

    @property
    def origin(self) -> tuple[str, Columns]:
        """The input as a user can reach it, and the columns as SQL over that."""
        return self._origin.sql, self._input

    def plan(self, rules: Iterable[Rule], verdicts: Verdicts) -> list[Plan]:
        plans = []
        for rule in rules:
            with verdicts.catching(rule):
                plans.append(self._plan(rule))
        return plans

    def _plan(self, rule: Rule) -> Plan:
        if isinstance(rule, References):
            return self._references(rule)
        if isinstance(rule, Unique):
            return self._unique(rule.given(self._columns.bindings))
        if isinstance(rule, NoTies):
            return self._ties(rule)
        if isinstance(rule, RowRule | Type):
            violation = self._of_row(rule)
            show = partial(self._of_row, rule) if self._as_input else partial(violations.of_row, rule, self._input)
        elif isinstance(rule, Identified):
            violation = violations.of_identified(rule, self._columns, self._quarantine.kept)
            show = partial(violations.of_identified, rule, self._input)
        else:
            violation = self._outside(self._columns, self._quarantine.kept)
            show = partial(self._outside, self._input, "TRUE")
        return Plan(rule, violation, show, self._origin)

    def _of_row(self, rule: RowRule | Type) -> Violation:
        """Written once for a contract and its columns, unless it depends on the time."""
        if isinstance(rule, Bound) and rule.relative:
            return violations.of_row(rule, self._columns)
        known, violation = self._written.get(rule.name, (None, None))
        if known is not rule or not violation:
            self._written[rule.name] = rule, (violation := violations.of_row(rule, self._columns))
        return violation

    def _references(self, rule: References) -> Plan:
        columns, own = self._columns, same_name(rule.table, self._context.table)
        parent = self._as_parent() if own else self._context.parents(rule.table, reading_of(rule.to, self._contract))
        keys, shown_keys = parent_keys(rule, parent, columns, self._contract, self._engine)
        violation = violations.of_references(rule, columns, keys, self._quarantine.kept if own else "TRUE")
        show = partial(violations.of_references, rule, self._input, shown_keys)
        if [columns.type(part) for part in rule.parts] == [INTEGER]:
            if found := self._engine.membership(columns.value(rule.parts[0]), f"SELECT k0 FROM {keys} AS p"):
                return Plan(rule, Violation(violation.judged, f"NOT {found}"), show, self._origin)
        return Plan(rule, violation, show, self._origin, marked(self._quarantine.scanner.relation, [violation]))

    def _as_parent(self) -> Rows:
        """The table as it would be published, for a reference to itself."""
        engine, bindings = self._engine, self._columns.bindings.values()
        parts = (self._quarantine.survivors(), self._context.others)
        whole = engine.union([engine.pick(part, {b.name: b.type for b in bindings}) for part in parts if part])
        origin = engine.select(self._origin.sql, {b.name: (b.value, b.type) for b in bindings})
        return Rows(engine, whole, origin=origin.sql)

    def _unique(self, rule: Unique) -> Plan:
        columns, rows, others = self._columns, self._quarantine.scanner.relation, self._others(rule)
        order = [f"t.{name}" for name in self._table.order]
        violation = violations.of_unique(rule, columns, order, self._quarantine.kept, others)
        earlier = [plan.shown for plan in self._quarantine.plans]
        show = partial(violations.of_unique, rule, self._input, [], f"NOT {any_of(earlier)}" if earlier else "TRUE")
        origin = marked(self._origin, earlier)
        if not rule.expressions:
            self._table.opposites[all_of(rule.judged(columns))] = [columns.missing(part) for part in rule.parts]
        key = [] if rule.expressions else [columns.binding(part).name for part in rule.parts]
        plan = Plan(rule, violation, show, origin, marked(rows, [violation]))
        # Telling blank text from the rest costs more than hashing it.
        complete = key and all(self._table.always(columns.present(part)) for part in key)
        values = [*map(columns.value, key)] if complete else rule.key_values(columns)
        return plan if others else self._among_repeats(plan, key, values)

    def _among_repeats(self, plan: Plan, key: list[str], values: Sequence[str]) -> Plan:
        """The plan for a rule that compares the rows of one key, of which only those whose hash repeats need be."""
        violation, rows = plan.violation, self._quarantine.scanner.relation
        rows = rows if self._table.always(violation.judged) else rows.where(violation.judged)
        hashed = self._columns.dialect.key_hash(values, [*map(self._columns.type, key)])
        if not (repeated := self._table.repeated(rows, key, hashed)):
            return replace(plan, violation=Violation(violation.judged, "FALSE"), marked=None)
        return replace(plan, marked=marked(rows.where(repeated), [violation]))

    def _others(self, rule: Unique) -> str | None:
        """The published rows in which a key may recur. It cannot in other partitions if it holds their column."""
        partitions, others = self._contract.partitions, self._context.others
        if not others or (partitions and partitions.column in NameSet(rule.parts)):
            return None
        picked = self._engine.pick(others, {b.name: b.type for b in map(self._columns.binding, rule.columns)})
        # Missing parts of a longer key are equal, which no index can answer.
        gaps = " OR ".join(map(self._columns.missing, rule.subjects))
        if partitions or rule.expressions or (rule.parts[1:] and self._table.count(f"({gaps})")):
            return picked.sql
        found = self._looked_up(picked, rule.parts)
        return found.sql if found else None

    def _ties(self, rule: NoTies) -> Plan:
        columns, rows, others = self._columns, self._quarantine.scanner.relation, self._context.others
        file = f"t.{FILE}" if rule.by_file and FILE in rows.columns else None
        known = None
        if others and not rule.by_file and all(map(others.find, rule.parts)):
            common = {b.name: b.type for b in map(columns.binding, columns.usable) if others.find(b.name)}
            known = self._looked_up(self._engine.pick(others, common), rule.parts)
        if known:
            typed = {n: (columns.dialect.cast(columns.dialect.name(n), k), k) for n, k in known.columns.items()}
            known = self._engine.select(known.sql, typed)
        violation = violations.of_ties(rule, columns, file, self._quarantine.kept, known)
        show = partial(violations.of_ties, rule, self._input)
        plan = Plan(rule, violation, show, self._origin, marked(rows, [violation]))
        key = [columns.binding(part).name for part in rule.parts]
        return plan if known else self._among_repeats(plan, key, [*map(columns.value, rule.parts)])

    def _looked_up(self, others: Relation, key: Iterable[str]) -> Relation | None:
        """Those of the published rows that have the key of one of these, so that the rest need not be read."""
        names = {b.name: b.type for b in map(self._columns.binding, key)}
        if not self._table.count("TRUE"):
            return None
        keys = self._engine.stage(self._engine.pick(self._quarantine.scanner.relation, names))
        found = self._engine.look_up(others, keys, list(names))
        return found if self._engine.count(found) else None

    def _outside(self, columns: Columns, kept: str) -> Violation:
        """Rows outside the partition. One with no value there lies in none, unless it is quarantined anyway."""
        partitions, window = self._contract.partitions, self._context.window
        if not partitions or not window or not self._table.count("TRUE"):
            return Violation("TRUE", "FALSE")
        column = partitions.column
        inside = in_window(columns.dialect, columns.value(column), columns.type(column), window, partitions.timezone)
        nowhere = all_of([kept, columns.missing(column), *columns.well_typed([column])])
        return Violation("TRUE", f"(NOT {inside} OR ({nowhere}))")

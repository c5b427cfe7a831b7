"""`metric`: an aggregate is within bounds, or equals one of another table."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.moments import Moment
from quality_pipeline.contracts.row_rules import BOUNDS
from quality_pipeline.contracts.rule import Declared, EvaluationTime, Rule, parse_expression
from quality_pipeline.contracts.table_rules import AggregateRule, Bounds, Limits, grouping, spell, within
from quality_pipeline.contracts.types import FLOAT, NULL, NUMBERS, ColumnType, parse_number
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression

# Adding floats in another order changes the thirteenth digit, but never by half a cent while a float tells cents apart.
RELATIVE_NOISE, MOST_NOISE = 5e-12, 0.004


@dataclass(frozen=True, kw_only=True)
class Counterpart:
    """Another table's aggregate. A metric may differ from it by `within`: an amount, or a `percent` of it."""

    table: str
    aggregate: Expression
    where: Expression | None = None
    by: tuple[str, ...] = ()
    within: Decimal = Decimal(0)
    percent: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.by, *self.aggregate.columns, *(self.where.columns if self.where else ()))))

    @property
    def label(self) -> str:
        return f"{self.aggregate.text} of {self.table}" + (f" (where {self.where.text})" if self.where else "")

    @property
    def margin(self) -> str:
        return f", to within {self.within:,f}{'%' * self.percent}" if self.within else ""


@dataclass(frozen=True, kw_only=True)
class Metric(AggregateRule):
    """The `metric` rule: an aggregate of the present values is within bounds. With nothing to measure it fails."""

    options = ("where", "by", "tolerance", *BOUNDS, "equals")
    bounds: Bounds
    equals: Counterpart | None = None

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        bounds = tuple((key, node.parsed(_bound)) for key, node in declared.options.items() if key in BOUNDS)
        aggregate, equals = parse_expression(declared.value, aggregate=True), declared.options.get("equals")
        if equals and bounds:
            equals.fail("a metric takes bounds or `equals`. Write a check for each.")
        if not equals and not bounds:
            declared.value.fail("a metric needs a bound beside it: `min`, `max`, `above`, `below` or `equals`.")
        if not equals:
            return {"aggregate": aggregate, "bounds": bounds, "by": grouping(declared)}
        counterpart = _counterpart(equals, aggregate, grouping(declared))
        return {"aggregate": aggregate, "bounds": (), "by": grouping(declared) or counterpart.by, "equals": counterpart}

    @property
    def is_volatile(self) -> bool:
        theirs = (self.equals.aggregate, self.equals.where) if self.equals else ()
        relative = (isinstance(bound, Moment) and bound.offset is not None for _, bound in self.bounds)
        return super().is_volatile or any(relative) or any(sql.is_volatile for sql in theirs if sql)

    @property
    def promise(self) -> str:
        if self.equals:
            return f"{self.label} equals {self.equals.label}{self.equals.margin}"
        return f"{self.label} is {spell(self.bounds)}"

    def limits(self, kind: ColumnType, time: EvaluationTime) -> Limits:
        if kind.kind not in (*NUMBERS, "null") and any(isinstance(bound, Decimal) for _, bound in self.bounds):
            raise QueryError(f"{self.label} is not a number. Give its columns a `type`, or its bounds one that fits.")
        limits: Limits = []
        for key, bound in self.bounds if kind != NULL else ():
            if isinstance(bound, Moment):
                try:
                    limits.append((key, bound.value(kind, time)))
                except ValueError as error:
                    raise QueryError(f"{self.label} is of type {kind}, and {error}") from None
            elif kind == FLOAT:  # within the noise of a bound, a float is that bound
                limits.append((key, float(bound) + _noise(float(bound)) * (1 if key in ("max", "above") else -1)))
            else:
                limits.append((key, bound))
        return limits

    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        if value is None or value != value:
            return False, f"{self.label} has nothing to measure"
        limits = self.limits(ColumnType.of(value), time)
        if isinstance(value, date) and any(isinstance(bound, datetime) for _, bound in limits):
            limits, value = [(key, _timestamp(bound)) for key, bound in limits], _timestamp(value)
        return within(value, limits), f"{self.label} is {self.shown(value)}; expected {spell(self.bounds)}"

    def shown(self, value: Any) -> str:
        """A value for a message: a float without the noise that comes of adding in another order."""
        if not isinstance(value, int | float | Decimal):
            return "nothing" if value is None else str(value)
        if not isinstance(value, float) or not math.isfinite(value) or not value % 1:
            return f"{Decimal(value):,f}"
        near = [bound for _, bound in self.bounds if isinstance(bound, Decimal)]
        near += [Decimal(f"{value:.{digits}g}") for digits in range(12, 18)]
        return f"{next(number for number in near if abs(float(number) - value) <= _noise(value)):,f}"


def counterparts(rules: Iterable[Rule]) -> dict[str, Counterpart]:
    """What each rule with `equals` compares with, by the rule's name."""
    return {rule.name: rule.equals for rule in rules if isinstance(rule, Metric) and rule.equals}


def _noise(value: float) -> float:
    whole_steps = math.ulp(value) >= 0.5  # the next float may be the next whole number, which is another value
    return 0.0 if whole_steps or not value else max(min(abs(value) * RELATIVE_NOISE, MOST_NOISE), 2 * math.ulp(value))


def _timestamp(value: Any) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def _bound(text: str) -> Decimal | Moment:
    try:
        return parse_number(text)
    except ValueError:
        if moment := Moment.relative(text) or Moment.fixed(text):
            return moment
        raise ValueError(f"`{text}` is not a number or a date. Write 1234.5, 2024-01-31 or now - 2d.") from None


def _counterpart(node: Node, aggregate: Expression, by: tuple[str, ...]) -> Counterpart:
    if isinstance(node.value, str):
        node.fail("name a table, as in {table: ledger, metric: sum(debit)}. For a number, give `min` and `max`.")
    keys = node.mapping(("table", "metric", "where", "by", "within"), required=("table",))
    theirs = keys["by"].texts() if "by" in keys else by
    if by and len(theirs) != len(by):
        keys["by"].fail(f"give as many columns as the metric's `by` has: {len(by)}.")
    margin = keys.get("within", Node("0"))
    if (amount := margin.parsed(lambda text: parse_number(text.removesuffix("%")))) < 0:
        margin.fail("this is a distance, so it cannot be negative.")
    return Counterpart(
        table=keys["table"].text(),
        aggregate=parse_expression(keys["metric"], aggregate=True) if "metric" in keys else aggregate,
        where=parse_expression(keys["where"]) if "where" in keys else None,
        by=theirs,
        within=amount,
        percent=margin.text().endswith("%"),
    )

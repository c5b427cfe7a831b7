"""Rules that judge one measure of the rows that would be published. They cannot quarantine."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.row_rules import BOUNDS
from quality_pipeline.contracts.rule import Declared, EvaluationTime, Rule, Scope, parse_expression
from quality_pipeline.contracts.types import MOMENTS, parse_number
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression

Bounds = tuple[tuple[str, Decimal], ...]
# Clocks and zones may put a new row this far ahead. A later one is a plan or a placeholder, and shows no recent load.
MAX_AHEAD = timedelta(days=1)


@dataclass(frozen=True, kw_only=True)
class TableRule(Rule):
    """A rule that judges one aggregate of the whole table."""

    options: ClassVar[tuple[str, ...]] = ("where",)
    quarantines = False

    @property
    def reveals(self) -> tuple[str, ...]:
        """The columns whose values the measure may give away."""
        return self.subjects

    @abstractmethod
    def measure(self, scope: Scope, time: EvaluationTime) -> str:
        """The aggregate to judge."""

    @abstractmethod
    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        """Whether the measure passes, and a sentence that says so. Raises QueryError if that cannot be told."""


@dataclass(frozen=True, kw_only=True)
class AggregateRule(TableRule):
    """A rule whose measure is SQL that the user wrote."""

    aggregate: Expression

    @property
    def label(self) -> str:
        return self.aggregate.text

    @property
    def expression(self) -> Expression:
        return self.aggregate

    def measure(self, scope: Scope, time: EvaluationTime) -> str:
        return scope.expression(self.aggregate)

    def number(self, value: Any) -> Decimal | None:
        """The aggregate's value, or None if it had nothing to measure."""
        if value is not None and not isinstance(value, int | float | Decimal):
            raise QueryError(f"{self.aggregate.text} is not a number. Give its columns a `type`.")
        if value is None or math.isnan(value):
            return None
        # Engines add floats in different orders; twelve digits are the same on all of them.
        return Decimal(f"{value:.12g}") if isinstance(value, float) and value % 1 else Decimal(value)


def _within(value: Decimal, bounds: Bounds) -> bool:
    return all(BOUNDS[key][1](value, bound) for key, bound in bounds)


def _denoised(value: float, bounds: Bounds) -> Decimal:
    """A float without the noise that comes of adding in another order. Within that noise of a bound, it is the bound.

    Noise starts at the thirteenth digit, but is never half a cent while a float still tells cents apart.
    """
    noise = max(min(abs(value) * 5e-12, 0.004), 2 * math.ulp(value))
    for _, bound in bounds:
        if abs(value - float(bound)) <= noise and (value % 1 or bound != bound.to_integral() or value == float(bound)):
            return bound
    if not value % 1:
        return Decimal(value)
    shortened = (Decimal(f"{value:.{digits}g}") for digits in range(12, 18))
    return next(number for number in shortened if abs(float(number) - value) <= noise)


def _spell(bounds: Bounds) -> str:
    return " and ".join(f"{BOUNDS[key][2]} {bound:,f}" for key, bound in bounds)


@dataclass(frozen=True, kw_only=True)
class RowCount(TableRule):
    """`rows`: the number of rows is within bounds."""

    bounds: Bounds

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        limits = {key: Decimal(node.whole()) for key, node in declared.value.mapping(("min", "max")).items()}
        if not limits:
            declared.value.fail("give `min`, `max` or both.")
        limits = {"min": Decimal(0 if "where" in declared.options or limits.get("max") == 0 else 1)} | limits
        if limits["min"] > limits.get("max", limits["min"]):
            declared.value.fail("`min` is above `max`, so no table could pass.")
        return {"bounds": tuple(limits.items())}

    @property
    def promise(self) -> str:
        return f"the number of rows is {_spell(self.bounds)}"

    def measure(self, scope: Scope, time: EvaluationTime) -> str:
        return "count(*)"

    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        return _within(value, self.bounds), f"{value:,} rows; expected {_spell(self.bounds)}"


@dataclass(frozen=True, kw_only=True)
class Metric(AggregateRule):
    """`metric`: an aggregate is within bounds. Missing values are skipped; with nothing to measure it fails."""

    options = ("where", *BOUNDS)
    bounds: Bounds

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        bounds = tuple((key, node.parsed(parse_number)) for key, node in declared.options.items() if key in BOUNDS)
        if not bounds:
            declared.value.fail("a metric needs a bound beside it: `min`, `max`, `above` or `below`.")
        return {"aggregate": parse_expression(declared.value, aggregate=True), "bounds": bounds}

    @property
    def promise(self) -> str:
        return f"{self.aggregate.text} is {_spell(self.bounds)}"

    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        if (number := self.number(value)) is None:
            return False, f"{self.aggregate.text} has nothing to measure"
        if isinstance(value, float) and math.isfinite(value):
            number = _denoised(value, self.bounds)
        return _within(number, self.bounds), f"{self.aggregate.text} is {number:,f}; expected {_spell(self.bounds)}"


@dataclass(frozen=True, kw_only=True)
class Fresh(TableRule):
    """`fresh`: the newest value up to a day ahead is recent. A date counts for its whole day; with none it fails."""

    column: str
    within: timedelta
    within_text: str

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        keys = declared.value.mapping(("column", "within"), required=("column", "within"))
        kind = declared.types.get(keys["column"].text())
        if kind and kind.kind not in MOMENTS:
            keys["column"].fail(f"`fresh` needs a date or timestamp column, not {kind}.")
        if kind and kind.kind != "timestamptz" and not declared.timezone:
            keys["column"].fail(f"a {kind} has no zone. Give the contract a `timezone`, such as UTC.")
        within = keys["within"]
        return {"column": keys["column"].text(), "within": within.duration(), "within_text": within.text()}

    @property
    def reads_clock(self) -> bool:
        return True

    @property
    def promise(self) -> str:
        return f"the newest {self.column} is at most {self.within_text} old"

    def measure(self, scope: Scope, time: EvaluationTime) -> str:
        if scope.type(self.column).kind not in (*MOMENTS, "null"):
            raise QueryError(f"{self.column} is not a date or timestamp. Give it a `type`.")
        value, kind, latest = scope.value(self.column), scope.type(self.column).kind, time.now + MAX_AHEAD
        if kind == "null":
            return f"max({value})"
        local = latest.astimezone(ZoneInfo(time.timezone) if time.timezone else UTC).replace(tzinfo=None)
        limit = {"date": local.date(), "timestamp": local, "timestamptz": latest}[kind]
        return f"max(CASE WHEN {value} <= {scope.literal(limit, self.column)} THEN {value} END)"

    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        if value is None:
            return False, f"{self.column} has no value to measure (those over a day ahead do not count)"
        oldest = (min(time.now, time.window.end) if time.window else time.now) - self.within
        if getattr(value, "tzinfo", None) is None:
            if not time.timezone:
                raise QueryError(f"{self.column} has no zone. Give the contract a `timezone`.")
            oldest = oldest.astimezone(ZoneInfo(time.timezone)).replace(tzinfo=None)
        passed = value >= (oldest if isinstance(value, datetime) else oldest.date())
        return passed, f"the newest {self.column} is {value}; expected one within {self.within_text}"

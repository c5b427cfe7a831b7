"""Rules that judge the rows that would be published, as a whole or in groups. They cannot quarantine."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.moments import Moment
from quality_pipeline.contracts.row_rules import BOUNDS
from quality_pipeline.contracts.rule import Declared, EvaluationTime, Rule, Scope
from quality_pipeline.contracts.types import DATE, TEMPORAL, TIMESTAMPTZ, ColumnType, Value
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression

# Each bound under its key in `BOUNDS`: as it is declared, and as a value to compare with.
Bounds = tuple[tuple[str, Decimal | Moment], ...]
Limits = list[tuple[str, Value]]
# Clocks and zones may put a new row this far ahead. A later one is a plan or a placeholder, and shows no recent load.
MAX_AHEAD = timedelta(days=1)
# The Kolmogorov-Smirnov test's factor at which two samples of one distribution are told apart once in 1,000 times.
_BY_CHANCE = 1.95


@dataclass(frozen=True, kw_only=True)
class TableRule(Rule):
    """A rule that judges the table as a whole, or each group of the rows that share their values of `by`."""

    options: ClassVar[tuple[str, ...]] = ("where", "by", "tolerance")
    quarantines = False
    by: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.by + super().columns))

    @property
    def reveals(self) -> tuple[str, ...]:
        """The columns whose values its measure may give away."""
        return self.subjects

    @property
    def unit(self) -> str | None:
        """What the rule counts as `failed_rows`, if anything."""
        return "groups" if self.by else None

    @property
    def violation_phrase(self) -> str:
        """What the failing ones do, to complete "2 of 12 groups ..."."""
        return f"by {' and '.join(self.by)} break the rule that {self.promise}"

    def describe(self) -> str:
        return self.description or super().describe() + (f", for each {' and '.join(self.by)}" if self.by else "")


def grouping(declared: Declared, inner: Mapping[str, Node] | None = None) -> tuple[str, ...]:
    """The columns of `by`, which stands beside the rule or among its `inner` keys."""
    nodes = [keys["by"] for keys in (declared.options, inner or {}) if "by" in keys]
    if len(nodes) > 1:
        nodes[1].fail("`by` is given twice. Keep one.")
    return tuple(dict.fromkeys(nodes[0].texts())) if nodes else ()


@dataclass(frozen=True, kw_only=True)
class MeasureRule(TableRule):
    """A rule that judges one aggregate."""

    @abstractmethod
    def measure(self, scope: Scope, time: EvaluationTime) -> str:
        """The aggregate to judge."""

    @abstractmethod
    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        """Whether the measure passes, and a sentence that says so. Raises QueryError if that cannot be told."""

    def limits(self, kind: ColumnType, time: EvaluationTime) -> Limits:
        """The bounds on a measure of this type, by which SQL judges each group."""
        return []


@dataclass(frozen=True, kw_only=True)
class AggregateRule(MeasureRule):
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


def within(value: Any, limits: Limits) -> bool:
    return all(BOUNDS[key][1](value, bound) for key, bound in limits)


def spell(bounds: Bounds) -> str:
    return " and ".join(
        f"{BOUNDS[key][2]} {format(bound, ',f' if isinstance(bound, Decimal) else '')}" for key, bound in bounds
    )


@dataclass(frozen=True, kw_only=True)
class RowCount(MeasureRule):
    """The `rows` rule: the number of rows is within bounds."""

    bounds: Bounds

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        keys = declared.value.mapping(("min", "max", "by"))
        limits = {key: Decimal(node.whole()) for key, node in keys.items() if key != "by"}
        if not limits:
            declared.value.fail("give `min`, `max` or both.")
        limits = {"min": Decimal(0 if "where" in declared.options or limits.get("max") == 0 else 1)} | limits
        if limits["min"] > limits.get("max", limits["min"]):
            declared.value.fail("`min` is above `max`, so no table could pass.")
        return {"bounds": tuple(limits.items()), "by": grouping(declared, keys)}

    @property
    def promise(self) -> str:
        return f"the number of rows is {spell(self.bounds)}"

    def measure(self, scope: Scope, time: EvaluationTime) -> str:
        return "count(*)"

    def limits(self, kind: ColumnType, time: EvaluationTime) -> Limits:
        return [(key, bound) for key, bound in self.bounds if isinstance(bound, Decimal)]

    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        return within(value, self.limits(ColumnType.of(value), time)), f"{value:,} rows; expected {spell(self.bounds)}"


@dataclass(frozen=True, kw_only=True)
class Fresh(MeasureRule):
    """The `fresh` rule: there is a recent value that is at most a day ahead. A date counts for its whole day."""

    column: str
    within: timedelta
    within_text: str

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        keys = declared.value.mapping(("column", "within", "by"), required=("column", "within"))
        kind = declared.types.get(keys["column"].text())
        if kind and kind.kind not in TEMPORAL:
            keys["column"].fail(f"`fresh` needs a date or timestamp column, not {kind}.")
        if kind and kind.kind != "timestamptz" and not declared.timezone:
            keys["column"].fail(f"a {kind} has no zone. Give the contract a `timezone`, such as UTC.")
        span = {"within": keys["within"].duration(), "within_text": keys["within"].text()}
        return {"column": keys["column"].text(), "by": grouping(declared, keys), **span}

    @property
    def is_volatile(self) -> bool:
        return True

    @property
    def promise(self) -> str:
        return f"the newest {self.column} is at most {self.within_text} old"

    def measure(self, scope: Scope, time: EvaluationTime) -> str:
        if scope.type(self.column).kind not in (*TEMPORAL, "null"):
            raise QueryError(f"{self.column} is not a date or timestamp. Give it a `type`.")
        value, kind, latest = scope.value(self.column), scope.type(self.column).kind, time.now + MAX_AHEAD
        if kind == "null":
            return f"max({value})"
        local = latest.astimezone(ZoneInfo(time.timezone) if time.timezone else UTC).replace(tzinfo=None)
        limit = {"date": local.date(), "timestamp": local, "timestamptz": latest}[kind]
        return f"max(CASE WHEN {value} <= {scope.literal(limit, self.column)} THEN {value} END)"

    def limits(self, kind: ColumnType, time: EvaluationTime) -> Limits:
        if kind.kind not in TEMPORAL:
            return []
        oldest = (min(time.now, time.window.end) if time.window else time.now) - self.within
        if kind != TIMESTAMPTZ:
            if not time.timezone:
                raise QueryError(f"{self.column} has no zone. Give the contract a `timezone`.")
            oldest = oldest.astimezone(ZoneInfo(time.timezone)).replace(tzinfo=None)
        return [("min", oldest.date() if kind == DATE else oldest)]

    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        if value is None:
            return False, f"{self.column} has no value to measure (those over a day ahead do not count)"
        passed = within(value, self.limits(ColumnType.of(value), time))
        return passed, f"the newest {self.column} is {value}; expected one within {self.within_text}"


@dataclass(frozen=True, kw_only=True)
class Drift(TableRule):
    """The `drift` rule: no share of a column's present values moves by over `within` percentage points."""

    options = ("where", "within")
    default_on_failure = "warn"
    column: str
    within: Decimal = Decimal(10)

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        within = declared.options.get("within")
        if within and not within.allowance().percent:
            within.fail("give a percentage, such as 10%.")
        return {"column": declared.value.text(), **({"within": within.allowance().amount} if within else {})}

    @property
    def reveals(self) -> tuple[str, ...]:
        return ()

    @property
    def promise(self) -> str:
        return f"{self.column} is distributed as in the published rows"

    def limit(self, values: int, published: int) -> float:
        """The greatest shift that passes. Among few values, chance alone moves a share by more than `within`."""
        return max(float(self.within) / 100, _BY_CHANCE * math.sqrt(1 / values + 1 / published))

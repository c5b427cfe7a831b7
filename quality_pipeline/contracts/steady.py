"""`steady`: a measure stays within the range of its own history."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.rule import Declared, EvaluationTime, Observation, parse_expression
from quality_pipeline.contracts.table_rules import AggregateRule, grouping
from quality_pipeline.contracts.usual_range import MIN_OF_SEASON, MIN_VALUES, recurring_range, usual_range

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# Each group of a rule with `by` has a history of its own.
MAX_GROUPS = 1_000
# A spike is learnt from the same day of this many months in a row.
MONTHS_OF_SPIKE = 2


@dataclass(frozen=True, kw_only=True)
class Steady(AggregateRule):
    """The `steady` rule: an aggregate stays in the range of its earlier unflagged values, once it has enough."""

    options = ("where", "by", "tolerance", "since")
    default_on_failure = "warn"
    since: datetime | None = None

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        since = declared.options.get("since")
        return {
            "aggregate": parse_expression(declared.value, aggregate=True),
            "by": grouping(declared),
            "since": since.parsed(lambda text: _moment(text, declared.timezone)) if since else None,
        }

    @property
    def series(self) -> str:
        """What its history is kept under: a renamed rule keeps it, and another measure starts afresh."""
        where = f" where {self.where.text}" if self.where else ""
        return self.aggregate.text + where + (f" by {', '.join(self.by)}: " if self.by else "")

    @property
    def label(self) -> str:
        return "the number of rows" if self.aggregate.text.lower() == "count(*)" else self.aggregate.text

    @property
    def reveals(self) -> tuple[str, ...]:
        return self.by + (() if self.aggregate.tree.key == "count" else self.subjects)

    @property
    def promise(self) -> str:
        return f"{self.label} stays within its usual range"

    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        return self.judge_by(list(time.history(self)) if time.history else None, value, time)

    def judge_by(self, earlier: list[Observation] | None, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        """`judge`, given the earlier values of the table or of one of its groups."""
        number, window = self.number(value), time.window
        found = f"{self.label} " + ("has nothing to measure" if number is None else f"is {number:,f}")
        if earlier is None:
            return True, f"{found}; not judged, as only a build has its history"
        weekly = bool(window and window.end - window.start < timedelta(days=2))
        zone = ZoneInfo(time.timezone or "UTC")

        def season(moment: datetime) -> str:
            return WEEKDAYS[moment.astimezone(zone).weekday()] if weekly else "value"

        now = window.start if window else time.now
        if not window and earlier and value is not None and math.isclose(earlier[-1].value, value):
            earlier = earlier[:-1]  # these may be the same rows, audited again
        if self.since and self.since <= now:
            earlier = [seen for seen in earlier if seen.when >= self.since]
        months = _same_days(earlier, now, zone) if weekly or not window else []
        earlier = [seen for seen in earlier if not seen.old]
        learnt = [(season(seen.when), seen.value) for seen in earlier if not seen.flagged]
        alike = sum(other == season(now) for other, _ in learnt)
        whole = isinstance(value, int | Decimal) and "." not in str(value)
        if not (usual := usual_range(learnt, season(now), whole=whole)):
            have, need, of = (alike, MIN_OF_SEASON, season(now)) if weekly else (alike, MIN_VALUES, "value")
            have, need, of = (have, need, of) if have < need else (len(learnt), MIN_VALUES, "value")
            return True, f"{found}; still learning, with {have} of the {need} earlier {of}s that it needs"
        low, high = _rounded(*usual, whole=whole)
        expected = f"{found}; expected {low:,f} to {high:,f}" + (f" on a {season(now)}" if weekly else "")
        if number is not None and low <= number <= high:
            return True, expected

        def is_spike(seen: Observation) -> bool:
            own = usual_range(learnt, season(seen.when), whole=whole)
            return bool(own and number is not None and (seen.value > own[1] if number > high else seen.value < own[0]))

        spikes = [[seen.value for seen in day if is_spike(seen)] for day in months]
        if number is not None and spikes and all(spikes):
            low, high = _rounded(*recurring_range([values[-1] for values in spikes], usual), whole=whole)
            if low <= number <= high:
                return True, f"{found}; expected {low:,f} to {high:,f} on this day of the month"
        return False, f"{expected}. If this is the new normal, give the rule `since: {_began(earlier, now, zone)}`"


def same_days(day: date) -> list[list[date]]:
    """For each of the months before, the dates that match `day`: by their number, or as the last of their month."""
    months, end = [], day
    for _ in range(MONTHS_OF_SPIKE):
        end = end.replace(day=1) - timedelta(days=1)
        last = [end] if (day + timedelta(days=1)).day == 1 else []
        months.append(list(dict.fromkeys([end.replace(day=min(day.day, end.day)), *last])))
    return months


def _same_days(earlier: list[Observation], now: datetime, zone: ZoneInfo) -> list[list[Observation]]:
    months = same_days(now.astimezone(zone).date())
    return [[seen for seen in earlier if seen.when.astimezone(zone).date() in days] for days in months]


def _rounded(low: float, high: float, *, whole: bool) -> tuple[Decimal, Decimal]:
    """Outwards, so that the range that is stated is the one that is applied."""
    if whole:
        return Decimal(math.floor(round(low, 6))), Decimal(math.ceil(round(high, 6)))
    return (
        Context(4, ROUND_FLOOR).normalize(Decimal(f"{low:.12g}")),
        Context(4, ROUND_CEILING).normalize(Decimal(f"{high:.12g}")),
    )


def _began(earlier: list[Observation], now: datetime, zone: ZoneInfo) -> str:
    """When the present run of flagged values started."""
    for seen in reversed(earlier):
        if not seen.flagged:
            break
        now = seen.when
    return f"{now.astimezone(zone):%Y-%m-%dT%H:%M:%S}".removesuffix("T00:00:00")


def _moment(text: str, timezone: str | None) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone or "UTC"))).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"`{text}` is not a date. Write 2024-01-31, or 2024-01-31T14:00 with a time.") from None

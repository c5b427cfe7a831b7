"""`steady`: a measure stays within the range of its own history."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.rule import Declared, EvaluationTime, Observation, parse_expression
from quality_pipeline.contracts.table_rules import AggregateRule
from quality_pipeline.contracts.usual_range import MIN_OF_SEASON, MIN_VALUES, usual_range

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(frozen=True, kw_only=True)
class Steady(AggregateRule):
    """`steady`: an aggregate stays in the range of its earlier unflagged values. It passes until it has enough."""

    options = ("where", "since")
    default_on_failure = "warn"
    since: datetime | None = None

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        since = declared.options.get("since")
        return {
            "aggregate": parse_expression(declared.value, aggregate=True),
            "since": since.parsed(lambda text: _moment(text, declared.timezone)) if since else None,
        }

    @property
    def series(self) -> str:
        """What its history is kept under: a renamed rule keeps it, and another measure starts afresh."""
        return self.aggregate.text + (f" where {self.where.text}" if self.where else "")

    @property
    def label(self) -> str:
        return "the number of rows" if self.aggregate.text.lower() == "count(*)" else self.aggregate.text

    @property
    def reveals(self) -> tuple[str, ...]:
        return () if self.aggregate.tree.key == "count" else self.subjects

    @property
    def promise(self) -> str:
        return f"{self.label} stays within its usual range"

    def judge(self, value: Any, time: EvaluationTime) -> tuple[bool, str]:
        number, window = self.number(value), time.window
        found = f"{self.label} " + ("has nothing to measure" if number is None else f"is {number:,f}")
        if not time.history:
            return True, f"{found}; not judged, as only a build has its history"
        weekly = bool(window and window.end - window.start < timedelta(days=2))
        zone = ZoneInfo(time.timezone or "UTC")

        def season(moment: datetime) -> str:
            return WEEKDAYS[moment.astimezone(zone).weekday()] if weekly else "value"

        now, earlier = window.start if window else time.now, list(time.history(self))
        if not window and earlier and value is not None and math.isclose(earlier[-1].value, value):
            earlier.pop()  # these may be the same rows, audited again
        if self.since and self.since <= now:
            earlier = [seen for seen in earlier if seen.when >= self.since]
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
        return False, f"{expected}. If this is the new normal, give the rule `since: {_began(earlier, now, zone)}`"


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

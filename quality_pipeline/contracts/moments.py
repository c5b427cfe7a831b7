"""Bounds that are points in time: fixed, as 2024-01-31, or relative to the clock, as `now - 2d`."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.declaration import parse_duration
from quality_pipeline.contracts.rule import EvaluationTime
from quality_pipeline.contracts.types import DATE, TEMPORAL, TIME, TIMESTAMPTZ, ColumnType, Value


@dataclass(frozen=True)
class Moment:
    """A point in time as a contract spells it. With an `offset` it lies that far from now, or `from_midnight`."""

    text: str
    offset: timedelta | None = None
    from_midnight: bool = False

    def __str__(self) -> str:
        return self.text

    @classmethod
    def relative(cls, text: str) -> Moment | None:
        """None unless the text starts with `now` or `today`. Raises ValueError if the rest is no duration."""
        if not (match := re.fullmatch(r"(now|today) *(?:([+-]) *(.*))?", text.lower())):
            return None
        offset = parse_duration(match[3]) if match[2] else timedelta()
        return cls(text, -offset if match[2] == "-" else offset, match[1] == "today")

    @classmethod
    def fixed(cls, text: str) -> Moment | None:
        """None unless the text is a date, a timestamp or a time of day."""
        for kind in (TIMESTAMPTZ, TIME):
            with suppress(ValueError):
                kind.value(text)
                return cls(text)
        return None

    def value(self, kind: ColumnType, time: EvaluationTime) -> Value:
        """What it means beside values of this type, in the contract's timezone. Raises ValueError with the fix."""
        zone = ZoneInfo(time.timezone or "UTC")
        if kind.kind not in TEMPORAL and (kind != TIME or self.offset is not None):
            raise ValueError(f"`{self.text}` is a bound for dates and timestamps only.")
        if self.offset is None:
            value = kind.value(self.text)
            unplaced = kind == TIMESTAMPTZ and isinstance(value, datetime) and not value.tzinfo
            return value.replace(tzinfo=zone) if unplaced and isinstance(value, datetime) else value
        midnight = time.now.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        moment = midnight + self.offset if self.from_midnight else (time.now + self.offset).astimezone(zone)
        return moment.date() if kind == DATE else moment if kind == TIMESTAMPTZ else moment.replace(tzinfo=None)

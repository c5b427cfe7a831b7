"""Time partitions: their keys, and the span of time that each covers in the contract's timezone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import takewhile
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.types import TEMPORAL, TIMESTAMPTZ, ColumnType
from quality_pipeline.errors import QueryError

KEY_FORMATS = {"hour": "%Y-%m-%d-%H:%M", "day": "%Y-%m-%d", "month": "%Y-%m-%d"}


@dataclass(frozen=True)
class Window:
    """One partition: from `start` up to, not including, `end`. Both are in UTC, so they compare as instants."""

    key: str
    start: datetime
    end: datetime

    def bounds(self, kind: ColumnType, timezone: str) -> tuple[date, date]:
        """Its start and end as values of a column's type. One without a zone holds wall-clock times of `timezone`."""
        if kind.kind not in TEMPORAL:
            raise QueryError(f"The partitions' column holds {kind}. Give it a date or timestamp `type`.")

        def bound(instant: datetime) -> date:
            local = instant.astimezone(ZoneInfo(timezone)).replace(tzinfo=None)
            if kind.kind == "date" and local.time() == datetime.min.time():
                return local.date()
            return instant if kind == TIMESTAMPTZ else local

        return bound(self.start), bound(self.end)


@dataclass(frozen=True)
class Partitions:
    """A table's time partitions. Keys are Dagster's: an hour that the clocks repeat has its offset the second time."""

    every: str
    column: str
    timezone: str
    start: datetime
    last: datetime | None = None
    absent_is_empty: bool = False

    @classmethod
    def parse(cls, node: Node, timezone: str) -> Partitions:
        keys = node.mapping(("every", "column", "start", "end", "if_absent"), ("every", "column", "start"))
        every, zone = keys["every"].choice(KEY_FORMATS), ZoneInfo(timezone)
        start = keys["start"].parsed(lambda text: _instant(text, zone))
        last = keys["end"].parsed(lambda text: _instant(text, zone, through=True)) if "end" in keys else None
        if last and last < start:
            keys["end"].fail("the end is before the start.")
        empty = "if_absent" in keys and keys["if_absent"].choice(("error", "empty")) == "empty"
        return cls(every, keys["column"].text(), timezone, start, last, empty)

    @property
    def layout(self) -> str:
        """What decides which partition a row is in."""
        return f"by {self.every} of {self.column} in {self.timezone}"

    @property
    def first(self) -> Window:
        return self.containing(self.start)

    def containing(self, instant: datetime) -> Window:
        local = instant.astimezone(ZoneInfo(self.timezone)).replace(minute=0, second=0, microsecond=0)
        if self.every == "hour":
            key = local.strftime(KEY_FORMATS["hour"] + ("%z" if local.fold else ""))
            return Window(key, local.astimezone(UTC), local.astimezone(UTC) + timedelta(hours=1))
        start = local.replace(hour=0, fold=0, day=1 if self.every == "month" else local.day)
        end = start + timedelta(days=1) if self.every == "day" else (start + timedelta(days=32)).replace(day=1)
        return Window(start.strftime(KEY_FORMATS[self.every]), start.astimezone(UTC), end.astimezone(UTC))

    def window(self, key: str) -> Window:
        """The partition that `key` names or lies in. Raises ValueError with the fix."""
        window = self.containing(_instant(key, ZoneInfo(self.timezone)))
        if window.end <= self.start or (self.last and window.start > self.last):
            last = f" to {self.containing(self.last).key}" if self.last else ""
            raise ValueError(f"{key} is outside the partitions, which run from {self.first.key}{last}.")
        return window

    def __contains__(self, key: str | None) -> bool:
        try:
            return self.window(key or "").key == key
        except ValueError:
            return False

    def span(self, keys: str) -> tuple[datetime, datetime]:
        """The time that KEY or FROM..TO covers. A bare day or month is all of it. Raises ValueError."""
        (first, _, last), zone = keys.partition(".."), ZoneInfo(self.timezone)
        start, end = _instant(first, zone), _instant(last or first, zone, through=True)
        if end < start:
            raise ValueError(f"{last} is before {first}. Write the range as FROM..TO.")
        return start, self.containing(end).end

    def between(self, start: datetime, end: datetime) -> list[Window]:
        """The partitions that overlap the span from `start` up to `end`."""
        return list(_between(self, max(start, self.start).astimezone(UTC), end.astimezone(UTC)))

    def complete(self, now: datetime) -> list[Window]:
        """The partitions that have ended."""
        return list(takewhile(lambda window: window.end <= now, self._from(self.start)))

    def _from(self, instant: datetime) -> Iterator[Window]:
        window = self.containing(instant)
        while not self.last or window.start <= self.last:
            yield window
            window = self.containing(window.end)


@lru_cache(maxsize=16)
def _between(partitions: Partitions, start: datetime, end: datetime) -> tuple[Window, ...]:
    """The tables of a pipeline mostly share their partitions, and each asks for all of them."""
    return tuple(takewhile(lambda window: window.start < end, partitions._from(start)))


def _instant(text: str, zone: ZoneInfo, through: bool = False) -> datetime:
    """With `through`, the last minute of a bare day or month rather than its first."""
    try:
        moment = datetime.fromisoformat(text + "-01" if len(text) == len("2024-01") else text)
        if through and len(text) == len("2024-01"):
            moment = (moment + timedelta(days=32)).replace(day=1) - timedelta(days=1)
        if through and len(text) <= len("2024-01-31"):
            moment = moment.replace(hour=23, minute=59)
        if not 1000 <= moment.year <= 9000:
            raise ValueError
    except (ValueError, OverflowError):
        raise ValueError(f"`{text}` is not a partition. Write 2024-01-31, or 2024-01-31-14:00 for an hour.") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)

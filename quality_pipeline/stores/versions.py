"""Reading a table's version log: which versions there are, and what each partition held at one of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from quality_pipeline.errors import StoreError
from quality_pipeline.stores.records import VERSION_RETENTION, EarlierVersion, Publish, State, Version


@dataclass(frozen=True, kw_only=True)
class TableVersion:
    """One version of a table. `partition` is the one that it changed. A rollback or waiver has `reason` and `user`."""

    version: int
    rows: int
    current: bool
    published_at: str
    cause: str
    partition: str | None = None
    reason: str | None = None
    user: str | None = None


class Part(NamedTuple):
    """What a table or partition held at some version. Without `earlier`, it still does."""

    state: State
    version: Version | None
    earlier: EarlierVersion | None = None

    @property
    def content(self) -> str | None:
        return _content(self.version)

    @property
    def is_current(self) -> bool:
        """Whether readers see these same rows now."""
        return self.content == _content(self.state.version)


class Versions:
    """The versions of a table with these states, or of one `partition` of it, that have not expired by `now`."""

    def __init__(
        self, table: str, states: Mapping[str | None, State], now: datetime, partition: str | None = None
    ) -> None:
        self.label, self._now = State(table=table, partition=partition).label, now
        self._whole = whole = states.get(None) or State(table=table)
        partitioned = bool(whole.version and whole.version.layout)
        if partition and whole.version and not partitioned:
            raise StoreError(f"{table} has no partitions. Leave out --partition.")
        keys = [partition] if partition else sorted(filter(None, states)) if partitioned else [None]
        self._states = [states[key] for key in keys if key in states]
        if not any(state.publish for state in self._states):
            raise StoreError(f"{self.label} is not published, so it has no versions. Build it first.")

    def listed(self) -> list[TableVersion]:
        """Newest first. A version's rows are those of all the partitions asked for, as they were then."""
        steps: dict[int, list[tuple[State, Publish, Version]]] = {}
        for state in self._states:
            current = [(state.publish, state.version)] if state.publish and state.version else []
            for publish, version in (*current, *((each.publish, each.version) for each in state.log.earlier)):
                steps.setdefault(publish.number, []).append((state, publish, version))
        rows, found = sum(state.version.rows for state in self._states if state.version), list[TableVersion]()
        for number in sorted(steps, reverse=True):
            state, publish, _ = max(steps[number], key=lambda step: step[1].at)
            found.append(
                TableVersion(
                    version=number,
                    rows=rows,
                    current=not found,
                    published_at=publish.at,
                    cause=publish.cause,
                    partition=None if steps[number][1:] else state.partition,
                    reason=publish.reason or None,
                    user=publish.user or None,
                )
            )
            for state, _, version in steps[number]:
                if not (before := self._part(state, number - 1)):
                    return found
                rows += (before.version.rows if before.version else 0) - version.rows
        return found

    def previous(self) -> int:
        """The number of the version before the current one."""
        current, *earlier = self.listed()
        if not earlier:
            raise StoreError(f"{self.label} has no version before its current one, {current.version}. {_RETENTION}")
        return earlier[0].version

    def parts(self, number: int) -> list[Part]:
        """What the table, or each partition, held at that version."""
        parts = [self._part(state, number) for state in self._states]
        used = 1 <= number <= self._whole.last_number
        if used and all(parts) and any(part and part.version for part in parts):
            return [part for part in parts if part]
        numbers = [str(each.version) for each in self.listed()]
        there = f"It has {', '.join(numbers) if len(numbers) < 9 else f'{numbers[0]} down to {numbers[-1]}'}."
        if used and (not all(parts) or number < (self._whole.log.first or 1)):
            raise StoreError(f"Version {number} of {self.label} has expired or was dropped. {there} {_RETENTION}")
        raise StoreError(f"{self.label} has no version {number}. {there}")

    def _part(self, state: State, number: int) -> Part | None:
        """None if those rows are no longer kept."""
        if state.publish and state.publish.number <= number:
            return Part(state, state.version)
        for earlier in state.log.earlier:
            if earlier.publish.number <= number < earlier.replaced_by and not earlier.has_expired(self._now):
                return Part(state, earlier.version, earlier)
        never_published = not state.publish and not state.log.current
        return Part(state, None) if never_published or number < (state.log.first or 1) else None


_RETENTION = f"`keep_versions` says how many earlier ones are kept, for {VERSION_RETENTION.days} days at most."


def _content(version: Version | None) -> str | None:
    return version.content if version and not version.absent else None

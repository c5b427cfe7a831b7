"""A table's records, read with little work for each partition."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from quality_pipeline.project.model import TableSpec
from quality_pipeline.stores.records import State, StateSummary, Version
from quality_pipeline.stores.store import Session


@dataclass(frozen=True)
class PartitionGroup:
    """Partitions with the same outcome and verdicts, oldest first, and the state of the latest; or a whole table."""

    state: State
    summaries: list[StateSummary]

    @property
    def keys(self) -> list[str]:
        return [summary.partition for summary in self.summaries if summary.partition]


@dataclass(frozen=True)
class TableRecords:
    """A table's states in groups, and its own version. `load` has a function that reads each state in full."""

    groups: list[PartitionGroup] = field(default_factory=list)
    whole: Version | None = None
    load: Mapping[str | None, Callable[[], State]] = field(default_factory=dict)

    @classmethod
    def read(cls, session: Session, table: TableSpec) -> TableRecords:
        """Nothing counts as published of a table that is gone."""
        summaries = session.summaries(table.name)
        load = {summary.partition: state for summary, state in summaries.items()}
        alike: dict[str, list[StateSummary]] = {}
        for summary in sorted(summaries, key=lambda summary: summary.partition or ""):
            if bool(summary.partition) == bool(table.contract.partitions):
                alike.setdefault(summary.verdicts, []).append(summary)
        groups = [PartitionGroup(load[own[-1].partition](), own) for own in alike.values()]
        if not table.contract.external and not session.exists(table.name):
            groups = [replace(g, state=g.state.unpublished()) if g.state.holds_rows else g for g in groups]
        return cls(groups, load[None]().version if None in load else None, load)

    @property
    def summaries(self) -> list[StateSummary]:
        return [summary for group in self.groups for summary in group.summaries]

    @property
    def published(self) -> list[StateSummary]:
        return [summary for group in self.groups if group.state.holds_rows for summary in group.summaries]

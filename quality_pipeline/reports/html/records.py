"""A store's records of many tables and partitions, read with little work for each partition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from quality_pipeline.names import NameMap
from quality_pipeline.stores.records import HistoryFilter, HistoryRow, State, StateSummary
from quality_pipeline.stores.store import Session

# DuckDB scans the whole history for each query, so one asks for several tables, unless they have too many rows.
TABLES_AT_ONCE, ROWS_AT_ONCE = 20, 200_000


@dataclass(frozen=True)
class PartitionGroup:
    """Partitions with the same outcome and verdicts, oldest first, and the state of the latest; or a whole table."""

    state: State
    summaries: list[StateSummary]

    @property
    def keys(self) -> list[str]:
        return [summary.partition for summary in self.summaries if summary.partition]


def groups_of(session: Session, table: str) -> list[PartitionGroup]:
    """A table's states, of which only the latest of each group is read in full."""
    states = session.summaries(table)
    groups: dict[str | None, list[StateSummary]] = {}
    for summary in sorted(states, key=lambda summary: summary.partition or ""):
        groups.setdefault(summary.partition and summary.verdicts, []).append(summary)
    return [PartitionGroup(states[group[-1]](), group) for group in groups.values()]


def histories_of(session: Session, tables: Sequence[str]) -> Iterator[list[HistoryRow]]:
    """What is notable in the history of each table in turn, oldest first."""
    for start in range(0, len(tables), TABLES_AT_ONCE):
        names = tables[start : start + TABLES_AT_ONCE]
        found = session.history(None, HistoryFilter(tables=names, notable=True, last=ROWS_AT_ONCE))
        if len(found) == ROWS_AT_ONCE:
            yield from (session.history(name, HistoryFilter(notable=True)) for name in names)
            continue
        rows = NameMap[list[HistoryRow]]((name, []) for name in names)
        for row in found:
            rows[row.table_name].append(row)
        yield from rows.values()

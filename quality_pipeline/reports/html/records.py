"""A store's records of many tables and partitions, read with little work for each partition."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from quality_pipeline.stores.record_format import load_state, load_summary
from quality_pipeline.stores.records import HistoryFilter, HistoryRow, State, StateSummary
from quality_pipeline.stores.sql_session import SqlSession
from quality_pipeline.stores.store import Session

# DuckDB scans the whole history for each query, so one asks for several tables, unless they have too many rows.
TABLES_AT_ONCE, ROWS_AT_ONCE = 20, 200_000


@dataclass(frozen=True)
class Alike:
    """Partitions with the same outcome and verdicts, oldest first, and the state of the latest; or a whole table."""

    state: State
    outlines: list[StateSummary]

    @property
    def keys(self) -> list[str]:
        return [outline.partition for outline in self.outlines if outline.partition]


def states_of(session: Session, table: str) -> list[Alike]:
    if isinstance(session, SqlSession):
        texts = {load_summary(text): text for text in session.states_as_json(table)}
        return _grouped(list(texts), lambda outline: load_state(texts[outline]))
    states = session.states(table)
    return _grouped([state.outline for state in states.values()], lambda outline: states[outline.partition])


def _grouped(outlines: list[StateSummary], state_of: Callable[[StateSummary], State]) -> list[Alike]:
    groups: dict[str | None, list[StateSummary]] = {}
    for outline in sorted(outlines, key=lambda outline: outline.partition or ""):
        groups.setdefault(outline.partition and outline.verdicts, []).append(outline)
    return [Alike(state_of(alike[-1]), alike) for alike in groups.values()]


def histories_of(session: Session, tables: Sequence[str]) -> Iterator[list[HistoryRow]]:
    """What is notable in the history of each table in turn, oldest first."""
    for start in range(0, len(tables), TABLES_AT_ONCE):
        names = tables[start : start + TABLES_AT_ONCE]
        found = session.history(None, HistoryFilter(tables=names, notable=True, last=ROWS_AT_ONCE))
        if len(found) == ROWS_AT_ONCE:
            yield from (session.history(name, HistoryFilter(notable=True)) for name in names)
            continue
        rows: dict[str, list[HistoryRow]] = {name.lower(): [] for name in names}
        for row in found:
            rows[row.table_name].append(row)
        yield from (rows[name.lower()] for name in names)

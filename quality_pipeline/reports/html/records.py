"""The history of many tables, read in few queries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from quality_pipeline.names import NameMap
from quality_pipeline.stores.records import HistoryFilter, HistoryRow
from quality_pipeline.stores.store import Session

# DuckDB scans the whole history for each query, so one asks for several tables, unless they have too many rows.
TABLES_AT_ONCE, ROWS_AT_ONCE = 20, 200_000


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

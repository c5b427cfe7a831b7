"""A store as another package would write one: Arrow tables in this process's memory."""

import threading
from collections import defaultdict
from contextlib import contextmanager

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import StoreError
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.stores.records import EVERYTHING, HISTORY_COLUMNS, HistoryRow
from quality_pipeline.stores.store import Session, Store
from quality_pipeline.stores.waiting import Busy, wait_for


class Contents:
    def __init__(self):
        self.tables, self.states, self.history = NameMap(), NameMap(), []
        self.locks = defaultdict(threading.RLock)


STORES = defaultdict(Contents)


class MemoryStore(Store):
    def __init__(self, url, options):
        self.url, self.options, self.contents = url, options, STORES[url, options.schema]

    @contextmanager
    def session(self, timezone=None, *, read_only=False):
        with DuckDB(timezone) as engine:
            yield MemorySession(engine, self.contents)

    @contextmanager
    def lock(self, table):
        lock = self.contents.locks[table.lower()]

        def attempt():
            if not lock.acquire(blocking=False):
                raise Busy(f"another thread that is writing {table} in memory")

        wait_for(attempt, self.options, 60)
        try:
            yield
        finally:
            lock.release()


class MemorySession(Session):
    def __init__(self, engine, contents):
        self.engine, self.contents = engine, contents

    def tables(self):
        return sorted(name for name in self.contents.tables if not name.startswith("_quality"))

    def table(self, name, wanted=None):
        return self._load(self.contents.tables.get(name))

    def states(self, table, keys=None):
        return {key: state for key, state in self.contents.states.get(table, {}).items() if keys is None or key in keys}

    def history(self, table=None, wanted=EVERYTHING):
        dialect = self.engine.dialect
        own = [row for row in self.contents.history if not table or row.table_name == table.lower()]
        typed = [map(dialect.cast, map(dialect.literal, row), HISTORY_COLUMNS.values()) for row in own]
        values = ", ".join(f"({', '.join(row)})" for row in typed)
        source = f"(FROM (VALUES {values}) AS v({self.engine.names(HISTORY_COLUMNS)}))"
        return [HistoryRow(*row) for row in self.engine.fetch(wanted.query(dialect, source))] if own else []

    def commit(self, change):
        tables = NameMap(self.contents.tables)
        for write in change.writes:
            old = self._load(tables.get(write.table))
            staying = old and old.where(f"NOT {write.slice.condition(self.engine.dialect)}" if write.slice else "FALSE")
            if parts := [write.rows] if write.rows and not write.slice else [*filter(None, (staying, write.rows))]:
                rows = self.engine.union(parts)
                tables[write.table] = self.engine.collect(rows, write.table), rows.columns
        change.confirm()
        self.contents.tables = NameMap(
            (name, rows) for name, rows in tables.items() if name not in NameSet(change.drops)
        )
        for state in change.states:
            self.contents.states.setdefault(state.table, {})[state.partition] = state
        self.contents.history += change.history

    def run_native(self, sql, keep, limit):
        raise StoreError("A store in memory has no SQL of its own.")

    def _load(self, held):
        return held and Relation(self.engine.load(held[0].to_reader(), held[1]).sql, held[1])

"""A database in memory that is used again, as starting one takes longer than auditing a small frame."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from quality_pipeline.engines.duckdb.engine import BATCH_ROWS, DuckDB
from quality_pipeline.engines.engine import Relation

if TYPE_CHECKING:
    import pyarrow as pa

# A connection with more views than this is not used again.
MOST_VIEWS = 64


@dataclass
class _View:
    """What a registered name reads: one table after another, all of the same schema."""

    schema: pa.Schema
    table: pa.Table | None
    name: str = ""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return (self.schema.empty_table() if self.table is None else self.table).__arrow_c_stream__(requested_schema)


class _Pooled(DuckDB):
    """An engine that can serve again while it has only queried tables, which spares setting it up and naming them."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._views: list[_View] = []
        self._unchanged = True

    def cursor(self, timezone: str | None) -> _Pooled:
        return _Pooled(timezone, self.connection.cursor(), self._settings)

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        if not sql.startswith(("SELECT", "DESCRIBE")):
            self._unchanged = False
        return super().fetch(sql)

    def stream(self, relation: Relation, batch_rows: int = BATCH_ROWS) -> pa.RecordBatchReader:
        self._unchanged = False  # a result that is not read to its end holds on to the table
        return super().stream(relation, batch_rows)

    def register(self, data: Any) -> str:
        import pyarrow as pa

        if not isinstance(data, pa.Table):
            self._unchanged = False
            return super().register(data)
        for view in self._views:
            if view.table is None and view.schema.equals(data.schema, check_metadata=True):
                view.table = data
                return view.name
        view = _View(data.schema, data)
        view.name = super().register(view)
        self._views.append(view)
        return view.name

    def release(self) -> bool:
        """Let go of the tables, and say whether nothing else is left of the work."""
        for view in self._views:
            view.table = None
        return self._unchanged and not self._removals and len(self._views) <= MOST_VIEWS


# A database and any connection to it. Whoever takes them has them alone, so that each thread has its own memory limit.
_idle: deque[tuple[_Pooled, _Pooled | None]] = deque(maxlen=1)


@contextmanager
def pooled_duckdb(timezone: str | None = None) -> Iterator[DuckDB]:
    """An engine for frames. All that it registers or stages ends with the block.

    It is not for files, as a database remembers what it has read of them.
    """
    try:
        database, engine = _idle.pop()
    except IndexError:
        database, engine = _Pooled(), None
    try:
        if engine and engine.timezone != timezone:
            _close(engine)
            engine = None
        yield (engine := engine or database.cursor(timezone))
    except BaseException:
        _close(engine, database)
        raise
    if not engine.release():
        _close(engine)
        engine = None
    _idle.append((database, engine))


def _close(*engines: DuckDB | None) -> None:
    for engine in filter(None, engines):
        engine.__exit__()


def _close_idle() -> None:
    """A forked process lacks the database's threads, and would wait for them."""
    with suppress(IndexError):
        _close(*reversed(_idle.pop()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle)

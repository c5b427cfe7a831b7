"""A database in memory that is used again, as starting one takes longer than auditing a small frame."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from quality_pipeline.engines.duckdb.engine import DuckDB

# Whoever takes it has it alone, so that each thread has a memory limit of its own.
_idle: deque[DuckDB] = deque(maxlen=1)


@contextmanager
def pooled_duckdb(timezone: str | None = None) -> Iterator[DuckDB]:
    """An engine for frames. All that it registers or stages belongs to its connection, and ends with that.

    It is not for files, as a database remembers what it has read of them.
    """
    try:
        database = _idle.pop()
    except IndexError:
        database = DuckDB()
    try:
        with database.sibling(timezone) as engine:
            yield engine
    except BaseException:
        database.connection.close()
        raise
    _idle.append(database)


def _close_idle() -> None:
    """A forked process lacks the database's threads, and would wait for them."""
    with suppress(IndexError):
        _idle.pop().connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle)

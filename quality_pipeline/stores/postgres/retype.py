"""Refilling a table whose columns change type, so that no reader finds it empty.

A retype rewrites the table, which leaves an older snapshot none of the old rows. It does see new rows that are frozen.
Only COPY from the client writes those, and only to a table that was truncated under the same savepoint.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from quality_pipeline.atomic import writing
from quality_pipeline.engines.engine import SQL_LOG
from quality_pipeline.engines.postgres.engine import Postgres

_CHUNK_BYTES = 1 << 20


class Load(NamedTuple):
    """The rows of `query`, bound for these columns of a table or of one of its declarative partitions."""

    target: str
    columns: Sequence[str]
    query: str


@contextmanager
def spooled(engine: Postgres, table: str, loads: Sequence[Load]) -> Iterator[Callable[[], None]]:
    """Copy the rows to a temporary file, and give the function that makes them the table's only rows."""
    ends: list[int] = []

    def refill() -> None:
        file.seek(0)
        with engine.step() as cursor:
            cursor.execute(f"TRUNCATE {table}")
            for load, end in zip(loads, ends, strict=True):
                SQL_LOG.debug(sql := f"COPY {load.target} ({engine.names(load.columns)}) FROM STDIN (FREEZE)")
                with cursor.copy(sql) as copy:
                    while chunk := file.read(min(_CHUNK_BYTES, end - file.tell())):
                        copy.write(chunk)

    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        for load in loads:
            SQL_LOG.debug(sql := f"COPY ({load.query}) TO STDOUT")
            with engine.step() as cursor, cursor.copy(sql) as rows:
                file.writelines(rows)
            ends.append(file.tell())
        yield refill

"""A query in DuckDB's own SQL, run on a store whose tables are files and so have no name in DuckDB."""

from __future__ import annotations

import re

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.stores.store import Session


def run_on_views(engine: DuckDB, session: Session, sql: str, keep: int, limit: TimeLimit) -> Returned:
    """Run the query read-only in the session's `engine`.

    Only the tables that it names become views, so that one unreadable table stops no other query.
    """
    for name in session.tables():
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE):
            engine.execute(f"CREATE TEMP VIEW {engine.dialect.name(name)} AS FROM {session.require(name).sql}")
    return engine.run_read_only(sql, keep, limit)

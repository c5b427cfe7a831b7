"""New rows of the history as a query for DuckDB, which reads one JSON text far quicker than it plans many VALUES."""

from __future__ import annotations

import json
from collections.abc import Sequence

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.stores.records import HISTORY_COLUMNS, HistoryRow


def history_query(history: Sequence[HistoryRow]) -> str:
    """Every value goes as text, as JSON has no times and no infinity."""
    texts = json.dumps(
        [[None if value is None else str(value) for value in row] for row in history], ensure_ascii=False
    )
    columns = enumerate(HISTORY_COLUMNS.items(), 1)
    outputs = ", ".join(f"{DUCKDB.cast(f'r[{at}]', kind)} AS {DUCKDB.name(name)}" for at, (name, kind) in columns)
    return f"""SELECT {outputs} FROM (SELECT unnest(from_json({DUCKDB.text(texts)}, '[["VARCHAR"]]')) AS r)"""

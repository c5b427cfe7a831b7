"""A table's records in Spark: its states, its history, and when each old snapshot was retired.

They are the rows of one more view of snapshots, `_quality_records_TABLE`, written anew by each change.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow as pa

from quality_pipeline.contracts.types import STRING
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.engines.spark.engine import Spark
from quality_pipeline.stores.record_format import dump_state, load_state
from quality_pipeline.stores.records import FORMAT, HISTORY_COLUMNS, RETENTION, HistoryFilter, HistoryRow, State

PREFIX = "_quality_records_"
# A row's `phase` is `during` if it is shown only while a publish switches views, and `after` if only once it has.
DURING, AFTER = "phase <> 'after'", "phase <> 'during'"
COLUMNS = {**HISTORY_COLUMNS, "state": STRING, "phase": STRING}
_ARROW = {"string": pa.string(), "integer": pa.int64(), "float": pa.float64(), "timestamptz": pa.timestamp("us", "UTC")}
_HISTORY = "kind NOT IN ('state', 'retired')"


class Retirement(NamedTuple):
    """When a snapshot was replaced, and the hidden view that keeps it as an earlier version."""

    since: datetime
    kept_as: str | None = None


class Records:
    """The records of one table. `listed` has the names in the schema."""

    def __init__(self, engine: Spark, table: str, listed: Collection[str]) -> None:
        self._engine, self._table, self.name = engine, table, PREFIX + table
        self._view = engine.catalog.qualified(self.name) if self.name in listed else None

    def read(self, keys: Sequence[str | None] | None) -> tuple[dict[str | None, State], dict[str, Retirement]]:
        """The states of `keys`, or all of them, and the retired snapshots."""
        if not self._view:
            return {}, {}
        wanted = f"kind = 'retired' OR {_states(keys)}"
        rows = self._engine.fetch(f"SELECT state, name, audited_at, status FROM {self._view} WHERE {wanted}")
        states = [load_state(text) for text, *_ in rows if text]
        retired = {name: Retirement(since, kept_as) for text, name, since, kept_as in rows if not text}
        return {state.partition: state for state in states}, retired

    def rewritten(
        self,
        during: Sequence[State],
        after: Sequence[State],
        history: Sequence[HistoryRow],
        retired: Mapping[str, Retirement],
    ) -> Relation:
        """The next snapshot. The states `after` take the place of their partitions' own."""
        rows: list[dict[str, Any]] = [row._asdict() for row in history]
        rows += [
            {"kind": "retired", "name": name, "audited_at": since, "status": kept_as}
            for name, (since, kept_as) in retired.items()
        ]
        for phase, states in (("during", during), ("after", after)):
            rows += [
                {"kind": "state", "partition_key": s.partition, "state": dump_state(s), "phase": phase} for s in states
            ]
        rows = [{"format": FORMAT, "table_name": self._table, "phase": "after"} | row for row in rows]
        schema = pa.schema({name: _ARROW[kind.kind] for name, kind in COLUMNS.items()})
        parts = [self._engine.load(pa.Table.from_pylist(rows, schema).to_reader(), COLUMNS).sql]
        if self._view:
            recent = f"audited_at >= {SPARK.literal(history[0].audited_at - RETENTION)}" if history else "TRUE"
            replaced = [state.partition for state in after]
            kept = f"({_HISTORY} AND {recent}) OR (kind = 'state' AND NOT ({_states(replaced)}))"
            parts.append(f"(SELECT * EXCEPT (phase), 'both' FROM {self._view} WHERE {kept})")
        return Relation(f"(SELECT /*+ COALESCE(1) */ * FROM ({' UNION ALL '.join(parts)}) AS t)", COLUMNS)


def read_history(engine: Spark, views: Sequence[str], wanted: HistoryFilter) -> list[HistoryRow]:
    columns = engine.names(HISTORY_COLUMNS)
    parts = [f"SELECT {columns} FROM {engine.catalog.qualified(view)} WHERE {_HISTORY}" for view in views]
    rows = engine.fetch(wanted.query(SPARK, f"({' UNION ALL '.join(parts)})")) if parts else []
    return [HistoryRow(*row) for row in rows]


def _states(keys: Sequence[str | None] | None) -> str:
    if keys is None:
        return "kind = 'state'"
    listed = ", ".join(SPARK.text(key or "") for key in keys)
    return f"kind = 'state' AND coalesce(partition_key, '') IN ({listed})" if keys else "FALSE"

"""Runs for the partition that is still open, such as today's.

Dagster knows a partition only once it has ended: were it listed sooner, it would count as missing, and `eager()` below
the table would never fire. Its file may come sooner. Dagster refuses its key for a run, but takes the tag that a key
becomes, and records the materialization under no partition.
"""

from datetime import datetime
from typing import Any

import dagster as dg

from quality_pipeline.contracts.partitions import Window
from quality_pipeline.orchestration.naming import asset_key
from quality_pipeline.planning.run_planning import Part, RunPlanner


def run_arguments(key: str | None, window: Window | None, now: datetime, tags: dict[str, str]) -> dict[str, Any]:
    """The `partition_key` and `tags` of a run. The partition of a gated table comes with its `window`."""
    if window and window.end > now:
        return {"tags": tags | {"dagster/partition": window.key}}
    return {"partition_key": key, "tags": tags}


def ended_unseen(planner: RunPlanner, instance: dg.DagsterInstance, since: datetime) -> list[Part]:
    """The published partitions that have ended since then, and that Dagster takes for missing until they run again."""

    def is_unseen(part: Part, window: Window) -> bool:
        state, key = planner.state(part), asset_key(part.table)
        later = dg.AssetRecordsFilter(key, asset_partitions=[window.key], after_timestamp=window.end.timestamp())
        return state.holds_rows and not state.failed and not instance.fetch_materializations(later, limit=1).records

    due = (part for parts in planner.due.values() for part in parts)
    return [p for p in due if p.window and since < p.window.end <= planner.now and is_unseen(p, p.window)]

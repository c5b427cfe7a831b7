"""The strategy for a contract's `write`."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.contracts.writing import WriteMode
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.writes.history import Snapshots, Timeline
from quality_pipeline.writes.merge import Merge
from quality_pipeline.writes.strategy import Append, Strategy


def strategy_for(mode: WriteMode, engine: Engine, rows: Relation) -> Strategy:
    """`rows` give the spelling of the columns that `mode` names."""
    key, newest = tuple(rows.find(name) or name for name in mode.key), mode.newest and rows.find(mode.newest)
    history = Timeline if mode.newest and not mode.snapshots else Snapshots
    kinds: dict[str, type[Strategy]] = {"append": Append, "merge": Merge, "history": history}
    return kinds[mode.kind](engine, replace(mode, key=key, newest=newest))

"""`plan`: a build on a store whose commits go no further than scratch space."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import dagster as dg

from quality_pipeline.orchestration.build import run_build
from quality_pipeline.orchestration.naming import asset_key, gated_tables
from quality_pipeline.orchestration.steps import BuildOptions, store_for
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.preview import CandidateDiffs, PlannedResult
from quality_pipeline.stores.deferred import DeferredSession
from quality_pipeline.stores.preview import PreviewStore
from quality_pipeline.stores.wrapper import session_or_empty


def run_plan(defs: dg.Definitions, options: BuildOptions, observer: Observer) -> list[PlannedResult]:
    """What `run_build` would make of each selected gated table and partition. The store is only read."""
    store, graph = store_for(defs, options, observer), defs.resolve_asset_graph()
    tables = {name: table for name, (_, table) in gated_tables(defs).items()}
    # A resource may open the store's file itself, and a process cannot have that open both to read and to write.
    shared = store.capabilities.exclusive and any(f.resources for table in tables.values() for f in table.functions)
    with session_or_empty(store, read_only=not shared) as session:
        session.engine.allow_staging()
        # A table that a deferring schema lacks is compared with the default schema's.
        published = session.deferring(tables) if isinstance(session, DeferredSession) else session
        diffs = CandidateDiffs(PreviewStore(store, published), observer)
        results = run_build(defs, replace(options, preview=True), diffs, PreviewStore(store, session))
    names = {asset_key(table): name for name, table in tables.items()}

    @cache
    def downstream(name: str) -> list[str]:
        keys = dg.AssetSelection.assets(asset_key(tables[name])).downstream(include_self=False).resolve(graph)
        return [names.get(key) or key.to_user_string() for key in graph.toposorted_asset_keys if key in keys]

    return [PlannedResult(result, diffs.of(result), downstream(result.table)) for result in results]

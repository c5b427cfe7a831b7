"""`plan`: a build on a store whose commits go no further than scratch space."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from quality_pipeline.orchestration.build import run_build
from quality_pipeline.orchestration.code_location import CodeLocation
from quality_pipeline.orchestration.keys import table_key
from quality_pipeline.orchestration.steps import BuildOptions, store_for
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.preview import CandidateDiffs, PlannedResult
from quality_pipeline.stores.deferred import DeferredSession
from quality_pipeline.stores.preview import PreviewStore
from quality_pipeline.stores.wrapper import session_or_empty


def run_plan(code: CodeLocation, options: BuildOptions, observer: Observer) -> list[PlannedResult]:
    """What `run_build` would make of each selected gated table and partition. The store is only read."""
    store = store_for(code, options, observer)
    tables = {name: table for name, (_, table) in code.tables.items()}
    # A resource may open the store's file itself, and a process cannot have that open both to read and to write.
    shared = store.capabilities.exclusive and any(f.resources for table in tables.values() for f in table.functions)
    with session_or_empty(store, read_only=not shared) as session:
        session.engine.allow_staging()
        # A table that a deferring schema lacks is compared with the default schema's.
        published = session.deferring(tables) if isinstance(session, DeferredSession) else session
        diffs = CandidateDiffs(PreviewStore(store, published), observer)
        results = run_build(code, replace(options, preview=True), diffs, PreviewStore(store, session))

    @cache
    def downstream(name: str) -> list[str]:
        return [
            asset.table[1].name if asset.table else asset.label for asset in code.downstream(table_key(tables[name]))
        ]

    return [PlannedResult(result, diffs.of(result), downstream(result.table)) for result in results]

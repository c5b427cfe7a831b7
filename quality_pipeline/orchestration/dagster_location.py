"""Dagster definitions as a code location."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import dagster as dg

from quality_pipeline.errors import ProjectError
from quality_pipeline.orchestration.code_location import Asset, CodeLocation
from quality_pipeline.orchestration.io_manager import StoreIOManager
from quality_pipeline.orchestration.keys import Key
from quality_pipeline.orchestration.naming import EXPORT_OPS, STORE_KEY, gated
from quality_pipeline.runner.observer import Observer
from quality_pipeline.stores.store import Store


class DagsterLocation(CodeLocation):
    """Definitions, which may have the user's own assets, checks and resources beside the gated tables."""

    def __init__(self, definitions: dg.Definitions) -> None:
        self._definitions = definitions

    @property
    def definitions(self) -> dg.Definitions:
        return self._definitions

    @property
    def resources(self) -> Mapping[str, Any]:
        return self._definitions.resources or {}

    @cached_property
    def assets(self) -> dict[Key, Asset]:
        try:
            graph = self._definitions.resolve_asset_graph()
        except dg.DagsterError as error:
            raise ProjectError(f"Dagster refuses the definitions: {error}") from None
        checked = {check.asset_key for check in own_checks(self._definitions)}
        found = (_asset(graph.get(key), key in checked) for key in graph.toposorted_asset_keys)
        return {asset.key: asset for asset in found}

    def store(self, observer: Observer | None = None, schema: str | None = None) -> Store:
        if STORE_KEY not in self.resources:
            raise ProjectError("The definitions have no gated table. Add `qp.load_pipeline(folder)` to them.")
        manager: StoreIOManager = self.resources[STORE_KEY]
        return (manager if schema is None else manager.in_schema(schema)).open(observer.waiting if observer else None)


def own_checks(definitions: dg.Definitions) -> set[dg.AssetCheckKey]:
    """The asset checks that are not the gate's."""
    others = (assets for assets in definitions.resolve_asset_graph().assets_defs if not gated(assets))
    return {check for assets in others for check in assets.check_keys}


def _asset(node: Any, has_own_checks: bool) -> Asset:
    key, parents = tuple(node.key.path), frozenset(tuple(parent.path) for parent in node.parent_keys)
    if not node.is_materializable:
        return Asset(key, parents)
    op = node.assets_def.node_def
    return Asset(key, parents, op.name, node.partitions_def, gated(node.assets_def), EXPORT_OPS.get(op), has_own_checks)

"""A contract's `owner` and `tags` in Dagster's terms."""

from __future__ import annotations

import re

import dagster as dg

from quality_pipeline.contracts.ownership import NAME, Ownership
from quality_pipeline.orchestration.naming import gated
from quality_pipeline.project.model import TableSpec
from quality_pipeline.runner.export import exports_of


def owners_of(table: TableSpec) -> list[str]:
    owner = table.contract.ownership.owner
    return [owner if "@" in owner else f"team:{owner}"] if owner else []


def asset_tags(table: TableSpec) -> dict[str, str]:
    return dict.fromkeys(table.contract.ownership.tags, "")


def with_teams(selection: str) -> str:
    """A selection in which `owner:finance` has become Dagster's `owner:"team:finance"`."""
    return re.sub(rf'(?<![\w"])owner:("?)({NAME})\1(?![\w.:@-])', r'owner:"team:\2"', selection)


def ownerships(defs: dg.Definitions) -> dict[str, Ownership]:
    """Of each gated table and export, by its name in a build's results."""
    tables = [ours[1] for assets in defs.resolve_asset_graph().assets_defs if (ours := gated(assets))]
    return {
        name: table.contract.ownership
        for table in tables
        for name in (table.name, *(export.label for export in exports_of(table)))
    }

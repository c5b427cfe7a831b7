"""A contract's `owner` and `tags` in Dagster's terms."""

from __future__ import annotations

import re

from quality_pipeline.contracts.ownership import OWNER
from quality_pipeline.project.model import TableSpec


def owners_of(table: TableSpec) -> list[str]:
    owner = table.contract.ownership.owner
    return [_spelt(owner)] if owner else []


def _spelt(owner: str) -> str:
    return owner if "@" in owner else f"team:{owner}"


def asset_tags(table: TableSpec) -> dict[str, str]:
    return dict.fromkeys(table.contract.ownership.tags, "")


def with_teams(selection: str) -> str:
    """A selection in which `owner:finance` has become Dagster's `owner:"team:finance"`, and an address is quoted."""
    return re.sub(rf'(?<![\w"])owner:("?)({OWNER})\1(?![\w.:@%-])', lambda m: f'owner:"{_spelt(m[2])}"', selection)

"""What Dagster calls the toolkit's things: asset keys, run tags and the store's resource."""

import re
from collections.abc import Mapping
from dataclasses import fields
from weakref import WeakKeyDictionary

import dagster as dg

from quality_pipeline.gate.request import Flags
from quality_pipeline.orchestration.keys import Key, table_key
from quality_pipeline.orchestration.ownership import with_teams
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.runner.export import Export

STORE_KEY = "quality_store"
TAG_PREFIX = "quality_pipeline/"
# On runs that nobody asked for by hand: how long a source file must have been left alone before it is read.
QUIET_TAG = TAG_PREFIX + "quiet_seconds"
_UNATTENDED = (QUIET_TAG, "dagster/schedule_name", "dagster/sensor_name", "dagster/auto_materialize")

GATED_OPS: WeakKeyDictionary[dg.OpDefinition, tuple[Project, TableSpec]] = WeakKeyDictionary()
EXPORT_OPS: WeakKeyDictionary[dg.OpDefinition, tuple[Project, Export]] = WeakKeyDictionary()


def gated(definition: dg.AssetsDefinition) -> tuple[Project, TableSpec] | None:
    """The table behind an asset, if the toolkit made it."""
    node = definition.node_def if definition.is_executable else None
    return GATED_OPS.get(node) if isinstance(node, dg.OpDefinition) else None


def asset_key(table: TableSpec) -> dg.AssetKey:
    return dg.AssetKey(table_key(table))


def keys_matching(selection: str, defs: dg.Definitions) -> set[Key]:
    """The assets that a text in Dagster's selection syntax names. None if it is malformed."""
    try:
        found = dg.AssetSelection.from_string(with_teams(selection)).resolve(defs.resolve_asset_graph())
    except dg.DagsterError:
        return set()
    return {tuple(key.path) for key in found}


def group_name(table: TableSpec) -> str | None:
    return re.sub("[^A-Za-z0-9_]", "_", table.group) or None


def tags_of(flags: Flags) -> dict[str, str]:
    return {TAG_PREFIX + flag.name: str(getattr(flags, flag.name)).lower() for flag in fields(flags)}


def flags_of(tags: Mapping[str, str]) -> Flags:
    """A run that a person launched names its partition. An unattended one does not."""
    tags = {f"{TAG_PREFIX}refetch": str(not any(tag in tags for tag in _UNATTENDED)), **tags}
    return Flags(**{flag.name: tags.get(TAG_PREFIX + flag.name, "").lower() == "true" for flag in fields(Flags)})

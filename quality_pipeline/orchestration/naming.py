"""What Dagster calls the toolkit's things: asset keys, op names, run tags and the store's resource."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import fields
from weakref import WeakKeyDictionary

import dagster as dg

from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.gate.request import Flags
from quality_pipeline.names import NameMap
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.runner.observer import Observer
from quality_pipeline.stores.store import Store

STORE_KEY = "quality_store"
# Under `--defer`: the same store in its default schema.
DEFAULT_STORE_KEY = "quality_default_store"
TAG_PREFIX = "quality_pipeline/"
# On runs that nobody asked for by hand: how long a source file must have been left alone before it is read.
QUIET_TAG = TAG_PREFIX + "quiet_seconds"
_UNATTENDED = (QUIET_TAG, "dagster/schedule_name", "dagster/sensor_name", "dagster/auto_materialize")

# Names that Dagster refuses for an op or its output.
_RESERVED = {*keyword.kwlist, *"context conf config meta dict int str float bool input output type".split()}
GATED_OPS: WeakKeyDictionary[dg.OpDefinition, tuple[Project, TableSpec]] = WeakKeyDictionary()


def gated(definition: dg.AssetsDefinition) -> tuple[Project, TableSpec] | None:
    """The table behind an asset, if the toolkit made it."""
    node = definition.node_def if definition.is_executable else None
    return GATED_OPS.get(node) if isinstance(node, dg.OpDefinition) else None


def gated_tables(defs: dg.Definitions) -> NameMap[tuple[Project, TableSpec]]:
    """The tables behind the toolkit's own assets, by name."""
    return NameMap((found[1].name, found) for found in map(gated, defs.resolve_asset_graph().assets_defs) if found)


def table_named(defs: dg.Definitions, name: str) -> tuple[Project, TableSpec]:
    if name not in (tables := gated_tables(defs)):
        raise ProjectError(f"There is no table `{name}`. {did_you_mean(name, tables)}")
    return tables[name]


def projects_of(defs: dg.Definitions) -> list[Project]:
    """The projects behind the gated tables."""
    return list(dict.fromkeys(project for project, _ in gated_tables(defs).values()))


def store_of(defs: dg.Definitions, observer: Observer | None = None) -> Store:
    if STORE_KEY not in (defs.resources or {}):
        raise ProjectError("The definitions have no gated table. Add `qp.load_pipeline(folder)` to them.")
    store: Store = (defs.resources or {})[STORE_KEY].open(observer.waiting if observer else None)
    return store


def asset_key(table: TableSpec) -> dg.AssetKey:
    """An external table's own key is left to the asset that writes it, so its audit is an asset downstream of that."""
    return dg.AssetKey(["audited", table.name] if table.contract.external else op_name(table))


def writer_key(table: TableSpec) -> dg.AssetKey:
    """The asset that a store would keep under this table's name."""
    return dg.AssetKey(table.name.split("__") if table.name.strip("_") == table.name else table.name)


def group_name(table: TableSpec) -> str | None:
    return re.sub("[^A-Za-z0-9_]", "_", table.group) or None


def tags_of(flags: Flags) -> dict[str, str]:
    return {TAG_PREFIX + flag.name: str(getattr(flags, flag.name)).lower() for flag in fields(flags)}


def flags_of(tags: Mapping[str, str]) -> Flags:
    """A run that a person launched names its partition. An unattended one does not."""
    tags = {f"{TAG_PREFIX}refetch": str(not any(tag in tags for tag in _UNATTENDED)), **tags}
    return Flags(**{flag.name: tags.get(TAG_PREFIX + flag.name, "").lower() == "true" for flag in fields(Flags)})


def op_name(table: TableSpec) -> str:
    if table.contract.external:
        return f"audit_{table.name}"
    return f"{table.name}_table" if table.name in _RESERVED else table.name

"""The keys of tables' assets and the names of their ops, as plain values that need no Dagster."""

import keyword

from quality_pipeline.project.model import TableSpec
from quality_pipeline.runner.export import Export

# The path of an asset's key.
Key = tuple[str, ...]

# Names that Dagster refuses for an op or its output.
_RESERVED = {*keyword.kwlist, *"context conf config meta dict int str float bool input output type".split()}


def table_key(table: TableSpec) -> Key:
    """An external table's own key is left to the asset that writes it, so its audit is an asset downstream of that."""
    return ("audited", table.name) if table.contract.external else (op_name(table),)


def writer_key(table: TableSpec) -> Key:
    """The asset that a store would keep under this table's name."""
    return tuple(table.name.split("__")) if table.name.strip("_") == table.name else (table.name,)


def export_key(export: Export) -> Key:
    return "export", export.name


def op_name(table: TableSpec) -> str:
    if table.contract.external:
        return f"audit_{table.name}"
    return f"{table.name}_table" if table.name in _RESERVED else table.name

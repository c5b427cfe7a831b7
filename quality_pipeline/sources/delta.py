"""Delta tables as sources. The log says which Parquet files are current, and what their partition columns hold."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from quality_pipeline.errors import QualityPipelineError, SourceError, import_extra
from quality_pipeline.sources.paths import PathColumns

LOG = "_delta_log"
# Under these features of the protocol the files can still be read as they are, given the checks in `_refuse_unread`.
_READ_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}


@dataclass(frozen=True)
class Snapshot:
    """The newest version of a Delta table: its Arrow schema, and its files by their real paths.

    Each file has a value for every column. That is None but for partition columns, as older files lack newer columns.
    """

    schema: Any
    files: Mapping[str, PathColumns]


def delta_roots(paths: Iterable[Path]) -> dict[Path, Path]:
    """For each Parquet file that lies in a Delta table, the table's folder."""
    folders = {path: Path(os.path.abspath(path)).parent for path in paths if path.suffix == ".parquet"}
    roots = {
        folder: next((above for above in (folder, *folder.parents) if os.path.isdir(above / LOG)), None)
        for folder in set(folders.values())
    }
    return {path: root for path, folder in folders.items() if (root := roots[folder])}


def snapshot(root: Path) -> Snapshot:
    try:
        entries = sorted((entry.name, entry.stat().st_ctime_ns) for entry in os.scandir(root / LOG))
        return _snapshot(root.resolve(), tuple(entries))
    except SourceError:
        raise
    except QualityPipelineError as error:
        raise SourceError(f"{root} is a Delta table, and is read by its log. {error}") from None
    except Exception as error:  # the library raises plain Exception too
        cause = str(error).partition("\n")[0]
        raise SourceError(f"{root}: the Delta log cannot be read ({cause}). Copy or write the table again.") from None


@lru_cache(maxsize=4)
def _snapshot(root: Path, entries: tuple[tuple[str, int], ...]) -> Snapshot:
    """`entries` are the log's files, so that a new commit is read afresh."""
    import pyarrow as pa

    table = import_extra("deltalake", "delta").DeltaTable(root)
    _refuse_unread(root, table)
    schema, files = pa.schema(table.schema().to_arrow()), {}
    actions = pa.table(table.get_add_actions(flatten=False))
    for action in actions.select([name for name in ("path", "partition") if name in actions.column_names]).to_pylist():
        values = {name: str(value) for name, value in (action.get("partition") or {}).items() if value is not None}
        path = os.path.realpath(root / unquote(action["path"]).removeprefix("file:"))
        files[path] = PathColumns((name, values.get(name)) for name in schema.names)
    return Snapshot(schema, files)


def _refuse_unread(root: Path, table: Any) -> None:
    features = set(table.protocol().reader_features or ())
    unread = features - _READ_FEATURES
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        unread.add("columnMapping")
    if "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
        unread.add("deletionVectors")
    if unread:
        raise SourceError(
            f"{root}: this Delta table uses {', '.join(sorted(unread))}, so its files alone do not give its rows. "
            "Write a copy without that, as Delta or as Parquet."
        )

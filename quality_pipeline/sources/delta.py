"""Delta tables as sources. The log says which Parquet files are current, and what their partition columns hold."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from quality_pipeline.buckets.clients import Refused, storage_options
from quality_pipeline.buckets.listings import listing, shared_listings
from quality_pipeline.buckets.urls import BucketUrl, common_folder, in_bucket
from quality_pipeline.errors import QualityPipelineError, SourceError, import_extra
from quality_pipeline.sources.paths import PathColumns
from quality_pipeline.sources.places import File, Place, absolute, real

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
    files: Mapping[Place, PathColumns]


def is_delta_table(folder: Place) -> bool:
    if isinstance(folder, Path):
        return os.path.isdir(folder / LOG)
    with suppress(Refused):  # keys may be for one prefix, and not for the folders above it
        return bool(listing(folder / LOG))
    return False


@shared_listings()
def delta_roots(paths: Iterable[File]) -> dict[File, Place]:
    """For each Parquet file that lies in a Delta table, the table's folder."""
    folders = {path: absolute(path).parent for path in paths if path.suffix == ".parquet"}
    if len(remote := {folder for folder in folders.values() if isinstance(folder, BucketUrl)}) > 1:
        with suppress(Refused):
            listing(common_folder(remote))  # instead of a request for each folder
    roots = {folder: next(filter(is_delta_table, (folder, *folder.parents)), None) for folder in set(folders.values())}
    return {path: root for path, folder in folders.items() if (root := roots[folder])}


def snapshot(root: Place) -> Snapshot:
    try:
        if isinstance(root, BucketUrl):
            return _snapshot(root, tuple((file.name, file.etag) for file in listing(root / LOG)))
        entries = sorted((entry.name, str(entry.stat().st_ctime_ns)) for entry in os.scandir(root / LOG))
        return _snapshot(root.resolve(), tuple(entries))
    except SourceError:
        raise
    except QualityPipelineError as error:
        raise SourceError(f"{root} is a Delta table, and is read by its log. {error}") from None
    except Exception as error:  # the library raises plain Exception too, and may quote a signed URL
        cause = str(error).partition("\n")[0] if isinstance(root, Path) else type(error).__name__
        raise SourceError(f"{root}: the Delta log cannot be read ({cause}). Copy or write the table again.") from None


@lru_cache(maxsize=4)
def _snapshot(root: Place, entries: tuple[tuple[str, str], ...]) -> Snapshot:
    """`entries` are the log's files, so that a new commit is read afresh."""
    import pyarrow as pa

    delta_table = import_extra("deltalake", "delta").DeltaTable
    if isinstance(root, Path):
        table = delta_table(root)
    else:  # at the version that was listed, as its files were
        version = max((int(name[:20]) for name, _ in entries if re.fullmatch(r"\d{20}\.json", name)), default=None)
        table = delta_table(str(root.at(quote(root.key))), version, storage_options(root))
    _refuse_unread(root, table)
    schema, files = pa.schema(table.schema().to_arrow()), {}
    actions = pa.table(table.get_add_actions(flatten=False))
    for action in actions.select([name for name in ("path", "partition") if name in actions.column_names]).to_pylist():
        values = {name: str(value) for name, value in (action.get("partition") or {}).items() if value is not None}
        name = unquote(action["path"])
        path = BucketUrl.parse(name) if in_bucket(name) else real(root / name.removeprefix("file:"))
        files[path] = PathColumns((name, values.get(name)) for name in schema.names)
    return Snapshot(schema, files)


def _refuse_unread(root: Place, table: Any) -> None:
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

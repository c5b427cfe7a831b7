"""The `delta:///DIR`, `delta+s3://BUCKET/PREFIX` and `delta+az://CONTAINER/PREFIX` stores."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from quality_pipeline.buckets.clients import reaching, storage_options
from quality_pipeline.buckets.urls import BucketUrl
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.errors import QualityPipelineError, StoreError, import_extra
from quality_pipeline.names import same_name
from quality_pipeline.stores.lake.delta_statistics import statistics
from quality_pipeline.stores.lake.manifest import DATA_FILE, FileSet
from quality_pipeline.stores.lake.storage import RECORDS, BucketStorage, FolderStorage, Storage
from quality_pipeline.stores.lake.store import LakeStore
from quality_pipeline.stores.lake.table_format import Snapshot, TableFormat
from quality_pipeline.stores.records import VERSION_RETENTION
from quality_pipeline.stores.store import StoreOptions, quarantine_name
from quality_pipeline.stores.urls import local_path

if TYPE_CHECKING:
    import pyarrow as pa

LOG = "_delta_log"
# Others' VACUUM then spares the files of the versions that are kept.
_PROPERTIES = {
    "delta.deletedFileRetentionDuration": f"interval {VERSION_RETENTION.days + 1} days",
    "delta.checkpointInterval": "10",
}
# Under these features, adding and removing whole files is all that a writer has to do.
_WRITE_FEATURES = {"appendOnly", "invariants", "timestampNtz", "changeDataFeed", "checkConstraints"}


class DeltaStore(LakeStore):
    """A store of Delta tables in a folder or a bucket. A schema is a subfolder."""

    def __init__(self, url: str, options: StoreOptions) -> None:
        import_extra("deltalake", "delta")
        self.options, schema = options, options.schema or ""
        if url.partition(":")[0].lower() == "delta":
            self.url = f"delta:///{local_path(url)}"
            self._storage: Storage = FolderStorage(local_path(url) / schema, options)
        else:
            bucket = BucketUrl.parse(url.partition("+")[2])
            self.url, self._storage = f"delta+{bucket}", BucketStorage(bucket / schema, options)

    @property
    def storage(self) -> Storage:
        return self._storage

    def table_format(self) -> Delta:
        return Delta(self.storage)

    def exists(self) -> bool:
        return not self.storage.folder or self.storage.folder.exists()

    def paths(self, table: str) -> list[Path]:
        names, folder = (table, f"{table}/{LOG}", quarantine_name(table)), self.storage.folder
        return [folder / name for name in names] if folder else []


class DeltaSnapshot(Snapshot):
    """One version of a Delta table."""

    def __init__(self, tables: Delta, name: str, table: Any) -> None:
        self._tables, self._name, self.table = tables, name, table
        self.version = f"{table.metadata().id}-{table.version()}"
        self.fields = json.loads(table.schema().to_json())["fields"]

    @cached_property
    def paths(self) -> set[str]:
        import pyarrow as pa

        with self._tables.using(self._name):
            return set(map(unquote, pa.table(self.table.get_add_actions(flatten=False))["path"].to_pylist()))

    def has_columns(self, columns: Mapping[str, ColumnType]) -> bool:
        return _shape(self.fields) == _shape(self._tables.fields(columns))

    def shows(self, table: FileSet) -> bool:
        if not self.has_columns(table.columns) or self.paths != set(map(_file_name, table.keys)):
            return False
        with self._tables.using(self._name):
            may_delete = "deletionVectors" in (self.table.protocol().reader_features or ())
            return not may_delete or not any(batch.num_rows for batch in self.table.deletion_vectors())

    def stream(self) -> pa.RecordBatchReader:
        import pyarrow as pa

        with self._tables.using(self._name):
            reader = pa.RecordBatchReader.from_stream(self.table.scan())

        def batches() -> Iterator[pa.RecordBatch]:
            with self._tables.using(self._name):
                yield from reader

        return pa.RecordBatchReader.from_batches(reader.schema, batches())


class Delta(TableFormat):
    """The Delta tables of one lake, through deltalake. Each is in a folder of its name."""

    title, has_times_of_day = "Delta", False

    def __init__(self, storage: Storage) -> None:
        self._storage, self._library = storage, import_extra("deltalake", "delta")

    def names(self) -> list[str]:
        return [name for name in self._storage.folders() if name != RECORDS and self._is_table(name)]

    def spelling(self, name: str) -> str | None:
        if "/" not in name and name not in ("", ".", "..") and self._is_table(name):
            return name
        others = (own for own in self._storage.folders() if own != name and same_name(own, name))
        return next(filter(self._is_table, others), None)

    def snapshot(self, name: str) -> DeltaSnapshot | None:
        with self.using(name), suppress(self._library.exceptions.TableNotFoundError):
            if not self._storage.folder or self._is_table(name):
                table = self._library.DeltaTable(self._uri(name), storage_options=self._options())
                return DeltaSnapshot(self, name, table)
        return None

    def prepare(self, name: str, columns: Mapping[str, ColumnType]) -> Mapping[str, Any]:
        with self.using(name):
            self._schema(self.fields(columns))
        if snapshot := self.snapshot(name):
            self._refuse_unwritable(name, snapshot)
        elif others := [key for key in self._storage.files(name) if DATA_FILE not in key]:
            raise StoreError(
                f"{self._uri(name)} is no Delta table, and a VACUUM of one there would delete its files, such as "
                f"{_file_name(others[0])}. Move them away, or rename the table."
            )
        return {}

    def publish(self, name: str, table: FileSet, base: Snapshot | None, properties: Mapping[str, str]) -> bool:
        from deltalake import transaction

        assert base is None or isinstance(base, DeltaSnapshot)
        now, failures = int(time.time() * 1000), self._library.exceptions
        commit = {"commit_properties": transaction.CommitProperties(dict(properties), max_commit_retries=0)}
        files = {_file_name(file.key): file for file in table.files if file.rows}
        live = base.paths if base else set()
        actions: list[Any] = [
            transaction.AddAction(path, file.size, {}, now, True, statistics(self._storage.local(file.key)))
            for path, file in files.items()
            if path not in live
        ]
        comments = {field["name"]: field["metadata"] for field in base.fields} if base else {}
        fields = [field | {"metadata": comments.get(field["name"], {})} for field in self.fields(table.columns)]
        with self.using(name):
            schema = self._schema(fields)
            try:
                if not base:
                    options: dict[str, Any] = {
                        "configuration": _PROPERTIES,
                        "storage_options": self._options(),
                        **commit,
                    }
                    transaction.create_table_with_add_actions(self._uri(name), schema, actions, name=name, **options)
                    return True
                self._refuse_unwritable(name, base)
                # The library would write such a column without its feature, and then refuse to open the table.
                if _has_local_timestamps(fields) and "timestampNtz" not in (
                    base.table.protocol().reader_features or ()
                ):
                    feature = self._library.TableFeatures.TimestampWithoutTimezone
                    base.table.alter.add_feature(feature, allow_protocol_versions_increase=True, **commit)
                if live.isdisjoint(files):
                    base.table.create_write_transaction(actions, "overwrite", schema, **commit)
                    return True
                if not base.has_columns(table.columns):  # only an overwrite changes columns along with files
                    self._add_columns(name, base, fields, commit)
                actions += [transaction.RemoveAction(path, True, now) for path in live - files.keys()]
                base.table.create_write_transaction(actions, "append", schema, **commit)
            except failures.DeltaError:
                if (latest := self.snapshot(name)) and latest.version != (base and base.version):
                    return False
                raise
        return True

    def drop(self, name: str) -> None:
        """The log goes first, from its start, so that no reader finds an older version of the table."""
        data = [key for key in self._storage.files(name) if key.endswith(".parquet") and DATA_FILE not in key]
        self._storage.delete([*self._storage.files(f"{name}/{LOG}"), *data])
        if self._storage.folder:
            with suppress(OSError):
                (self._storage.folder / name / LOG).rmdir()

    def fields(self, columns: Mapping[str, ColumnType]) -> list[dict[str, Any]]:
        """The columns as a Delta schema has them."""
        return list(json.loads(self._library.Schema.from_arrow(self.arrow_schema(columns)).to_json())["fields"])

    @contextmanager
    def using(self, name: str) -> Iterator[None]:
        """Give the library's failure as one line. Of a bucket, its own text may quote a key."""
        try:
            with reaching(self._storage.bucket / name) if self._storage.bucket else nullcontext():
                yield
        except QualityPipelineError:
            raise
        except Exception as error:  # the library raises plain Exception too
            cause = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split())
            raise StoreError(f"Cannot use the Delta table {self._uri(name)}: {cause}") from None

    def _add_columns(self, name: str, base: DeltaSnapshot, fields: list[Any], commit: Mapping[str, Any]) -> None:
        if _shape(fields[: len(base.fields)]) != _shape(base.fields):
            raise StoreError(f"Someone else has changed the columns of {self._uri(name)}. Restore the version before.")
        base.table.alter.add_columns(self._schema(fields[len(base.fields) :]).fields, **commit)

    def _refuse_unwritable(self, name: str, snapshot: DeltaSnapshot) -> None:
        protocol, metadata = snapshot.table.protocol(), snapshot.table.metadata()
        obstacles = set(protocol.writer_features or ()) - _WRITE_FEATURES
        obstacles |= {"column mapping"} if protocol.min_writer_version in (5, 6) else set()
        obstacles |= {"partition columns"} if metadata.partition_columns else set()
        obstacles |= {key for key in metadata.configuration if key.startswith("delta.constraints.")}
        obstacles |= {"delta.appendOnly"} if metadata.configuration.get("delta.appendOnly") == "true" else set()
        obstacles |= {key for field in snapshot.fields for key in field["metadata"] if key.startswith("delta.")}
        if obstacles:
            raise StoreError(
                f"The Delta table {self._uri(name)} uses {', '.join(sorted(obstacles))}, which this toolkit can read "
                "but not write. Publish under another name, or remove that table first."
            )

    def _schema(self, fields: list[Any]) -> Any:
        return self._library.Schema.from_json(json.dumps({"type": "struct", "fields": fields}))

    def _is_table(self, name: str) -> bool:
        return self._storage.has_files(f"{name}/{LOG}")

    def _uri(self, name: str) -> str:
        return f"{self._storage.location}/{name}"

    def _options(self) -> dict[str, str] | None:
        return storage_options(self._storage.bucket) if self._storage.bucket else None


def _file_name(key: str) -> str:
    return key.rpartition("/")[2]


def _shape(fields: list[dict[str, Any]]) -> list[Any]:
    return [(field["name"], field["type"], field["nullable"]) for field in fields]


def _has_local_timestamps(kind: Any) -> bool:
    """Whether a type, or a list of fields, has a timestamp without a zone anywhere."""
    if isinstance(kind, dict):
        return any(_has_local_timestamps(own) for key, own in kind.items() if key not in ("name", "metadata"))
    return any(map(_has_local_timestamps, kind)) if isinstance(kind, list) else kind == "timestamp_ntz"

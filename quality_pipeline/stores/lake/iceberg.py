"""Iceberg tables, through pyiceberg."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyiceberg.exceptions import CommitFailedException, NoSuchNamespaceError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.io import load_file_io
from pyiceberg.io.pyarrow import parquet_file_to_data_file
from pyiceberg.table import Table, TableProperties

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.errors import StoreError
from quality_pipeline.names import NameMap, grouped
from quality_pipeline.stores.lake.iceberg_schema import evolve, field_ids, schema_of, shape
from quality_pipeline.stores.lake.manifest import FileSet
from quality_pipeline.stores.lake.table_format import Snapshot, TableFormat

if TYPE_CHECKING:
    from quality_pipeline.stores.lake.iceberg_store import IcebergStore

# So that the table's metadata does not pile up.
_PROPERTIES = {
    TableProperties.METADATA_DELETE_AFTER_COMMIT_ENABLED: "true",
    TableProperties.MANIFEST_MERGE_ENABLED: "true",
    TableProperties.MANIFEST_MIN_MERGE_COUNT: "20",
}


class IcebergSnapshot(Snapshot):
    """One version of an Iceberg table."""

    def __init__(self, tables: Iceberg, name: str, table: Table) -> None:
        self._tables, self._name, self.table = tables, name, table
        self.version = f"{table.metadata.table_uuid}-{table.metadata.current_snapshot_id}-{table.schema().schema_id}"

    @cached_property
    def tasks(self) -> dict[str, Any]:
        """By each data file's URL, the file and the deletes that apply to it."""
        with self._tables.store.using(self._name):
            return {task.file.file_path: task for task in self.table.scan().plan_files()}

    def shows(self, table: FileSet) -> bool:
        wanted = shape(schema_of(self._tables.arrow_schema(table.columns)))
        return (
            list(shape(self.table.schema()).items()) == list(wanted.items())
            and self.tasks.keys() == set(map(self._tables.url, table.keys))
            and not any(task.delete_files for task in self.tasks.values())
        )

    def stream(self) -> pa.RecordBatchReader:
        with self._tables.store.using(self._name):
            reader = self.table.scan().to_arrow_batch_reader()

        def batches() -> Iterator[pa.RecordBatch]:
            with self._tables.store.using(self._name):
                yield from reader

        return pa.RecordBatchReader.from_batches(reader.schema, batches())


class Iceberg(TableFormat):
    """The tables of one namespace. Each that the toolkit creates is in a folder of its name."""

    title, has_times_of_day = "Iceberg", True

    def __init__(self, store: IcebergStore) -> None:
        self.store, self._catalog, self._namespace = store, store.catalog, store.namespace

    def url(self, key: str) -> str:
        return f"{self.store.location}/{key}"

    def names(self) -> list[str]:
        with self.store.using(), suppress(NoSuchNamespaceError):
            return [identifier[-1] for identifier in self._catalog.list_tables(self._namespace)]
        return []

    def spelling(self, name: str) -> str | None:
        names = self.names()
        return name if name in names else NameMap(dict.fromkeys(names)).spelling(name)

    def snapshot(self, name: str) -> IcebergSnapshot | None:
        with self.store.using(name), suppress(NoSuchTableError, NoSuchNamespaceError):
            return IcebergSnapshot(self, name, self._catalog.load_table((*self._namespace, name)))
        return None

    def prepare(self, name: str, columns: Mapping[str, ColumnType]) -> Mapping[str, Any]:
        transaction = self._begin(name, columns, self.snapshot(name))
        return field_ids(transaction.table_metadata.schema().fields)

    def publish(self, name: str, table: FileSet, base: Snapshot | None, properties: Mapping[str, str]) -> bool:
        assert base is None or isinstance(base, IcebergSnapshot)
        transaction, live = self._begin(name, table.columns, base), base.tasks if base else {}
        wanted = dict.fromkeys(map(self.url, table.keys))
        removed = [task.file for url, task in live.items() if url not in wanted]
        added = [url for url in wanted if url not in live]
        with self.store.using(name):
            try:
                # For the files that are copied as they came, without field IDs.
                mapping = transaction.table_metadata.schema().name_mapping.model_dump_json()
                transaction.set_properties({TableProperties.DEFAULT_NAME_MAPPING: mapping})
                if added or removed:
                    update = transaction.update_snapshot(dict(properties))
                    with update.overwrite() if removed else update.merge_append() as files:
                        for file in removed:
                            files.delete_data_file(file)
                        io, metadata = (
                            load_file_io(self._catalog.properties, self.url(name)),
                            transaction.table_metadata,
                        )
                        for url in added:
                            files.append_data_file(parquet_file_to_data_file(io, metadata, url))
                transaction.commit_transaction()
            except (CommitFailedException, TableAlreadyExistsError):
                return False
        return True

    def drop(self, name: str) -> None:
        with self.store.using(name), suppress(NoSuchTableError):
            self._catalog.drop_table((*self._namespace, name))
        self.store.storage.delete(self.store.storage.files(f"{name}/metadata"))

    def release(self, keys: Collection[str]) -> Collection[str]:
        """A file stays for as long as a branch or tag has it."""
        pinned: set[str] = set()
        for name, own in grouped(keys, lambda key: key.partition("/")[0]).items():
            if snapshot := self.snapshot(name):
                with self.store.using(name):
                    pinned |= _expire(snapshot.table, set(map(self.url, own)))
        return [key for key in keys if self.url(key) not in pinned]

    def _begin(self, name: str, columns: Mapping[str, ColumnType], base: IcebergSnapshot | None) -> Any:
        """A transaction, in which the table has these columns."""
        arrow = self.arrow_schema(columns)
        with self.store.using(name):
            if not base:
                self._catalog.create_namespace_if_not_exists(self._namespace, {"location": self.store.location})
                place = {"location": self.url(name), "properties": dict(_PROPERTIES)}
                return self._catalog.create_table_transaction((*self._namespace, name), schema_of(arrow), **place)
            table = base.table
            if not table.spec().is_unpartitioned() or table.format_version > 2:
                raise StoreError(
                    f"{name} in {self.store.url} is partitioned or has a format version above 2, which this toolkit "
                    "can read but not write. Publish under another name, or remove that table first."
                )
            # Only in this process: the library would otherwise repeat a commit on top of the one that it lost to.
            once = table.metadata.properties | {TableProperties.COMMIT_NUM_RETRIES: "0"}
            table.metadata = table.metadata.model_copy(update={"properties": once})
            evolve(transaction := table.transaction(), schema_of(arrow))
            return transaction


def _expire(table: Table, urls: set[str]) -> set[str]:
    """Expire the snapshots that have any of these files, with their metadata. Returns the files that must stay."""
    manifests = {snapshot.snapshot_id: snapshot.manifests(table.io) for snapshot in table.snapshots()}
    distinct = {manifest.manifest_path: manifest for own in manifests.values() for manifest in own}
    held = {
        path: urls.intersection(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
        for path, manifest in distinct.items()
    }
    files = {id: {url for manifest in own for url in held[manifest.manifest_path]} for id, own in manifests.items()}
    named = {ref.snapshot_id for ref in table.refs().values()}
    expired = [
        snapshot for snapshot in table.snapshots() if files[snapshot.snapshot_id] and snapshot.snapshot_id not in named
    ]
    if expired:
        table.maintenance.expire_snapshots().by_ids([snapshot.snapshot_id for snapshot in expired]).commit()
        lists = [snapshot.manifest_list for snapshot in expired]
        needed = {manifest.manifest_path for kept in table.snapshots() for manifest in kept.manifests(table.io)}
        for path in (*lists, *(distinct.keys() - needed)):
            with suppress(FileNotFoundError):
                table.io.delete(path)
    return {url for id in named for url in files.get(id, ())}

"""Delta and Iceberg tables as the formats' own libraries and Polars see them."""

import json
import os

import pyarrow as pa

from quality_pipeline.stores.urls import open_store


def is_lake(url):
    return url.startswith(("delta", "iceberg"))


def delta_place(url, table):
    """The URI of a Delta table, and the options that reach it beside the environment."""
    if url.startswith("delta+"):
        return f"{url.removeprefix('delta+')}/{table}", {"allow_http": "true"}
    return f"{url.partition(':///')[2]}/{table}", None


def catalog():
    from pyiceberg.catalog.sql import SqlCatalog

    settings = {key: os.environ[f"PYICEBERG_CATALOG__TEST__{key.upper()}"] for key in ("uri", "warehouse")}
    return SqlCatalog("test", **settings, **{"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1"})


def opened(url, table):
    if url.startswith("iceberg"):
        return catalog().load_table(("lake", table))
    from deltalake import DeltaTable

    uri, options = delta_place(url, table)
    return DeltaTable(uri, storage_options=options)


def read(url, table):
    if url.startswith("iceberg"):
        return opened(url, table).scan().to_arrow()
    return pa.RecordBatchReader.from_stream(opened(url, table).scan()).read_all()


def polars(url, table):
    import polars as pl

    if url.startswith("iceberg"):
        return pl.scan_iceberg(opened(url, table))
    uri, options = delta_place(url, table)
    return pl.scan_delta(uri, storage_options=options)


def live_files(url, table):
    found = opened(url, table)
    uris = found.file_uris() if url.startswith("delta") else [t.file.file_path for t in found.scan().plan_files()]
    return {uri.rpartition("/")[2] for uri in uris}


def data_files(url):
    """The names of the data files that the toolkit wrote."""
    storage = open_store(url).storage
    keys = (key for folder in storage.folders() for key in storage.files(folder))
    return {key.rpartition("/")[2] for key in keys if "part-qp-" in key}


def leftovers(url):
    """The files that no manifest accounts for, and the commits that are not over."""
    storage = open_store(url).storage
    root = json.loads(storage.read("_quality/root.json").data)
    found, data = [*root["claims"], *root["pending"]], set()
    for owner, key in root["manifests"].items():
        manifest = json.loads(storage.read(key).data)
        records = {key, *manifest["states"].values(), *manifest["history"]}
        found += set(storage.files(f"_quality/tables/{owner}")) - records
        data |= {*manifest["retired"], *(file[0] for table in manifest["tables"].values() for file in table["files"])}
    staged = list(storage.folder.glob("_quality/staging/*/*")) if storage.folder else []
    return [*found, *staged, *(data_files(url) - {key.rpartition("/")[2] for key in data})]


def create(url, table, rows, partition_by=None):
    """A table of someone else's."""
    if url.startswith("delta"):
        from deltalake import write_deltalake

        uri, options = delta_place(url, table)
        return write_deltalake(uri, rows, partition_by=partition_by, storage_options=options)
    catalog().create_namespace_if_not_exists("lake")
    made = catalog().create_table(("lake", table), rows.schema)
    if partition_by:
        made.update_spec().add_identity(partition_by).commit()
    made.append(rows)


def append(url, table, rows):
    if url.startswith("delta"):
        from deltalake import write_deltalake

        return write_deltalake(opened(url, table), rows, mode="append")
    opened(url, table).append(rows)


def compact(url, table):
    if url.startswith("delta"):
        return opened(url, table).optimize.compact()
    opened(url, table).overwrite(read(url, table))


def values(url, table, column):
    """A column's sorted values, on which the format's library and Polars agree."""
    found = sorted(read(url, table)[column].to_pylist())
    assert sorted(polars(url, table).collect()[column]) == found
    return found

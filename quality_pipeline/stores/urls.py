"""From a store's URL to the store.

A kind of store is registered for its scheme in the entry point group `quality_pipeline.stores`, by any package.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from quality_pipeline.buckets.urls import scheme_of
from quality_pipeline.errors import StoreError, did_you_mean, import_extra
from quality_pipeline.stores.store import Store, StoreOptions

STORE_VARIABLE = "QUALITY_PIPELINE_STORE"
SCHEMA_VARIABLE = "QUALITY_PIPELINE_SCHEMA"
WAIT_VARIABLE = "QUALITY_PIPELINE_WAIT"

ENTRY_POINTS = "quality_pipeline.stores"
# scheme: the module and class. Reading the entry points takes longer than a small check, so these come first.
_BUILT_IN = {
    "duckdb": ("duckdb_store", "DuckDBStore"),
    "parquet": ("parquet_store", "ParquetStore"),
    "csv": ("csv_store", "CsvStore"),
    "sqlite": ("sqlite.store", "SqliteStore"),
    "postgresql": ("postgres.store", "PostgresStore"),
    "postgres": ("postgres.store", "PostgresStore"),
    "delta": ("lake.delta", "DeltaStore"),
    "iceberg": ("lake.iceberg_store", "IcebergStore"),
    "sc": ("spark.store", "SparkStore"),
}

_only: ContextVar[str | None] = ContextVar("only", default=None)


def open_store(url: str, *, schema: str | None = None, wait: float | None = None) -> Store:
    """The store at `url`. Nothing is connected or created until it is used. Any other database can be read so."""
    if not is_outside(url):
        return store_with(url, options_from(schema, wait))
    from quality_pipeline.stores.outside.store import OutsideStore

    return _allowed(OutsideStore(url, options_from(schema, wait)))


def is_outside(url: str) -> bool:
    """Whether the URL is of a database that is no kind of store, but that SQLAlchemy reads."""
    if not (found := re.match(r"([a-z]\w*)(\+\w+)?://", url)) or found[1] in _BUILT_IN:
        return False
    from importlib.metadata import entry_points

    from quality_pipeline.stores.outside.connection import has_dialect

    return found[1] not in entry_points(group=ENTRY_POINTS).names and has_dialect(found[1])


def options_from(schema: str | None, wait: float | None) -> StoreOptions:
    """The given options, else those of the environment."""
    if wait is None and (text := os.environ.get(WAIT_VARIABLE)):
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            raise StoreError(f"{WAIT_VARIABLE} is `{text}`. Set it to a number of seconds.")
        wait = float(text)
    return StoreOptions((os.environ.get(SCHEMA_VARIABLE) if schema is None else schema) or None, wait)


def store_with(url: str, options: StoreOptions) -> Store:
    scheme = re.match(r"([A-Za-z][A-Za-z0-9]*)(\+\w+)?://", url)
    if not scheme:
        raise StoreError("The store is not a URL. Write it as duckdb:///warehouse.duckdb or parquet:///folder.")
    if is_outside(url):
        raise StoreError(f"`{scheme[1]}` is not a kind of store, though it can be a `source`. Choose another store.")
    return _allowed(_kind_of_store(scheme[1].lower())(url, options))


def _allowed(store: Store) -> Store:
    if _only.get() not in (None, store.url):
        raise StoreError(f"A test or sample must not open {store.url}. Its own store is in {STORE_VARIABLE}.")
    return store


def _kind_of_store(scheme: str) -> Callable[[str, StoreOptions], Store]:
    kind: Callable[[str, StoreOptions], Store]
    if scheme in _BUILT_IN:
        module, name = _BUILT_IN[scheme]
        kind = getattr(import_extra(f"quality_pipeline.stores.{module}", extra=module.partition(".")[0]), name)
        return kind
    from importlib.metadata import entry_points

    registered = entry_points(group=ENTRY_POINTS)
    if scheme not in registered.names:
        raise StoreError(
            f"`{scheme}` is not a kind of store. {did_you_mean(scheme, [*_BUILT_IN, *registered.names])} "
            "To read another database, install its SQLAlchemy dialect."
        )
    kind = registered[scheme].load()
    return kind


@contextmanager
def confined_to(url: str) -> Iterator[None]:
    """Within the block, no other store can be opened."""
    token = _only.set(url)
    try:
        yield
    finally:
        _only.reset(token)


def default_url(folder: Path) -> str:
    """The environment's store, else a DuckDB file in `folder`."""
    return os.environ.get(STORE_VARIABLE) or f"duckdb:///{folder.absolute() / 'warehouse.duckdb'}"


def local_path(url: str) -> Path:
    """The absolute path in `scheme:///relative` or `scheme:////absolute`."""
    scheme, _, rest = url.partition("://")
    if not rest.startswith("/") or rest in ("/", "/:memory:") or scheme_of(rest[1:]):
        raise StoreError(
            f"A {scheme} URL needs a path after three slashes, as in {scheme}:///relative/path. "
            "A fourth slash makes it absolute."
        )
    return Path(rest[1:]).expanduser().absolute()

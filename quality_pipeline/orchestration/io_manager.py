"""The IO manager that publishes to a store, and the DuckDB resource that waits for its file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import dagster as dg
import dagster_duckdb
import duckdb
from pydantic import Field

from quality_pipeline.orchestration import plain_assets
from quality_pipeline.orchestration.assets import as_failure
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.duckdb_store import DuckDBStore
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.urls import default_url, open_store, options_from, store_with

# Dagster shows and keeps a resource's configuration, so that has the URL without its password. Every process that
# runs a step loads the definitions, and so fills this itself.
_full_urls: dict[str, str] = {}


class StoreIOManager(dg.ConfigurableIOManager):
    """Publishes tables to a store atomically, and reads them back as frames. It serves plain assets too."""

    url: str | None = Field(
        default=None,
        description="The store. By default QUALITY_PIPELINE_STORE, else warehouse.duckdb in the working directory.",
    )
    schema_: str | None = Field(default=None, alias="schema", description="The schema that tables are published in.")
    wait: float | None = Field(default=None, description="The most seconds to wait for another writer or client.")
    settings: dict[str, Any] = Field(default={}, description="DuckDB's connection settings.")
    is_file: bool = Field(default=False, description="`url` is the path of a DuckDB file.")

    def __init__(self, duckdb: dagster_duckdb.DuckDBResource | None = None, **fields: Any) -> None:
        """Given `duckdb`, the store is that resource's database file."""
        if duckdb:
            fields = {"url": duckdb.database, "settings": duckdb.connection_config, "is_file": True} | fields
        elif type(url := fields.get("url")) is str and ("@" in url or "=" in url) and url not in _full_urls:
            fields["url"] = _without_secrets(url)
        super().__init__(**fields)

    def open(self, say: Callable[[str], None] | None = None) -> Store:
        """The store. `say` hears what it is waiting for."""
        url, schema = (
            value.get_value() if isinstance(value, dg.EnvVar) else value for value in (self.url, self.schema_)
        )
        options = replace(options_from(schema, self.wait), settings=self.settings)
        url = f"duckdb:///{url}" if self.is_file else url or default_url(Path.cwd())
        return store_with(_full_urls.get(url, url), replace(options, say=say) if say else options)

    def in_schema(self, schema: str | None) -> "StoreIOManager":
        fields: dict[str, Any] = self.model_dump(by_alias=True) | {"schema": schema}
        return StoreIOManager(**fields)

    def runner(self, say: Callable[[str], None]) -> Runner:
        """What builds the table of one Dagster step."""
        return Runner(self.open(say))

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        with as_failure():
            plain_assets.publish(context, obj, self.open(context.log.warning))

    def load_input(self, context: dg.InputContext) -> Any:
        with as_failure():
            return plain_assets.load(context, self.open(context.log.warning))


class DuckDBResource(dagster_duckdb.DuckDBResource):
    """dagster-duckdb's resource, which queues with the store for the file and says what it is waiting for."""

    @contextmanager
    def get_connection(self) -> Iterator[duckdb.DuckDBPyConnection]:
        options = replace(options_from("", None), settings=self.connection_config, say=dg.get_dagster_logger().warning)
        with as_failure(), DuckDBStore(f"duckdb:///{self.database}", options).connect() as connection:
            yield connection


def duckdb_resource(store: Store, folder: Path) -> DuckDBResource:
    """A resource on the store's own file or, for another kind of store, on warehouse.duckdb in `folder`."""
    file = store.path if isinstance(store, DuckDBStore) else folder.absolute() / "warehouse.duckdb"
    return DuckDBResource(database=str(file))


def _without_secrets(url: str) -> str:
    """Numbered, as URLs that differ only in what is hidden can be different stores."""
    shown = open_store(url).url
    names = (f"{shown}#{number}" for number in count(1))
    return url if shown == url else next(name for name in names if _full_urls.setdefault(name, url) == url)

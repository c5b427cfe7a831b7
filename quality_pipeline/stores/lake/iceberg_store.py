"""The `iceberg://CATALOG/NAMESPACE` store: its catalog, and where the namespace keeps its files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from quality_pipeline.buckets.urls import BucketUrl, scheme_of
from quality_pipeline.errors import QualityPipelineError, StoreError, import_extra
from quality_pipeline.stores.lake.storage import BucketStorage, FolderStorage, Storage
from quality_pipeline.stores.lake.store import LakeStore
from quality_pipeline.stores.lake.table_format import TableFormat
from quality_pipeline.stores.store import StoreOptions

# pyiceberg does not read these by itself, and without a region it would ask AWS for the bucket's.
_S3_VARIABLES = {
    "s3.endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "s3.region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
}


class IcebergStore(LakeStore):
    """A store of Iceberg tables in one namespace of a catalog. A schema is another namespace."""

    def __init__(self, url: str, options: StoreOptions) -> None:
        import_extra("pyiceberg", "iceberg")
        if not (parts := re.fullmatch(r"iceberg://([\w-]+)/([\w-]+(?:\.[\w-]+)*)/?", url, re.IGNORECASE)):
            raise StoreError(
                "Write the URL as iceberg://CATALOG/NAMESPACE. The catalog's address and keys do not go in it: they "
                "come from .pyiceberg.yaml or the environment."
            )
        self.options, self.url, self._name = options, f"iceberg://{parts[1]}/{parts[2]}", parts[1]
        self.namespace = tuple((options.schema or parts[2]).split("."))

    @cached_property
    def catalog(self) -> Any:
        from pyiceberg.catalog import load_catalog
        from pyiceberg.utils.config import Config

        with self.using():
            # Read afresh, as the library reads its configuration only when it is imported.
            if not (configured := Config().get_catalog_config(self._name)):
                raise StoreError(f"The Iceberg catalog `{self._name}` is not configured. Set {self._setting('URI')}.")
            found = {key: next(filter(None, map(os.getenv, names)), None) for key, names in _S3_VARIABLES.items()}
            given: dict[str, Any] = {key: value for key, value in found.items() if value} | dict(configured)
            return load_catalog(self._name, **given)

    @cached_property
    def location(self) -> str | None:
        """The namespace's own `location`, else its folder in the warehouse. None unless that is local or on S3."""
        from pyiceberg.exceptions import NoSuchNamespaceError

        own, warehouse = None, self.catalog.properties.get("warehouse", "").rstrip("/")
        with self.using(), suppress(NoSuchNamespaceError):
            own = self.catalog.load_namespace_properties(self.namespace).get("location")
        place: str = own or (warehouse and f"{warehouse}/{'.'.join(self.namespace)}")
        return place.rstrip("/") if place.startswith(("/", "file:/", "s3://")) else None

    @cached_property
    def storage(self) -> Storage:
        """Without a location, an empty folder: the tables can still be read."""
        if not self.location:
            return FolderStorage(Path(os.devnull), self.options)
        if scheme_of(self.location) == "s3":
            return BucketStorage(BucketUrl.parse(self.location), self.options)
        return FolderStorage(Path("/", self.location.removeprefix("file:").lstrip("/")), self.options)

    def table_format(self) -> TableFormat:
        from quality_pipeline.stores.lake.iceberg import Iceberg

        return Iceberg(self)

    def lock(self, table: str) -> AbstractContextManager[None]:  # type: ignore[override]
        if not self.location:
            raise StoreError(
                f"{self.url} has no place for files that this toolkit can write. Give the namespace a `location`, or "
                f"set {self._setting('WAREHOUSE')}, to an absolute path or an s3:// URL."
            )
        return super().lock(table)

    @contextmanager
    def using(self, table: str = "") -> Iterator[None]:
        """Give the library's failure as one line. Its own text is never shown, as it may quote a password or token."""
        try:
            yield
        except QualityPipelineError:
            raise
        except Exception as error:
            kind, what = type(error).__name__, f"{table} in {self.url}" if table else self.url
            if isinstance(error, ImportError) or kind == "NotInstalledError":
                fix = "Install pyiceberg's extra for this kind of catalog, and its database's driver"
            elif isinstance(error, OSError) and error.errno:
                kind, fix = os.strerror(error.errno), "Check the catalog's warehouse"
            else:
                fix = f"Check that the catalog and its warehouse can be reached, and {self._setting('*')}"
            raise StoreError(f"Cannot use {what} ({kind}). {fix}.") from None

    def _setting(self, key: str) -> str:
        return f"PYICEBERG_CATALOG__{self._name.upper().replace('-', '_')}__{key} (or that key in .pyiceberg.yaml)"

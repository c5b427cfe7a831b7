"""One schema of Spark's catalog: what is in it, and the names that it takes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from quality_pipeline.engines.spark.connection import Connection, Refused
from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.errors import StoreError
from quality_pipeline.names import folded

# A metastore takes 128 characters, and the toolkit's own names add to a table's.
MAX_NAME = 80
_DURABLE = {"spark.sql.catalogImplementation": "hive", "spark.sql.defaultCatalog": "spark_catalog"}
_ABSENT = ("SCHEMA_NOT_FOUND", "TABLE_OR_VIEW_NOT_FOUND")


def storable(name: str) -> str:
    """The name as the catalog keeps it."""
    if not re.fullmatch(rf"\w{{1,{MAX_NAME}}}", name, re.ASCII):
        raise StoreError(f"Spark cannot keep the name `{name}`. Use up to {MAX_NAME} of A-Z, a-z, 0-9 and _.")
    return folded(name)


class Catalog:
    """The tables and views of one schema. `schema` is its quoted name."""

    def __init__(self, connection: Connection, schema: str) -> None:
        self.connection, self.schema = connection, SPARK.name(schema)

    def qualified(self, name: str) -> str:
        return f"{self.schema}.{SPARK.name(name)}"

    def names(self) -> list[str]:
        """The names of the tables and views, as they are now."""
        return [name for _, name, temporary in self._unless_absent(f"SHOW TABLES IN {self.schema}") if not temporary]

    def stale(self, names: Iterable[str], prefix: str, before: datetime) -> list[str]:
        """Of the names that read PREFIX_SECONDS_ID, the qualified ones whose time is earlier than `before`."""
        stamps = filter(None, (re.fullmatch(rf"{prefix}_(\d+)_\w+", name) for name in names))
        return [self.qualified(stamp[0]) for stamp in stamps if int(stamp[1]) < before.timestamp()]

    def describe(self, name: str, partition: str = "") -> dict[str, Any] | None:
        rows = self._unless_absent(f"DESCRIBE TABLE EXTENDED {self.qualified(name)} {partition} AS JSON")
        return json.loads(rows[0][0]) if rows else None

    def create(self) -> None:
        """Make the schema, unless the catalog would lose what is published in it."""
        if any(self.connection.setting(key) != value for key, value in _DURABLE.items()):
            raise StoreError(
                "This Spark server's catalog is not a Hive metastore, so it may forget tables on a restart and cannot "
                "exclude other writers. Start the server with --conf spark.sql.catalogImplementation=hive, and with "
                "spark_catalog as its default catalog."
            )
        # Asking first spares those who may write to the schema from needing the right to create one.
        if not self._unless_absent(describe := f"DESCRIBE SCHEMA {self.schema}"):
            try:
                self.connection.fetch(f"CREATE SCHEMA IF NOT EXISTS {self.schema}")
            except Refused as error:
                if not self._unless_absent(describe):  # or another writer was first
                    raise StoreError(f"Cannot create the schema {self.schema}: {error}") from None

    def _unless_absent(self, sql: str) -> list[tuple[Any, ...]]:
        try:
            return self.connection.fetch(sql)
        except Refused as error:
            if error.condition.startswith(_ABSENT):
                return []
            raise

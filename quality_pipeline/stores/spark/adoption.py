"""Freeing the name of another program's table for a view, while queries of that table go on running."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.engines.spark.engine import Spark


def rename_in_place(engine: Spark, table: str, described: Mapping[str, Any], new_name: str) -> list[str]:
    """Statements that rename a table and leave its files where they are. Both names are qualified.

    The metastore moves a managed table's folder with its name, unless the table is located elsewhere. So for the moment
    of the rename it is located at a copy, which is made here and swept like any scratch table that was left behind.
    """
    rename = f"ALTER TABLE {table} RENAME TO {new_name}"
    if described["type"] != "MANAGED":
        return [rename]
    name = engine.scratch_name()
    copy = engine.catalog.qualified(name)
    engine.fetch(f"CREATE TABLE {copy} LIKE {table}")
    engine.fetch("SET hive.exec.dynamic.partition.mode = nonstrict")
    engine.fetch(f"INSERT INTO {copy} SELECT * FROM {table}")
    elsewhere = (engine.catalog.describe(name) or {})["location"]
    return [
        f"ALTER TABLE {table} SET LOCATION {SPARK.text(elsewhere)}",
        rename,
        f"ALTER TABLE {new_name} SET LOCATION {SPARK.text(described['location'])}",
    ]

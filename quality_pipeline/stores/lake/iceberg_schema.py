"""Iceberg schemas: made from Arrow's, compared without their field IDs, and changed to a table's new columns."""

from __future__ import annotations

from itertools import count
from typing import Any

import pyarrow as pa
from pyiceberg import types
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.table import Transaction

_PLAIN = {
    pa.bool_(): types.BooleanType(),
    pa.int32(): types.IntegerType(),
    pa.int64(): types.LongType(),
    pa.float32(): types.FloatType(),
    pa.float64(): types.DoubleType(),
    pa.string(): types.StringType(),
    pa.binary(): types.BinaryType(),
    pa.date32(): types.DateType(),
    pa.time64("us"): types.TimeType(),
    pa.timestamp("us"): types.TimestampType(),
    pa.timestamp("us", "UTC"): types.TimestamptzType(),
}


def schema_of(arrow: pa.Schema) -> Schema:
    ids = count(1)

    def field(own: pa.Field) -> types.NestedField:
        return types.NestedField(next(ids), own.name, convert(own.type), required=False)

    def convert(kind: pa.DataType) -> Any:
        if pa.types.is_struct(kind):
            return types.StructType(*map(field, kind))
        if pa.types.is_map(kind):
            return types.MapType(next(ids), convert(kind.key_type), next(ids), convert(kind.item_type), False)
        if pa.types.is_list(kind):
            return types.ListType(next(ids), convert(kind.value_type), False)
        return types.DecimalType(kind.precision, kind.scale) if pa.types.is_decimal(kind) else _PLAIN[kind]

    return assign_fresh_schema_ids(Schema(*map(field, arrow)))


def shape(schema: Schema) -> dict[str, tuple[str, bool]]:
    """Each column's type and whether it is required, equal whatever the field IDs are."""
    alone = (assign_fresh_schema_ids(Schema(field)).fields[0] for field in schema.fields)
    return {field.name: (str(field.field_type), field.required) for field in alone}


def evolve(transaction: Transaction, wanted: Schema) -> None:
    """A column keeps its ID unless its type changes. It is then a new column, as every file is new too."""
    old, new = shape(transaction.table_metadata.schema()), shape(wanted)
    if old != new:
        with transaction.update_schema(allow_incompatible_changes=True) as update:
            for name in (name for name in old if old[name] != new.get(name)):
                update.delete_column((name,))
            for field in (field for field in wanted.fields if old.get(field.name) != new[field.name]):
                update.add_column((field.name,), field.field_type)
    if list(shape(transaction.table_metadata.schema())) != list(new):
        with transaction.update_schema() as update:
            for name in reversed(new):
                update.move_first((name,))


def field_ids(fields: Any) -> dict[str, Any]:
    """As DuckDB takes them, to write them into a Parquet file."""
    found: dict[str, Any] = {}
    for field in fields:
        children = _children(field.field_type)
        found[field.name] = {"__duckdb_field_id": field.field_id, **field_ids(children)} if children else field.field_id
    return found


def _children(kind: Any) -> list[types.NestedField]:
    if isinstance(kind, types.ListType):
        return [kind.element_field]
    if isinstance(kind, types.MapType):
        return [kind.key_field, kind.value_field]
    return list(kind.fields) if kind.is_struct else []

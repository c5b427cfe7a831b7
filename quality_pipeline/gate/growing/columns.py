"""A growing table's columns: a batch may add one, or widen one where no published value changes."""

from __future__ import annotations

from quality_pipeline.audit.casts import cast, same_kind
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import StoreError
from quality_pipeline.names import NameMap
from quality_pipeline.project.model import TableSpec


def united(published: Relation | None, batch: Relation) -> dict[str, ColumnType]:
    """The published columns in their order and spelling, under the batch's types, and then the batch's new ones."""
    columns = NameMap(published.columns if published else {})
    columns.update(batch.columns)
    return dict(columns)


def refuse_loss(table: TableSpec, engine: Engine, rows: Relation, columns: dict[str, ColumnType], way_out: str) -> None:
    """Unless every published value can take its column's new type."""
    for name, found in rows.columns.items():
        if (wanted := NameMap(columns).get(name, found)) == found:
            continue
        value = f"t.{engine.dialect.name(name)}"
        # A time without an offset stays one: which zone it was meant in is not known.
        converted = cast(engine.dialect, value, found, wanted, zoned=False) if same_kind(found, wanted) else "NULL"
        if lost := engine.count(rows.where(f"{value} IS NOT NULL AND ({converted}) IS NULL")):
            raise StoreError(
                f"{table.name} has {name} as {found}, and {lost:,} of its published values cannot become {wanted}. "
                f"Keep the type, or widen it without loss; {way_out}."
            )

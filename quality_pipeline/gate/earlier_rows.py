"""A table's rows as they were at one of its versions."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import NamedTuple

from quality_pipeline.audit.scope import in_window
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.project.model import TableSpec
from quality_pipeline.stores.marks import Marks
from quality_pipeline.stores.records import EarlierVersion, Version
from quality_pipeline.stores.versions import Part, Versions


class RowsAt(NamedTuple):
    """The rows of one version. `marks` has the columns that were sensitive then or are now."""

    rows: Relation
    marks: Marks


def versions_of(reader: Reader, table: TableSpec, partition: str | None = None) -> Versions:
    """The versions of a table, or of one partition, if they are laid out as its contract says."""
    states, partitions = reader.states(table.name), table.contract.partitions
    versions = Versions(table.name, states, datetime.now(UTC), partition)
    stored, declared = (reader.state(table.name).version or Version()).layout, partitions and partitions.layout
    if stored != declared:
        raise StoreError(
            f"{table.name} is stored {stored or 'whole'}, and its contract now says {declared or 'whole'}."
        )
    return versions


def rows_at(reader: Reader, table: TableSpec, number: int, partition: str | None = None) -> RowsAt:
    """A table, or one partition of it, as it was at that version. An unknown or expired one is a StoreError."""
    parts, partitions = versions_of(reader, table, partition).parts(number), table.contract.partitions
    changed = [part for part in parts if not part.is_current]
    relations = [kept_rows(reader, part.state.label, part.earlier) for part in changed if part.earlier and part.content]
    if not relations or any(part.is_current and part.content for part in parts):
        window = partitions.window(partition) if partitions and partition else None
        relations.insert(0, _without(reader, table, reader.rows(TableInput.of(table, window)), changed))
    rows = reader.engine.union(relations)
    versions = [part.version for part in parts if part.version]
    if columns := NameSet(name for version in versions for name in version.columns):
        rows = reader.engine.pick(rows, {name: kind for name, kind in rows.columns.items() if name in columns})
    sensitive = NameSet([*reader.marks(table).sensitive, *(name for version in versions for name in version.sensitive)])
    return RowsAt(rows, Marks(list(rows.columns), list(sensitive)))


def kept_rows(reader: Reader, label: str, earlier: EarlierVersion) -> Relation:
    """The rows of an earlier version of one table or partition, with the columns and types that it was published in."""
    rows, dialect = kept_table(reader, label, earlier, earlier.rows_in, earlier.version.rows), reader.engine.dialect
    stored = NameMap((dialect.name(name), (dialect.name(name), kind)) for name, kind in rows.columns.items())
    columns = {}
    for name, kind in earlier.version.types.items():
        value, found = stored.get(dialect.name(name), ("NULL", None))
        columns[name] = (
            value if found and dialect.type(found) == dialect.type(kind) else dialect.cast(value, kind),
            kind,
        )
    return reader.engine.select(rows.sql, columns)


def kept_table(reader: Reader, label: str, earlier: EarlierVersion, name: str | None, count: int) -> Relation:
    """One of the hidden tables of an earlier version, which must still have so many rows."""
    what = f"Version {earlier.publish.number} of {label}"
    try:
        rows = reader.session.table(name) if name else None
        if rows and reader.engine.count(rows) == count:
            return rows
    except (QueryError, OSError) as error:
        cause = error.without_values if isinstance(error, QueryError) else error.strerror
        raise StoreError(
            f"{what} cannot be read: {cause}. Earlier versions are open only to the table's owner."
        ) from None
    raise StoreError(f"{what} is lost: its rows were removed from {name}. Choose another version.")


def _without(reader: Reader, table: TableSpec, rows: Relation, parts: list[Part]) -> Relation:
    partitions, dialect = table.contract.partitions, reader.engine.dialect
    if not partitions or not parts or not (column := rows.find(partitions.column)):
        return rows
    windows = (partitions.window(part.state.partition or "") for part in parts)
    value, kind = f"t.{dialect.name(column)}", rows.columns[column]
    return rows.where(f"NOT ({' OR '.join(in_window(dialect, value, kind, w, partitions.timezone) for w in windows)})")

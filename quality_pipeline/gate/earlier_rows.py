"""A table's rows as they were at one of its versions: for a diff, or as a rollback's candidate."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile
from typing import NamedTuple

from quality_pipeline.audit.audit import Audit
from quality_pipeline.audit.scope import in_window
from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.matching import as_texts, difference
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.gate.auditing import audit_table
from quality_pipeline.gate.content import Content
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Request
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.project.model import TableSpec
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.marks import Marks
from quality_pipeline.stores.records import EarlierVersion, Version
from quality_pipeline.stores.store import QUARANTINE_ID, WAS_ADDED, quarantine_name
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
    if earlier.patched:
        return _unpatched(reader, label, earlier)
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


def kept_quarantine(reader: Reader, label: str, earlier: EarlierVersion) -> Relation:
    """The quarantine of an earlier version. A growing table's is part of the next one that was kept, or of today's."""
    version = earlier.version
    if earlier.quarantine_in and not version.progress:
        return kept_table(reader, label, earlier, earlier.quarantine_in, version.quarantined)
    name = next(filter(None, (each.quarantine_in for each in _since(reader, label, earlier))), quarantine_name(label))
    rows = kept_table(reader, label, earlier, name, None)
    return reader.engine.stage(rows.where(version.progress.covers(f"t.{QUARANTINE_ID}"))) if version.progress else rows


def kept_table(reader: Reader, label: str, earlier: EarlierVersion, name: str | None, count: int | None) -> Relation:
    """One of the hidden tables of an earlier version, which must still have so many rows."""
    what = f"Version {earlier.publish.number} of {label}"
    try:
        rows = reader.session.table(name) if name else None
        if rows and (count is None or reader.engine.count(rows) == count):
            return rows
    except (QueryError, OSError) as error:
        cause = error.without_values if isinstance(error, QueryError) else error.strerror
        raise StoreError(
            f"{what} cannot be read: {cause}. Earlier versions are open only to the table's owner."
        ) from None
    raise StoreError(f"{what} is lost: its rows were removed from {name}. Choose another version.")


def _since(reader: Reader, table: str, earlier: EarlierVersion) -> list[EarlierVersion]:
    """This and the later ones among the earlier versions of an unpartitioned table, oldest first."""
    return [each for each in reversed(reader.state(table).log.earlier) if each.replaced_by >= earlier.replaced_by]


def _unpatched(reader: Reader, table: str, earlier: EarlierVersion) -> Relation:
    """The next version that is there whole, with the patches in between undone."""
    engine, types, later = reader.engine, earlier.version.types, _since(reader, table, earlier)
    patches = list(takewhile(lambda each: each.patched, later))
    whole = kept_rows(reader, table, later[len(patches)]) if later[len(patches) :] else reader.session.require(table)
    changes = engine.union([kept_table(reader, table, earlier, each.rows_in, None) for each in patches])
    added, removed = (engine.pick(changes, types, f"WHERE {sign} t.{WAS_ADDED}") for sign in ("", "NOT"))
    rows, hashed = (
        engine.union([engine.pick(whole, types), removed]),
        engine.dialect.hash(as_texts(engine.dialect, added, types)),
    )
    # Only the rows that may have been added need to be counted off.
    hashes = engine.stage(engine.select(added.sql, {"_qp_hash": (hashed, INTEGER)}))
    suspect = f"EXISTS (SELECT 1 FROM {hashes.sql} AS o WHERE o._qp_hash = {hashed})"
    rows = engine.stage(engine.union([rows.where(f"NOT {suspect}"), difference(engine, rows.where(suspect), added)]))
    if engine.count(rows) != earlier.version.rows:
        raise StoreError(
            f"Version {earlier.publish.number} of {table} is lost: it is kept as its difference from the later ones, "
            "and someone has changed those rows. Choose another version."
        )
    return rows


def _without(reader: Reader, table: TableSpec, rows: Relation, parts: list[Part]) -> Relation:
    partitions, dialect = table.contract.partitions, reader.engine.dialect
    if not partitions or not parts or not (column := rows.find(partitions.column)):
        return rows
    windows = (partitions.window(part.state.partition or "") for part in parts)
    value, kind = f"t.{dialect.name(column)}", rows.columns[column]
    return rows.where(f"NOT ({' OR '.join(in_window(dialect, value, kind, w, partitions.timezone) for w in windows)})")


def audit_earlier(request: Request, reader: Reader, earlier: EarlierVersion) -> tuple[Rows, Audit]:
    """An earlier version before today's gate, unless its rows are no longer those that were published."""
    version, table, engine = earlier.version, request.table, reader.engine
    relation = kept_rows(reader, request.label, earlier)
    if version.checksum not in (None, Content.of(engine, relation).checksum):
        raise StoreError(
            f"The kept rows of version {earlier.publish.number} of {request.label} are not those that were audited: "
            "someone has changed them. Choose another version."
        )
    if table.contract.read.parse:  # these rows have been parsed
        read = {key: value for key, value in table.contract.declaration["read"].items() if key != "parse"}
        table = replace(table, contract=table.contract.replacing(read=read))
    rows = Rows(engine, relation, origin=relation.sql)
    redactor = reader.redactor(request.project, request.table, Marks(list(relation.columns), version.sensitive))
    rules = [rule.without_quarantine() for rule in table.contract.rules] if version.progress else None
    found = audit_table(replace(request, table=table), reader, rows, redactor, rules=rules)
    return rows, _with_its_quarantine(found, request, reader, earlier) if found.passed else found


def _with_its_quarantine(found: Audit, request: Request, reader: Reader, earlier: EarlierVersion) -> Audit:
    count, engine = earlier.version.quarantined, reader.engine
    if not count:
        return found
    aside = kept_quarantine(reader, request.label, earlier)
    if found.quarantine:  # today's rules set more aside, and only text can hold the originals of both
        as_text = [
            engine.select(
                part.sql, {n: (engine.dialect.cast(engine.dialect.name(n), STRING), STRING) for n in part.columns}
            )
            for part in (aside, found.quarantine)
        ]
        aside = engine.union(as_text)
    return replace(found, rows=found.rows + count, quarantined=found.quarantined + count, quarantine=aside)

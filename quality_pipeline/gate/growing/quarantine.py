"""A growing table's quarantine, which accumulates until `replay` offers its rows again."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from quality_pipeline.audit.conform import conform
from quality_pipeline.audit.quarantine import FAILED_CHECKS
from quality_pipeline.contracts.key_rules import Unique
from quality_pipeline.contracts.model import ColumnSpec
from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.matching import difference, has_key
from quality_pipeline.errors import SourceError
from quality_pipeline.gate.growing.ledgers import extended
from quality_pipeline.gate.growing.published import Published
from quality_pipeline.names import NameSet
from quality_pipeline.project.model import TableSpec, shown
from quality_pipeline.sources.files import read_files
from quality_pipeline.sources.rows import LOCATORS, ROW, Rows
from quality_pipeline.stores.store import QUARANTINE_ID, Write, quarantine_name

# How an audit's quarantine names its locators.
_PLACES = tuple(name.removeprefix("_qp") for name in LOCATORS)
_OWN = NameSet((QUARANTINE_ID, FAILED_CHECKS, *_PLACES))


@dataclass(frozen=True)
class Replayed:
    """The batch of a replay, and the ids of the quarantined rows that it stands for.

    With `by_id`, each of the rows has its id as its `ROW`, and keeps it if it fails again.
    """

    rows: Rows
    ids: Relation
    by_id: bool


@dataclass(frozen=True)
class Aside:
    """What becomes of the quarantine: its write if it changes, its rows then, and the serial numbers that it takes."""

    write: Write | None
    count: int
    serials: int = 0


def set_aside(published: Published, failed: Relation | None, replayed: Replayed | None, *, again: bool) -> Aside:
    """The quarantine with the rows that have `failed`. With `again`, those may be in it from an earlier batch."""
    engine, stored, name = published.reader.engine, published.quarantine, quarantine_name(published.name)
    count, serials = published.version.quarantined if stored else 0, 0
    rewritten = not published.exists or published.adopted or replayed is not None
    if stored and published.adopted:
        stored, serials = _numbered(engine, as_text(engine, stored), published.serial), count
    if stored and replayed:
        stored = stored.where(f"NOT {has_key(engine.dialect, replayed.ids, [QUARANTINE_ID])}")
        count = engine.count(stored)
    new = failed and as_text(engine, failed)
    if new and stored and again:
        new = difference(engine, new, stored, [n for n in new.columns if n not in _OWN and n in stored.columns])
    new = new and engine.stage(
        _numbered(engine, new, published.serial + serials, keep=bool(replayed and replayed.by_id))
    )
    gained = engine.count(new) if new else 0
    serials += gained
    if rewritten:
        parts = [part for part in (stored, new) if part]
        rows = engine.stage(engine.union(parts)) if parts else None
        return Aside(Write(name, rows, appendable=True), count + gained, serials)
    if not new or not gained:
        return Aside(None, count)
    rows, patch = extended(published.reader, stored, new)
    return Aside(Write(name, rows, patch=patch, appendable=True), count + gained, serials)


def replayed(table: TableSpec, published: Published, file: Path | None) -> Replayed | None:
    """The quarantined rows, or a file's corrections of them. None if there are none."""
    stored, engine, given = published.quarantine, published.reader.engine, published.given
    if published.adopted or not given:
        raise SourceError(f"{table.name} has not grown yet, so it has nothing to replay. Build it first.")
    if not stored:
        if file:
            raise SourceError(f"{table.name} has no quarantined rows for {shown(file)} to correct.")
        return None
    if not file:
        values = {name: (f"t.{engine.dialect.name(name)}", STRING) for name in stored.columns if name not in _OWN}
        rows = engine.select(stored.sql, values | {ROW: (f"t.{QUARANTINE_ID}", INTEGER)}, f"ORDER BY t.{QUARANTINE_ID}")
        rows = engine.stage(rows)  # the commit that publishes them also rewrites the quarantine
        return Replayed(Rows(engine, rows, frozenset(values), stored.sql, iso_dates=True), stored, by_id=True)

    local, contract = published.reader.local, table.contract
    # It is a file of the quarantine's making, and not laid out as the source is.
    spelling = {
        k: v for k, v in (contract.declaration.get("read") or {}).items() if k in ("decimal", "thousands", "missing")
    }
    read = read_files(local, [file], contract.replacing(read=spelling | {"parse": True}))
    whole = local.stage(read.relation)
    read = replace(read, relation=whole, once=False, iso_dates=True, text=frozenset(whole.columns))
    by_id = whole.find(QUARANTINE_ID)
    key = [by_id] if by_id else _key(table, whole, file)
    types = {name: ColumnSpec(name, INTEGER) for name in key} if by_id else contract.columns

    def keys(rows: Rows) -> Relation:
        typed = conform(rows, types, contract.read, contract.timezone, engine=engine, known=given.columns)
        names = {name: typed.bindings[name] for name in (*key, QUARANTINE_ID) if name in typed.bindings}
        return engine.select(
            typed.relation.sql, {n: (f"t.{engine.dialect.name(b.name)}", b.type) for n, b in names.items()}
        )

    corrected, held = keys(read), keys(Rows(engine, stored, frozenset(stored.columns), iso_dates=True))
    if strangers := engine.count(difference(engine, corrected, held, key)):
        fix = (
            "Remove them" if by_id else f"To correct that key, keep the quarantine's column {QUARANTINE_ID} in the file"
        )
        raise SourceError(
            f"{strangers:,} rows of {shown(file)} have no row of their own in the quarantine of {table.name}, by their "
            f"{' and '.join(key)}. They may have been replayed already. {fix}."
        )
    if not by_id and engine.count(held.where(has_key(engine.dialect, corrected, key))) != engine.count(corrected):
        raise SourceError(
            f"The {' and '.join(key)} of the rows of {shown(file)} does not tell which quarantined rows they correct. "
            f"Keep the quarantine's column {QUARANTINE_ID} in the file."
        )
    values = {n: (f"t.{local.dialect.name(n)}", kind) for n, kind in whole.columns.items() if n not in _OWN}
    if by_id:
        values = {name: value for name, value in values.items() if name not in LOCATORS}
        values[ROW] = local.dialect.cast(f"t.{local.dialect.name(by_id)}", INTEGER), INTEGER
    ids = engine.pick(held.where(has_key(engine.dialect, corrected, key)), {QUARANTINE_ID: INTEGER})
    return Replayed(replace(read, relation=local.select(whole.sql, values)), engine.stage(ids), bool(by_id))


def _key(table: TableSpec, rows: Relation, file: Path) -> list[str]:
    """The columns by which corrected rows without their ids are matched with the quarantined ones."""
    contract = table.contract
    keys = [contract.write.key if contract.write else (), *(r.parts for r in contract.rules if isinstance(r, Unique))]
    for key in keys:
        if key and all(map(rows.find, key)):
            return list(key)
    raise SourceError(
        f"{shown(file)} does not say which quarantined rows it corrects, and {table.name} has no key to tell by. "
        f"Keep the column {QUARANTINE_ID} of {quarantine_name(table.name)} in the file."
    )


def as_text(engine: Engine, rows: Relation) -> Relation:
    """Text is the one type that the originals of all batches can take."""
    kinds = {name: kind if name in _PLACES else STRING for name, kind in rows.columns.items()}
    return engine.select(rows.sql, {n: (engine.dialect.cast(engine.dialect.name(n), k), k) for n, k in kinds.items()})


def _numbered(engine: Engine, rows: Relation, first: int, *, keep: bool = False) -> Relation:
    """With ids from `first` on. With `keep`, a row that has a place has that as its id."""
    order = engine.names([name for name in _PLACES if name in rows.columns] or [FAILED_CHECKS])
    number = f"row_number() OVER (ORDER BY {order}) + {first - 1}"
    number = f"coalesce({order}, {number})" if keep and FAILED_CHECKS not in order else number
    values = {n: (f"t.{engine.dialect.name(n)}", kind) for n, kind in rows.columns.items() if n not in _PLACES}
    return engine.select(rows.sql, values | {QUARANTINE_ID: (engine.dialect.cast(number, INTEGER), INTEGER)})

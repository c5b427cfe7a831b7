"""The tables beside a growing one that only gain rows: its loaded files, its events and its quarantine.

Each row has a serial number, and a version's `Progress` says which numbers count. So they commit with the table, and a
rollback takes them back without writing to them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from quality_pipeline.audit.casts import same_kind
from quality_pipeline.contracts.types import INTEGER, ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import StoreError
from quality_pipeline.gate.growing.published import START_AGAIN, Published
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.names import NameMap
from quality_pipeline.stores.store import Patch, Write

SERIAL = "_qp_serial"
NOTHING = Relation("(SELECT * FROM (SELECT 1 AS one) AS t WHERE FALSE)", {})


@dataclass(frozen=True)
class Ledger:
    """A hidden table of a growing one. `count` of its rows hold for the published version, from `first` on."""

    published: Published
    name: str
    count: int
    first: int = 0

    def read(self) -> Relation | None:
        if not self.count:
            return None
        reader = self.published.reader
        stored, counting = reader.transaction.read(self.name), self.published.progress.covers(f"t.{SERIAL}")
        rows = stored and stored.where(f"{counting} AND t.{SERIAL} >= {self.first}")
        if not rows or reader.engine.count(rows) != self.count:
            raise StoreError(
                f"{self.name} has lost rows, and without them a batch of {self.published.name} could be loaded twice. "
                f"Restore it from a backup; {START_AGAIN}."
            )
        return rows

    def add(self, rows: Relation) -> Write:
        reader = self.published.reader
        values = {name: (f"t.{reader.engine.dialect.name(name)}", kind) for name, kind in rows.columns.items()}
        serial = reader.engine.dialect.cast(str(self.published.serial), INTEGER)
        rows = reader.engine.select(rows.sql, values | {SERIAL: (serial, INTEGER)})
        rows, patch = extended(reader, reader.transaction.read(self.name), rows)
        return Write(self.name, rows, patch=patch, of=self.published.name)


def extended(reader: Reader, stored: Relation | None, rows: Relation) -> tuple[Relation, Patch | None]:
    """What to write so that a table gains these rows: only them, unless its columns must change."""
    engine = reader.engine
    if not stored:
        return engine.stage(rows), None
    columns = NameMap(stored.columns)
    columns.update(rows.columns)
    if all(stored.columns.get(name) == kind for name, kind in columns.items()):
        return engine.stage(engine.pick(rows, stored.columns)), Patch()
    return engine.stage(engine.union([retyped(reader, stored, columns), rows])), None


def retyped(reader: Reader, rows: Relation, columns: Mapping[str, ColumnType]) -> Relation:
    """The rows with these columns. One that they lack, or have with values of another kind, is NULL."""
    dialect, outputs = reader.engine.dialect, {}
    for name, kind in columns.items():
        own = rows.find(name)
        value = f"t.{dialect.name(own)}" if own and same_kind(rows.columns[own], kind) else "NULL"
        outputs[name] = value if own and rows.columns[own] == kind else dialect.cast(value, kind), kind
    return reader.engine.select(rows.sql, outputs)

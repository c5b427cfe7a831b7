"""What every way of growing a table is given, and what it gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.contracts.writing import WriteMode
from quality_pipeline.engines.engine import Engine, Relation

# The column of a batch or an event that says whether it removes its key.
DELETES = "_qp_deletes"


@dataclass(frozen=True)
class Batch:
    """Rows that have passed their audit, under the table's types.

    rows:    staged, with `DELETES`, if the table has a key. Those of several files have the locator of their own.
    offered: of a whole snapshot, the keys of all its rows, the quarantined ones too.
    cursor:  the name of the cursor's column.
    """

    rows: Relation
    now: datetime
    offered: Relation | None = None
    cursor: str | None = None


@dataclass(frozen=True)
class Delta:
    """What a batch does to a table. No row is read from the table itself, which the commit changes.

    `events` are changes that leave no row, such as a delete, and that a late row must still be placed among. They have
    the key, `newest` and `DELETES`.
    """

    added: Relation
    removed: Relation | None = None
    events: Relation | None = None


class Strategy(ABC):
    """One kind of `write`, in SQL that every engine runs. `mode` spells its columns as the table does."""

    def __init__(self, engine: Engine, mode: WriteMode) -> None:
        self.engine, self.dialect, self.mode = engine, engine.dialect, mode

    @property
    def row_key(self) -> Sequence[str]:
        """The columns by which the removed rows are found in the table."""
        return self.mode.key

    def columns(self, given: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
        """The table's columns, given those of its batches."""
        return dict(given)

    @abstractmethod
    def delta(self, batch: Batch, table: Relation, events: Relation | None) -> Delta:
        """`table` has the published rows, and `events` those of all earlier batches."""

    def _value(self, column: str, row: str = "t") -> str:
        return f"{row}.{self.dialect.name(column)}"

    def _values(self, rows: Relation) -> dict[str, tuple[str, ColumnType]]:
        return {name: (self._value(name), kind) for name, kind in rows.columns.items()}


class Append(Strategy):
    """The `append` strategy: every row of the batch is added."""

    def delta(self, batch: Batch, table: Relation, events: Relation | None) -> Delta:
        return Delta(self.engine.pick(batch.rows, table.columns))

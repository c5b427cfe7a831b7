"""A growing table as it is published, and whether its contract can go on from there."""

from __future__ import annotations

from functools import cached_property

from quality_pipeline.contracts.writing import VALIDITY, WriteMode
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import StoreError
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.names import NameSet
from quality_pipeline.stores.records import Progress, Version
from quality_pipeline.stores.store import quarantine_name

START_AGAIN = "`build --full-refresh` discards the table's rows, and starts again from what its source has now"


class Published:
    """What the next batch is added to: nothing before the first one, or under --full-refresh.

    `adopted`: its rows were published by `replace`, so it has no progress yet. `serial` is the batch's number.
    """

    def __init__(self, request: Request, decision: Decision, reader: Reader) -> None:
        state, mode = decision.state, request.table.contract.write
        assert mode
        self.name, self.reader, self.mode, self._table = request.table.name, reader, mode, request.table
        self.exists = state.holds_rows and reader.exists(self.name) and not request.flags.full_refresh
        self.version = (state.version if self.exists else None) or Version()
        self.adopted = self.exists and not self.version.progress
        self.progress = self.version.progress or Progress()
        self.serial, self._altered = state.serial + 1, decision.altered

    @property
    def rows(self) -> Relation | None:
        if not self.exists:
            return None
        rows = self.reader.rows(TableInput(self._table))
        return rows if self._altered else self.reader.engine.pick(rows, self.version.types)

    @property
    def given(self) -> Relation | None:
        """The rows without the columns that a history adds."""
        rows, added = self.rows, NameSet(VALIDITY if self.mode.kind == "history" else ())
        return rows and self.reader.engine.pick(rows, {n: kind for n, kind in rows.columns.items() if n not in added})

    @property
    def quarantine(self) -> Relation | None:
        return self.reader.transaction.read(quarantine_name(self.name)) if self.version.quarantined else None

    @cached_property
    def same_layout(self) -> bool:
        return self.progress.layout == self.mode.layout

    def refuse_unfit(self) -> None:
        """Rows that were written in another way go on only if the new way could have given them."""
        if not self.exists or self.same_layout:
            return
        before = self.progress.layout[0] if self.progress.layout else "replace"
        if "history" in (before, self.mode.kind):
            was = "under other settings" if before == self.mode.kind else f"by `{before}`"
            raise StoreError(f"{self.name} was written {was}, and cannot go on so. Restore `write`; {START_AGAIN}.")
        if self.mode.key and not self._has_key(self.mode):
            raise StoreError(
                f"Not every published row of {self.name} has its own {' and '.join(self.mode.key)}, so it cannot be "
                f"merged by that. Choose another key; {START_AGAIN}."
            )

    def _has_key(self, mode: WriteMode) -> bool:
        rows, engine = self.rows, self.reader.engine
        assert rows
        if not all(map(rows.find, mode.key)):
            return False
        key = [f"t.{engine.dialect.name(rows.find(name) or name)}" for name in mode.key]
        faults = " OR ".join(["count(*) > 1", *(f"{part} IS NULL" for part in key)])
        return not engine.fetch(f"SELECT 1 FROM {rows.sql} AS t GROUP BY {', '.join(key)} HAVING {faults} LIMIT 1")

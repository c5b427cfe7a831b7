"""`merge`: the table has the newest row of each key that is not deleted."""

from __future__ import annotations

from collections.abc import Sequence

from quality_pipeline.contracts.types import INTEGER
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.matching import difference, has_key
from quality_pipeline.sources.rows import FILE
from quality_pipeline.writes.strategy import DELETES, Batch, Delta, Strategy


class Merge(Strategy):
    """A delete is remembered as an event, so that an older row cannot bring its key back."""

    def delta(self, batch: Batch, table: Relation, events: Relation | None) -> Delta:
        old = self._touched(table, batch.rows)
        applied = self._applied(batch.rows, old, events)
        added, removed = self._changes(applied, old, list(table.columns))
        return Delta(self.engine.pick(added, table.columns), removed, self._deletes(applied))

    def _touched(self, table: Relation, rows: Relation) -> Relation:
        """The table's rows that have a key of `rows`. Nothing else is read of it."""
        return self.engine.look_up(table, rows, self.mode.key)

    def _applied(self, rows: Relation, old: Relation, events: Relation | None) -> Relation:
        """Each key's newest row, unless its published row is newer, or a delete that is at least as new is known."""
        key, newest = self.mode.key, self.mode.newest
        winners = self._first(rows, key, newest or (FILE if FILE in rows.columns else key[0]))
        if newest and (events or self.engine.count(old)):
            theirs, own = self._value(newest, "o"), self._value(newest)
            winners = winners.where(f"NOT {has_key(self.dialect, old, key, f'{theirs} > {own}')}")
            winners = (
                winners.where(f"NOT {has_key(self.dialect, events, key, f'{theirs} >= {own}')}") if events else winners
            )
        return rows if winners is rows else self.engine.stage(winners)

    def _changes(self, applied: Relation, old: Relation, compared: Sequence[str]) -> tuple[Relation, Relation]:
        """The rows to add and to remove. One that equals the published row in the `compared` columns is neither."""
        staying, replaced = applied.where(f"NOT t.{DELETES}"), old.where(has_key(self.dialect, applied, self.mode.key))
        if not self.engine.count(old):  # as in a first load, which may be large
            return staying, old
        removed = self.engine.stage(difference(self.engine, replaced, staying, compared))
        return self.engine.stage(difference(self.engine, staying, replaced, compared)), removed

    def _deletes(self, applied: Relation) -> Relation | None:
        return self._as_events(applied.where(f"t.{DELETES}")) if self.mode.newest and self.mode.delete else None

    def _as_events(self, rows: Relation) -> Relation:
        return self.engine.pick(rows, {name: rows.columns[name] for name in (*self.mode.identifying, DELETES)})

    def _first(self, rows: Relation, group: Sequence[str], greatest: str) -> Relation:
        """Of each group, one row with the greatest value. These are `rows` themselves if no group repeats."""
        if not self._repeats(rows, group):
            return rows
        order = f"PARTITION BY {', '.join(map(self._value, group))} ORDER BY {self._value(greatest)} DESC"
        ranked = self.engine.select(
            rows.sql, self._values(rows) | {"_qp_rank": (f"row_number() OVER ({order})", INTEGER)}
        )
        return self.engine.pick(ranked, rows.columns, "WHERE t._qp_rank = 1")

    def _repeats(self, rows: Relation, group: Sequence[str]) -> bool:
        """Whether some group has several rows. Its hashes tell that far sooner than sorting whole rows would."""
        engine, values = self.engine, [*map(self._value, group)]
        hashed = self.dialect.key_hash(values, [rows.columns[name] for name in group])
        if not (suspect := engine.repeated(rows, hashed, engine.count(rows))):
            return False
        copies = f"GROUP BY {', '.join(values)} HAVING count(*) > 1"
        return bool(engine.fetch(f"SELECT 1 FROM {rows.sql} AS t WHERE {suspect} {copies} LIMIT 1"))

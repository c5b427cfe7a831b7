"""`history`: the table has every state that each key has been in, with the time from and up to which it held."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from quality_pipeline.contracts.types import BOOLEAN, INTEGER, TEMPORAL, TIMESTAMPTZ, ColumnType
from quality_pipeline.contracts.writing import VALID_FROM, VALID_TO, VALIDITY
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.matching import as_texts, difference, has_key, same_key
from quality_pipeline.writes.merge import Merge
from quality_pipeline.writes.strategy import DELETES, Batch, Delta

# Where a change is known from. Of two at the same time, the later in this list holds.
_SEEN, _PUBLISHED, _OFFERED, _DELETED = range(4)
_ORIGIN, _STARTS, _AT = "_qp_origin", "_qp_starts", "_qp_at"


class History(Merge):
    """What both kinds of history share. A row differs from the one before it by more than its times."""

    @property
    def row_key(self) -> Sequence[str]:
        return (*self.mode.key, VALID_FROM)

    def columns(self, given: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
        return {**given, **dict.fromkeys(VALIDITY, given[self.mode.newest] if self.mode.newest else TIMESTAMPTZ)}

    def _compared(self, batch: Batch, table: Relation) -> list[str]:
        times = (*VALIDITY, self.mode.newest, batch.cursor)
        return [name for name in table.columns if name in self.mode.key or name not in times]


class Timeline(History):
    """A history of changes that carry their time. They may come in any order, so each touched key's is laid out anew.

    A row that changed nothing is remembered as an event: a late row before it ends there.
    """

    def delta(self, batch: Batch, table: Relation, events: Relation | None) -> Delta:
        engine, old = self.engine, self._touched(table, batch.rows)
        known = events and self._touched(events, batch.rows)
        # Staged, as Spark's optimizer fails on these windows over a union.
        changes = self._first(engine.stage(self._all_changes(batch.rows, old, known)), self.mode.identifying, _ORIGIN)
        newest = self._value(self.mode.newest or "")
        in_order = f"OVER (PARTITION BY {', '.join(map(self._value, self.mode.key))} ORDER BY {newest})"
        values = self.dialect.hash(as_texts(self.dialect, changes, self._compared(batch, table)))
        state = f"CASE WHEN NOT t.{DELETES} THEN {values} END"
        starts = f"({state}) IS DISTINCT FROM (lag({state}) {in_order})"
        changes = engine.stage(engine.select(changes.sql, self._values(changes) | {_STARTS: (starts, BOOLEAN)}))

        kind = table.columns[VALID_FROM]
        validity = {VALID_FROM: (newest, kind), VALID_TO: (f"lead({newest}) {in_order}", kind)}
        spans = engine.select(changes.sql, self._values(changes) | validity, f"WHERE t.{_STARTS}")
        rows = engine.stage(engine.pick(spans, table.columns, f"WHERE NOT t.{DELETES}"))
        rowless = self._as_events(changes.where(f"t.{DELETES} OR NOT t.{_STARTS}"))
        added, removed = rows, old
        if engine.count(old):  # else all keys are new, as in a first load, and there is nothing to compare
            added, removed = (engine.stage(difference(engine, *pair)) for pair in ((rows, old), (old, rows)))
        return Delta(added, removed, difference(engine, rowless, known) if known else rowless)

    def _all_changes(self, offered: Relation, old: Relation, known: Relation | None) -> Relation:
        """What is known of the touched keys. An event that changed nothing has the values of the row it fell in."""
        newest = self.mode.newest or ""
        own = {name: value for name, value in self._values(old).items() if name not in VALIDITY}
        own[DELETES] = ("FALSE", BOOLEAN)
        parts = [(old.sql, own, _PUBLISHED, ""), (offered.sql, self._values(offered), _OFFERED, "")]
        if known:
            time = self._value(newest, "o")
            within = f"t.{VALID_FROM} <= {time} AND (t.{VALID_TO} IS NULL OR {time} < t.{VALID_TO})"
            join = f"JOIN {known.sql} AS o ON {same_key(self.dialect, self.mode.key)} AND {within} AND NOT o.{DELETES}"
            parts.append((old.sql, own | {newest: (time, old.columns[newest])}, _SEEN, join))
            parts.append((known.sql, self._values(known), _DELETED, f"WHERE t.{DELETES}"))
        return self.engine.union(
            [self.engine.select(sql, values | {_ORIGIN: (str(at), INTEGER)}, tail) for sql, values, at, tail in parts]
        )


class Snapshots(History):
    """A history of what each batch says is current. It moves forward only, as a merge into the current rows does."""

    def delta(self, batch: Batch, table: Relation, events: Relation | None) -> Delta:
        engine, dialect, key = self.engine, self.dialect, self.mode.key
        current, kind = f"t.{VALID_TO} IS NULL", table.columns[VALID_FROM]
        old = self._touched(table, batch.rows)
        applied = self._applied(batch.rows, old.where(current), events)
        opened, closing = self._changes(applied, old.where(current), self._compared(batch, table))

        time = self._value(self.mode.newest) if self.mode.newest else dialect.literal(batch.now)
        times = [engine.select(applied.sql, self._key_values(applied) | {_AT: (time, kind)})]
        times.append(
            engine.select(old.sql, self._key_values(old) | {_AT: (f"coalesce(t.{VALID_TO}, t.{VALID_FROM})", kind)})
        )
        if batch.offered:
            absent = engine.stage(table.where(f"{current} AND NOT {has_key(dialect, batch.offered, key)}"))
            closing = engine.union([closing, absent])
            times.append(self._noticed(batch, absent))
        by_key = f"GROUP BY {', '.join(map(self._value, key))}"
        latest = engine.select(engine.union(times).sql, self._key_values(old) | {_AT: (f"max(t.{_AT})", kind)}, by_key)
        join = f"JOIN {engine.stage(latest).sql} AS o ON {same_key(dialect, key)}"
        closed = engine.select(closing.sql, self._values(closing) | {VALID_TO: (f"o.{_AT}", kind)}, join)
        opened = engine.select(opened.sql, self._values(opened) | {VALID_FROM: (f"o.{_AT}", kind)}, join)
        # A row that held for no time at all has the same start as the next, so it is taken out and put back with it.
        removed = engine.stage(table.where(has_key(dialect, closing, self.row_key)))
        added = engine.union([removed.where(f"NOT {current}"), closed, opened])
        return Delta(engine.stage(engine.pick(added, table.columns)), removed, self._deletes(applied))

    def _noticed(self, batch: Batch, absent: Relation) -> Relation:
        """When each absent key ends: at the snapshot's newest time if that is after its start, else at the run's."""
        kind, start = absent.columns[VALID_FROM], f"t.{VALID_FROM}"
        run = self.dialect.cast(self.dialect.literal(batch.now), kind)
        time, join = f"greatest({run}, {start})" if kind.kind in TEMPORAL else start, ""
        if self.mode.newest:
            join = f"CROSS JOIN (SELECT max({self._value(self.mode.newest)}) AS {_AT} FROM {batch.rows.sql} AS t) AS o"
            time = f"CASE WHEN o.{_AT} > {start} THEN o.{_AT} ELSE {time} END"
        return self.engine.select(absent.sql, self._key_values(absent) | {_AT: (time, kind)}, join)

    def _key_values(self, rows: Relation) -> dict[str, tuple[str, ColumnType]]:
        return {name: (self._value(name), rows.columns[name]) for name in self.mode.key}

"""A store whose commits go no further than scratch space, so that a whole build can be tried on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.stores.records import EVERYTHING, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.slices import without
from quality_pipeline.stores.store import Change, PartitionRange, Session, Slice, Store, Write
from quality_pipeline.stores.wrapper import SessionWrapper, StoreWrapper

# So many chunks of one level are merged into one of the next, which keeps a read of many partitions a short query.
FAN_IN = 16


class PreviewStore(StoreWrapper):
    """A store as it would be after the commits made here. `session` is an open one of it, and is only read."""

    def __init__(self, store: Store, session: Session) -> None:
        super().__init__(store)
        self._session = _PreviewSession(session)
        self.capabilities = replace(store.capabilities, keeps_replaced=True)  # so that nothing is copied to be kept

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[Session]:
        engine = self._session.engine
        before = engine.timezone
        if timezone != before:
            engine.set_timezone(timezone)
        yield self._session
        if engine.timezone != before:
            engine.set_timezone(before)


@dataclass(frozen=True)
class _Chunk:
    """The staged rows of some partitions. `level` counts the merges that made it."""

    keys: frozenset[str]
    rows: Relation
    level: int = 0


@dataclass
class _Partitions:
    """The partitions of a table that commits have replaced, and their new rows."""

    slices: dict[str, Slice] = field(default_factory=dict)
    chunks: list[_Chunk] = field(default_factory=list)

    def replace(self, engine: Engine, part: Slice, rows: Relation | None) -> None:
        for index, chunk in enumerate(self.chunks):
            if part.key in chunk.keys:
                self.chunks[index] = _Chunk(
                    chunk.keys - {part.key}, without(engine.dialect, chunk.rows, [part]), chunk.level
                )
        self.slices[part.key] = part
        self.chunks += [_Chunk(frozenset([part.key]), rows)] if rows else []
        while len(last := self.chunks[-FAN_IN:]) == FAN_IN and last[0].level == last[-1].level:
            keys = frozenset(key for chunk in last for key in chunk.keys)
            merged = engine.stage(engine.union([chunk.rows for chunk in last]))
            self.chunks[-FAN_IN:] = [_Chunk(keys, merged, last[0].level + 1)]

    def over(self, engine: Engine, stored: Relation | None, wanted: PartitionRange | None) -> Relation | None:
        """The table, given what the store has of it."""
        keys = wanted.keys if wanted else list(self.slices)
        kept = stored and without(engine.dialect, stored, [self.slices[key] for key in keys if key in self.slices])
        parts = [*filter(None, [kept]), *(chunk.rows for chunk in self.chunks if not chunk.keys.isdisjoint(keys))]
        # The other chunks still give their columns.
        known = NameSet(name for part in parts for name in part.columns)
        parts += [chunk.rows.where("FALSE") for chunk in self.chunks if not NameSet(chunk.rows.columns) <= known]
        return engine.union(parts) if parts else None


class _PreviewSession(SessionWrapper):
    """A session whose commits are kept in scratch space, and laid over what the store has."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._whole = NameMap[Relation | None]()
        self._partitions = NameMap[_Partitions]()
        self._states = NameMap[dict[str | None, State]]()
        self._history = NameMap[dict[str | None, list[HistoryRow]]]()

    def tables(self) -> list[str]:
        return sorted(filter(self.exists, NameSet([*self.session.tables(), *self._whole, *self._partitions])))

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        rows = self._whole[name] if name in self._whole else self.session.table(name, wanted)
        return self._partitions[name].over(self.engine, rows, wanted) if name in self._partitions else rows

    def exists(self, name: str, key: str | None = None) -> bool:
        chunks = self._partitions[name].chunks if name in self._partitions else []
        if any(key is None or key in chunk.keys for chunk in chunks):
            return True
        return self._whole[name] is not None if name in self._whole else self.session.exists(name, key)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        own = self._states.get(table, {})
        if keys is None:
            return self.session.states(table) | own
        rest = [key for key in keys if key not in own]
        return (self.session.states(table, rest) if rest else {}) | {key: own[key] for key in keys if key in own}

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        """With the new values that a `steady` rule learns from, which is all that a build reads."""
        rows, own = self.session.history(table, wanted), self._history.get(table or "", {})
        new = (row for key in (own if wanted.keys is None else wanted.keys) for row in own.get(key, ()))
        return wanted.followed_by(rows, new)

    def commit(self, change: Change) -> None:
        writes = [replace(write, rows=write.rows and self.engine.stage(write.rows)) for write in change.writes]
        change.confirm()
        for write in [*writes, *(Write(name, None) for name in change.drops)]:
            self._write(write)
        for state in change.states:
            self._states.setdefault(state.table, {})[state.partition] = state
        for row in change.history:
            self._history.setdefault(row.table_name, {}).setdefault(row.partition_key, []).append(row)

    def _write(self, write: Write) -> None:
        if write.slice:
            self._partitions.setdefault(write.table, _Partitions()).replace(self.engine, write.slice, write.rows)
        else:
            self._whole[write.table] = write.applied_to(self.engine, self.table(write.table) if write.patch else None)
            self._partitions.pop(write.table, None)

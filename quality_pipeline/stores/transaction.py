"""The commit protocol, written once for every store: stage any number of changes, then commit them together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from quality_pipeline.contracts.types import BOOLEAN
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.names import NameMap, NameSet, folded, grouped, same_name
from quality_pipeline.stores.kept_open import close_kept
from quality_pipeline.stores.records import HistoryFilter, HistoryRow, State
from quality_pipeline.stores.slices import without
from quality_pipeline.stores.store import WAS_ADDED, Change, PartitionRange, Session, Store, Write
from quality_pipeline.stores.waiting import StoreBusy, not_waiting


class Transaction:
    """A store as it would be if the changes staged so far were committed. Nobody else sees them before `commit`.

    While it is entered it is the only writer of `tables`. With none, it only reads. Its session is opened on first use,
    and `resources` holds what must stay open for as long as that does.
    """

    def __init__(self, store: Store, tables: Iterable[str] = (), timezone: str | None = None) -> None:
        self.store, self._tables, self._timezone = store, NameSet(tables), timezone
        self.resources, self._locks = ExitStack(), ExitStack()
        self._opened: Session | None = None
        self._changes: list[Change] = []
        self._evaluated: set[int] = set()
        # By table, where its writes are: the position of the change, and that within it.
        self._written: NameMap[list[tuple[int, int]]] = NameMap()
        # The states that were read or staged, and the tables of which that is all.
        self._states: NameMap[dict[str | None, State | None]] = NameMap()
        self._complete = NameSet()

    def __enter__(self) -> Self:
        with ExitStack() as locks:
            for table in sorted(self._tables, key=folded):  # in one order everywhere, so that none can deadlock
                locks.enter_context(self.store.lock(table))
            self._locks = locks.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._locks:
            self.rollback()

    @property
    def session(self) -> Session:
        """The store as it is, without what is staged."""
        if not self._opened:
            self._opened = self.resources.enter_context(self.store.session(self._timezone, read_only=not self._tables))
        return self._opened

    @property
    def engine(self) -> Engine:
        return self.session.engine

    def read(self, table: str, wanted: PartitionRange | None = None) -> Relation | None:
        """A table, or None. The rows of partitions that are not `wanted` may be left out."""
        keys, places = set(wanted.keys) if wanted else None, self._written.get(table, [])
        needed = [at for at in places if keys is None or not (part := self._write(at).slice) or part.key in keys]
        self._evaluate(index for index, _ in needed)
        writes = [*map(self._write, needed)]
        if writes and not writes[-1].slice:
            return writes[-1].applied_to(self.engine, self.session.table(table) if writes[-1].patch else None)
        rows = self.session.table(table, wanted)
        rows = rows and without(self.engine.dialect, rows, [write.slice for write in writes if write.slice])
        parts = [part for part in (rows, *(write.rows for write in writes)) if part]
        parts = parts or [write.rows.where("FALSE") for write in self._writes(table) if write.rows][:1]
        return self.engine.union(parts) if parts else None

    def writes_to(self, table: str) -> bool:
        return table in self._written

    def exists(self, table: str, key: str | None = None) -> bool:
        """Whether the table is there and, where the store can tell, its partition."""
        staged = (w for w in self._writes(table) if w.rows and (not key or not w.slice or w.slice.key == key))
        return any(staged) or self.session.exists(table, key)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        """A table's states by partition: all of them, or those of `keys` that exist."""
        seen = self._states.setdefault(table, {})
        new = None if keys is None else [key for key in keys if key not in seen]
        if table not in self._complete and new != []:
            stored = self.session.states(table, new)  # perhaps under the name in another letter case
            seen |= dict.fromkeys(new or ()) | {
                k: replace(s, table=table) for k, s in stored.items() if not seen.get(k)
            }
            self._complete = NameSet([*self._complete, table]) if keys is None else self._complete
        return {key: state for key in (seen if keys is None else keys) if (state := seen.get(key))}

    def prefetch(self, places: Iterable[tuple[str, str | None]]) -> None:
        """Read the states of these tables and partitions in a few queries, rather than in one each."""
        by_table = grouped(places, lambda place: place[0])
        whole = [name for name, own in by_table.items() if name not in self._states and not any(k for _, k in own)]
        found = grouped(self.session.states_of(whole), lambda state: state.table)
        for name in whole:
            self._states[name] = {state.partition: replace(state, table=name) for state in found.get(name, ())}
        self._complete = NameSet([*self._complete, *whole])
        for name, own in by_table.items():
            self.states(name, [None, *(key for _, key in own if key)])

    def history(self, table: str, wanted: HistoryFilter) -> list[HistoryRow]:
        """Some of a table's history, oldest first."""
        staged = (row for change in self._changes for row in change.history if row.table_name == folded(table))
        return wanted.followed_by(self.session.history(table, wanted), staged)

    def lock_if_free(self, tables: Iterable[str]) -> bool:
        """Become the writer of these too, unless that would mean waiting, which could now deadlock."""
        try:
            with not_waiting():
                for table in NameSet(tables) - self._tables:
                    self._locks.enter_context(self.store.lock(table))
                    self._tables = NameSet([*self._tables, table])
                    self._forget(table)
        except StoreBusy:
            return False
        return True

    def refresh(self) -> None:
        """Forget the states that others may have changed since they were read."""
        for table in () if self.store.capabilities.exclusive else NameSet(self._states) - self._tables:
            self._forget(table)

    def stage(self, change: Change) -> None:
        """Add to the commit. If a table is found gone, the records no longer say that its partitions are published."""
        written = NameSet(write.table for write in change.writes)
        gone = [name for name in NameSet(s.table for s in change.states) & written if not self.exists(name)]
        lost = [state.unpublished() for name in gone for state in self.states(name).values() if state.holds_rows]
        self._add(replace(change, states=[*lost, *change.states]))

    @property
    def staged(self) -> int:
        """The number of changes."""
        return len(self._changes)

    def keep_first(self, count: int) -> None:
        """Take all later changes out of the commit again."""
        changes, evaluated = self._changes[:count], self._evaluated.intersection(range(count))
        self._clear()
        self._evaluated = evaluated
        for change in changes:
            self._add(change)

    def next_table(self, timezone: str | None) -> None:
        """Go on with SQL in this zone. What is staged is evaluated first, as later changes must not alter it."""
        self._evaluate(range(len(self._changes)))
        self.use_timezone(timezone)

    def use_timezone(self, timezone: str | None) -> None:
        """The same, but staged rows are evaluated only when they are read or the zone changes."""
        if self._opened and timezone != self._timezone:
            self._evaluate(range(len(self._changes)))
            self.engine.set_timezone(timezone)
        self._timezone = timezone

    def pause(self) -> None:
        """Let others at the store until it is next used, unless staged rows need the session."""
        if not any(change.writes for change in self._changes):
            self._close()
            close_kept()

    def commit(self, *, independent: bool = False) -> None:
        """`independent`: no change's rows read a table that another writes, so none need be evaluated beforehand."""
        if any(change.states for change in self._changes):
            if self._changes[1:] and not independent:
                self.next_table(self._timezone)
            states = {(folded(s.table), s.partition): s for change in self._changes for s in change.states}
            self.session.commit(
                Change(
                    [own for change in self._changes for write in change.writes for own in self._keeping(write)],
                    list(states.values()),
                    [row for change in self._changes for row in change.history],
                    [guard for change in self._changes for guard in change.guards],
                    [name for change in self._changes for name in change.drops],
                )
            )
        self.rollback()

    def rollback(self) -> None:
        """Forget what is staged and close the session. The locks stay."""
        self._clear()
        self._close()

    def _clear(self) -> None:
        self._changes, self._evaluated, self._written = [], set(), NameMap()
        self._states, self._complete = NameMap(), NameSet()

    def _forget(self, table: str) -> None:
        self._states.pop(table, None)
        self._complete = NameSet(name for name in self._complete if not same_name(name, table))

    def _add(self, change: Change) -> None:
        for position, write in enumerate(change.writes):
            self._written.setdefault(write.table, []).append((len(self._changes), position))
        self._changes.append(change)
        for state in change.states:
            self._states.setdefault(state.table, {})[state.partition] = state

    def _evaluate(self, changes: Iterable[int]) -> None:
        for index in (index for index in changes if index not in self._evaluated):
            change = self._changes[index]
            writes = [replace(write, rows=write.rows and self.engine.stage(write.rows)) for write in change.writes]
            self._changes[index] = replace(change, writes=writes)
            self._evaluated.add(index)

    def _close(self) -> None:
        self._opened = None
        self.resources.close()

    def _keeping(self, write: Write) -> list[Write]:
        """The write, after one that copies the rows that it replaces if the store cannot keep them by itself."""
        if write.patch:
            return self._patching(write)
        if not write.keep_as or self.store.capabilities.keeps_replaced:
            return [write]
        rows = self.session.table(write.table)
        if rows and write.slice:
            rows = rows.where(write.slice.condition(self.engine.dialect))
        return [
            *([Write(write.keep_as, self.engine.stage(rows), of=write.table)] if rows else []),
            replace(write, keep_as=None),
        ]

    def _patching(self, write: Write) -> list[Write]:
        """Of a patch, only the rows that it adds and removes are kept."""
        engine, kept = self.engine, []
        if write.keep_as and write.patch:
            sides = [(rows, flag) for rows, flag in ((write.rows, "TRUE"), (write.patch.removed, "FALSE")) if rows]
            own = {name: (engine.dialect.name(name), kind) for name, kind in sides[0][0].columns.items()}
            both = engine.union([engine.select(rows.sql, own | {WAS_ADDED: (flag, BOOLEAN)}) for rows, flag in sides])
            kept.append(Write(write.keep_as, both, of=write.table))
        if not self.store.capabilities.patches:
            rows = write.applied_to(engine, self.session.table(write.table))
            write = replace(write, rows=rows and engine.stage(rows), patch=None)
        return [*kept, replace(write, keep_as=None)]

    def _writes(self, table: str) -> list[Write]:
        return [*map(self._write, self._written.get(table, ()))]

    def _write(self, at: tuple[int, int]) -> Write:
        return self._changes[at[0]].writes[at[1]]

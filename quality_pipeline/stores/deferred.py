"""`--defer`: a schema that reads the tables which it lacks from another, and never writes to that one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import StoreError
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import Change, OutsideTable, PartitionRange, Session, Store
from quality_pipeline.stores.wrapper import SessionWrapper, StoreWrapper, session_or_empty


class DeferredStore(StoreWrapper):
    """A store that takes those of `tables` that it lacks from the `default` one, records and all."""

    def __init__(self, store: Store, default: Store, tables: Iterable[str]) -> None:
        super().__init__(store)
        self._default, self._tables = default, NameSet(tables)

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[DeferredSession]:
        with ExitStack() as stack:
            own = session_or_empty(self.store, timezone) if read_only else self.store.session(timezone)
            session, default = stack.enter_context(own), stack.enter_context(session_or_empty(self._default, timezone))
            yield DeferredSession(session, default, self._tables, self.capabilities.shared_relations)

    def exists(self) -> bool:
        return self.store.exists() or self._default.exists()

    def lock(self, table: str) -> AbstractContextManager[object]:
        return self.store.lock(table)


class DeferredSession(SessionWrapper):
    """An open deferred store. With `in_place` it reads the default one's relations as they are, else copies."""

    def __init__(self, session: Session, default: Session, tables: Iterable[str], in_place: bool) -> None:
        super().__init__(session)
        self._default, self._tables, self._in_place = default, NameSet(tables), in_place
        self._lacking = NameMap[bool]()

    def deferring(self, tables: Iterable[str]) -> DeferredSession:
        """The same session, for other tables."""
        return DeferredSession(self.session, self._default, tables, self._in_place)

    def tables(self) -> list[str]:
        return sorted(NameSet([*self.session.tables(), *filter(self._defers, self._default.tables())]))

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        if not self._defers(name):
            return self.session.table(name, wanted)
        rows = self._default.table(name, wanted)
        return rows and self._readable(rows)

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        """Others write such a table, so it is deferred even where this schema records its audit."""
        try:
            return self.session.outside(name, typed)
        except StoreError:
            found = self._default.outside(name, typed)
            return replace(found, relation=found.relation and self._readable(found.relation))

    def exists(self, name: str, key: str | None = None) -> bool:
        return (self._default if self._defers(name) else self.session).exists(name, key)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return (self._default if self._defers(table) else self.session).states(table, keys)

    def commit(self, change: Change) -> None:
        self.session.commit(replace(change, states=[state for state in change.states if not self._defers(state.table)]))

    def _defers(self, name: str) -> bool:
        if name in self._tables and name not in self._lacking:
            self._lacking[name] = not self.session.exists(name)
        return self._lacking.get(name, False)

    def _readable(self, rows: Relation) -> Relation:
        return rows if self._in_place else self.engine.bring(self._default.engine, rows)

"""The `sensitive` marks that a store records, for its tables, their quarantines and the views over them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QueryError
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.stores.records import Version
from quality_pipeline.stores.store import Session, kept_name, quarantine_name

_VIEWS = {
    "duckdb": "SELECT view_name, sql FROM duckdb_views() WHERE NOT internal AND NOT temporary",
    "sqlite": "SELECT name, sql FROM sqlite_master WHERE type = 'view'",
    "postgres": "SELECT relname, pg_get_viewdef(oid) FROM pg_class WHERE relkind IN ('v', 'm') "
    "AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)",
}
_MAX_VIEWS, _LIMIT = 1_000_000, TimeLimit(600)


@dataclass(frozen=True)
class Marks:
    """What a store knows of a table: its columns in order, and which are sensitive. With `everything`, any may be."""

    columns: Sequence[str] = ()
    sensitive: Sequence[str] = ()
    everything: bool = False

    @classmethod
    def of(cls, version: Version | None) -> Marks:
        return cls(list(version.columns), version.sensitive) if version else cls()

    @property
    def any(self) -> bool:
        return self.everything or bool(self.sensitive)

    def among(self, columns: Iterable[str]) -> NameSet:
        """Those of the columns that are sensitive."""
        marked = NameSet(self.sensitive)
        return NameSet(name for name in columns if self.everything or name in marked)


class StoreMarks:
    """Looks up marks for code that has a store but no pipeline. Where the records cannot be read, all is sensitive."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def of_table(self, name: str) -> Marks:
        """The name may carry a schema. Every column of a view over a sensitive table counts."""
        name = name.rpartition(".")[2].strip('"')
        try:
            marks = self.of_own(name)
            if self._owner(name) and not marks.columns:  # its rows may have their cells swapped
                return Marks(everything=self._reaches_marks([name]))
            if not marks.any and name in self._views:
                return Marks(marks.columns, everything=self._reaches_marks([name]))
        except QueryError:
            return Marks(everything=True)
        return marks

    def read_by(self, sql: str) -> bool:
        """Whether a query names a table with sensitive columns, its quarantine, or a view over either."""
        try:
            return self._reaches_marks(_words(sql))
        except QueryError:
            return True

    def _reaches_marks(self, names: Iterable[str]) -> bool:
        pending, seen = list(names), NameMap[None]()
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen[name] = None
            if name in self._tables and self.of_own(name).any:
                return True
            pending += [*self._views.get(name, ()), *filter(None, [self._owner(name)])]
        return False

    def of_own(self, name: str) -> Marks:
        """Those of a table that a pipeline publishes."""
        state = self._session.states(name, [None]).get(None)
        return Marks.of(state.version if state else None)

    def _owner(self, name: str) -> str | None:
        """The table whose quarantine or earlier version this would be."""
        suffix = quarantine_name("")
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
        kept = re.fullmatch(kept_name("(.+)", 0).replace("0", r"\d+"), name, re.IGNORECASE)
        return kept[1] if kept else None

    @cached_property
    def _tables(self) -> NameSet:
        return NameSet(self._session.tables())

    @cached_property
    def _views(self) -> NameMap[list[str]]:
        """The names in each view's definition. Without a catalog to ask, any table of others' may be a view of all."""
        session, views = self._session, NameMap[list[str]]()
        if query := _VIEWS.get(session.native_dialect):
            in_engine = session.native_dialect == session.engine.dialect.sqlglot
            rows = session.engine.fetch(query) if in_engine else session.run_native(query, _MAX_VIEWS, _LIMIT).rows
            for name, definition in rows:
                views[name] = [*views.get(name, ()), *_words(definition or "")]
        else:
            own = [name for name in self._tables if self.of_own(name).columns]
            views.update({name: own for name in self._tables if name not in own and not self._owner(name)})
        return views


def _words(sql: str) -> list[str]:
    return [*re.findall(r"\w+", sql), *re.findall(r'"([^"]+)"', sql)]

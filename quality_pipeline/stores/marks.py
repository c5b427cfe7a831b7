"""The `sensitive` marks that a store records, for its tables, their quarantines and the views over them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QueryError
from quality_pipeline.names import NameMap, NameSet, folded
from quality_pipeline.stores.record_format import load_state
from quality_pipeline.stores.records import STATE_TABLE, Version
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
        name = name.replace('"', "")
        bare = name.rpartition(".")[2]
        try:
            marks = self._of_schema(name) or self.of_own(bare)
            derived = (self._owner(bare) and not marks.columns) or (not marks.any and bare in self._views)
            if derived:  # a quarantine's rows may have their cells swapped, and a view may rename
                return Marks(marks.columns, everything=self._reaches_marks([name, bare]))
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
            if (self._of_schema(name) or (self.of_own(name) if name in self._tables else Marks())).any:
                return True
            pending += [*self._views.get(name, ()), *filter(None, [self._owner(name)])]
        return False

    def of_own(self, name: str) -> Marks:
        """Those of a table that a pipeline publishes."""
        state = self._session.states(name, [None]).get(None)
        return Marks.of(state.version if state else None)

    def _of_schema(self, name: str) -> Marks | None:
        """Those of `schema.table`, if that schema has records of its own."""
        *_, schema, table = ("", *name.split("."))
        if not schema or not (spelt := self._schemas.spelling(schema)):
            return None
        engine = self._session.engine
        wanted = f"table_name = {engine.dialect.text(folded(table))} AND partition_key = ''"
        rows = engine.fetch(f"SELECT state FROM {engine.dialect.name(spelt)}.{STATE_TABLE} WHERE {wanted}")
        return Marks.of(load_state(rows[0][0]).version) if rows else None

    @cached_property
    def _schemas(self) -> NameSet:
        if self._session.native_dialect not in ("duckdb", "postgres"):
            return NameSet()
        rows = self._session.engine.fetch(f"SELECT schemaname FROM pg_tables WHERE tablename = '{STATE_TABLE}'")
        return NameSet(schema for (schema,) in rows)

    def _owner(self, name: str) -> str | None:
        """The table whose quarantine or earlier version this would be."""
        suffix = quarantine_name("")
        if folded(name).endswith(suffix):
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
    """Whatever in the SQL may name a table, alone or after its schema."""
    dotted = re.findall(r'(?=\b(\w+)"?\s*\.\s*"?(\w+))', sql)
    return [*map(".".join, dotted), *re.findall(r"\w+", sql), *re.findall(r'"([^"]+)"', sql)]

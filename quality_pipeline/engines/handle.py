"""`qp.Table`: a table that stays in its engine, so that questions about it are asked in SQL."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError, did_you_mean
from quality_pipeline.names import NameMap, same_name

if TYPE_CHECKING:
    import pandas as pd

    from quality_pipeline.engines.select import Select


class OpenTables(NamedTuple):
    """An open engine, and the rows there behind each name that SQL may use."""

    engine: Engine
    find: Callable[[str], Relation]


class Table:
    """A handle on rows that are not in memory. Its SQL is DuckDB's dialect, translated for the engine.

    A function gets one for a parameter annotated `qp.Table`; `Store.table` gives one on a published table.
    """

    def __init__(self, name: str, enter: Callable[[], AbstractContextManager[OpenTables]]) -> None:
        self.name, self._enter = name, enter

    @classmethod
    def among(cls, name: str, engine: Engine, tables: Mapping[str, Relation]) -> Table:
        """One of `tables`, for as long as their engine is open. Its SQL can read the others too."""
        known = NameMap(tables)

        def find(table: str) -> Relation:
            if table not in known:
                raise QueryError(f"SQL reads only the tables that its function takes. {did_you_mean(table, tables)}")
            return known[table]

        return cls(name, lambda: nullcontext(OpenTables(engine, find)))

    @contextmanager
    def opened(self) -> Iterator[tuple[Engine, Relation]]:
        with self._enter() as (engine, find):
            yield engine, find(self.name)

    @property
    def columns(self) -> dict[str, str]:
        """Each column's type, as a contract spells it."""
        with self.opened() as (_, rows):
            return {name: str(kind) for name, kind in rows.columns.items()}

    def __len__(self) -> int:
        with self.opened() as (engine, rows):
            return engine.count(rows)

    def read(self) -> pd.DataFrame:
        """All of the rows, in memory."""
        from quality_pipeline.engines.frames import to_pandas

        with self.opened() as (engine, rows):
            return to_pandas(engine.collect(rows, self.name))

    def sql(self, query: str) -> pd.DataFrame:
        """The result of one SELECT, in which the table goes by its `name`."""
        return self.select(query).read()

    def select(self, query: str) -> Table:
        """As `sql`, but the result stays in the engine."""
        from quality_pipeline.engines.select import parse_select

        try:
            return self._selecting(parse_select(query))
        except ValueError as error:
            raise QueryError(f"Cannot query {self.name}: {error}") from None

    def where(self, condition: str) -> Table:
        """The rows for which a SQL condition is true. A check can return them as its failing rows."""
        return self.select(f"SELECT * FROM {DUCKDB.name(self.name)} WHERE ({condition}\n)")

    def _selecting(self, query: Select) -> Table:
        from quality_pipeline.engines.select import bind

        @contextmanager
        def enter() -> Iterator[OpenTables]:
            with self._enter() as (engine, find):
                rows = bind(query, {name: find(name) for name in query.inputs}, engine)
                yield OpenTables(engine, lambda name: rows if same_name(name, self.name) else find(name))

        return Table(self.name, enter)

    def __repr__(self) -> str:
        return f"<Table {self.name}>"

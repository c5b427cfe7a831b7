"""Raw rows: what every reader gives to the audit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from quality_pipeline.engines.engine import Engine, Relation

# Columns that say where a row came from. Samples show them without the `_qp`.
FILE, LINE, ROW = "_qp_file", "_qp_line", "_qp_row"
LOCATORS = (FILE, LINE, ROW)


@dataclass(frozen=True)
class Rows:
    """A relation with the input's columns and any of `LOCATORS`, which sort into the input's order.

    text:       the string columns that the contract's types parse, rather than compare with their own type.
    origin:     a FROM clause by which a user can reach the same rows in the same engine, for the failing rows' SQL.
    delimiters: each delimited file's separator, by its `FILE` value. It decides what a comma in a number means.
    iso_dates:  ISO 8601 is read even where a column has a `format`, as a workbook's date cells are spelt so.
    once:       the relation can be scanned only once, by `Engine.stage`.
    sensitive:  the columns that the store which they come from records as sensitive.
    reopen:     the same files as another engine reads them by itself, or None if it cannot.
    """

    engine: Engine
    relation: Relation
    text: frozenset[str] = frozenset()
    origin: str | None = None
    delimiters: Mapping[str, str] = field(default_factory=dict)
    iso_dates: bool = False
    once: bool = False
    sensitive: Sequence[str] = ()
    reopen: Callable[[Engine], Rows | None] = lambda engine: None

    def on_this_machine(self) -> Rows:
        """The rows in DuckDB, which alone can parse their text."""
        return replace(self, engine=self.engine.local, relation=self.engine.local.bring(self.engine, self.relation))

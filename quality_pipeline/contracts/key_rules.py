"""Rules that compare a row's key with other rows: those of its own table, or of a parent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from quality_pipeline.contracts.row_rules import CountingRule
from quality_pipeline.contracts.rule import Declared, Scope


@dataclass(frozen=True, kw_only=True)
class KeyRule(CountingRule):
    """A rule about a key, which is made of the columns in `parts`."""

    parts: tuple[str, ...]

    @property
    def subjects(self) -> tuple[str, ...]:
        return self.parts


@dataclass(frozen=True, kw_only=True)
class Unique(KeyRule):
    """`unique`: no two rows share a key. A wholly missing key is skipped; otherwise missing parts are equal."""

    options = ("where", "tolerance", "keep")
    keep_first: bool = False

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any] | None:
        if declared.column and not declared.value.flag():
            return None
        keep = declared.options["keep"].choice(("first", "none")) if "keep" in declared.options else "none"
        parts = (declared.column,) if declared.column else declared.value.texts()
        return {"parts": tuple(dict.fromkeys(parts)), "keep_first": keep == "first"}

    @property
    def promise(self) -> str:
        return f"no two rows share their {' and '.join(self.parts)}"

    @property
    def violation_phrase(self) -> str:
        return f"share their {' and '.join(self.parts)} with {'an earlier' if self.keep_first else 'another'} row"

    def judged(self, scope: Scope) -> list[str]:
        return [f"({' OR '.join(super().judged(scope))})"]


@dataclass(frozen=True, kw_only=True)
class References(KeyRule):
    """`references`: every key is in a parent table. A row with a missing key part is skipped."""

    table: str
    to: tuple[str, ...]

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        if declared.column:
            table, _, column = declared.value.text().partition(".")
            if not table or not column:
                declared.value.fail("name the parent's table and column, as in customers.customer_id.")
            return {"parts": (declared.column,), "table": table, "to": (column,)}
        keys = declared.value.mapping(("columns", "table", "to"), required=("columns", "table"))
        parts = keys["columns"].texts()
        to = keys["to"].texts() if "to" in keys else parts
        if len(to) != len(parts):
            keys["to"].fail(f"give as many columns as `columns` has: {len(parts)}.")
        return {"parts": parts, "table": keys["table"].text(), "to": to}

    @property
    def promise(self) -> str:
        return f"every {' and '.join(self.parts)} is in {self.table} ({', '.join(self.to)})"

    @property
    def violation_phrase(self) -> str:
        return f"have no match in {self.table} ({', '.join(self.to)})"

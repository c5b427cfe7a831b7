"""Rules that compare a row's key with other rows: those of its own table, or of a parent."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from quality_pipeline.contracts.row_rules import CountingRule
from quality_pipeline.contracts.rule import Declared, Scope, parse_expression
from quality_pipeline.errors import ContractError

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression


@dataclass(frozen=True, kw_only=True)
class KeyRule(CountingRule):
    """A rule about a key, which is made of the columns in `parts`."""

    parts: tuple[str, ...]

    @property
    def subjects(self) -> tuple[str, ...]:
        return self.parts


@dataclass(frozen=True, kw_only=True)
class Unique(KeyRule):
    """The `unique` rule: no two rows share a key. A wholly missing key is skipped; else missing parts are equal.

    `expressions` has those of the parts that are SQL, such as `lower(email)`.
    """

    options = ("where", "tolerance", "keep")
    keep_first: bool = False
    expressions: Mapping[str, Expression] = field(default_factory=dict, compare=False)

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any] | None:
        if declared.column and not declared.value.flag():
            return None
        keep = declared.options["keep"].choice(("first", "none")) if "keep" in declared.options else "none"
        parts = (declared.column,) if declared.column else declared.value.texts()
        expressions = {}
        for node in () if declared.column else declared.value.items():
            if node.text() not in declared.types and re.search(r"(?i)[-+*/%|:(\[]|^case ", node.text()):
                with suppress(ContractError):  # it may be the name of a column that is not declared
                    expressions[node.text()] = parse_expression(node)
        return {"parts": tuple(dict.fromkeys(parts)), "keep_first": keep == "first", "expressions": expressions}

    def given(self, columns: Container[str]) -> Self:
        """For a table with these columns: a part that names one, such as `first-name`, is no expression."""
        return replace(self, expressions={part: sql for part, sql in self.expressions.items() if part not in columns})

    @property
    def subjects(self) -> tuple[str, ...]:
        read = (self.expressions[part].columns if part in self.expressions else (part,) for part in self.parts)
        return tuple(dict.fromkeys(name for names in read for name in names))

    @property
    def is_volatile(self) -> bool:
        return super().is_volatile or any(sql.is_volatile for sql in self.expressions.values())

    def key_values(self, scope: Scope) -> list[str]:
        """The SQL of each part, which is NULL where that is missing."""
        computed = self.expressions
        return [scope.expression(computed[part]) if part in computed else scope.or_null(part) for part in self.parts]

    @property
    def promise(self) -> str:
        return f"no two rows share their {' and '.join(self.parts)}"

    @property
    def violation_phrase(self) -> str:
        return f"share their {' and '.join(self.parts)} with {'an earlier' if self.keep_first else 'another'} row"

    def judged(self, scope: Scope) -> list[str]:
        present = [f"{value} IS NOT NULL" for value in self.key_values(scope)] if self.expressions else None
        return [f"({' OR '.join(present or super().judged(scope))})"]


@dataclass(frozen=True, kw_only=True)
class References(KeyRule):
    """The `references` rule: every key is in a parent table. A row with a missing key part is skipped."""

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

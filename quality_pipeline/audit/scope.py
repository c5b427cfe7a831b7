"""A conformed table's columns as SQL, for rules to build on. The table's alias is always `t`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from quality_pipeline.audit.conform import Binding, is_present
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.rule import EvaluationTime
from quality_pipeline.contracts.types import FLOAT, STRING, TIMESTAMPTZ, ColumnType, Value
from quality_pipeline.engines.dialect import DUCKDB, Dialect
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import QueryError, did_you_mean
from quality_pipeline.names import NameMap

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression


@dataclass(frozen=True)
class Columns:
    """The columns that rules write their SQL about. With `over_input` it reads the input, so that a user can run it."""

    dialect: Dialect
    bindings: NameMap[Binding]
    unusable: NameMap[str]
    over_input: bool = False
    time: EvaluationTime = field(default_factory=lambda: EvaluationTime(datetime.now(UTC)))

    @classmethod
    def of(cls, dialect: Dialect, stored: Relation) -> Columns:
        """Those of a table that has its types already."""
        bindings = (Binding(name, name, kind, kind, f"t.{dialect.name(name)}") for name, kind in stored.columns.items())
        return cls(dialect, NameMap((binding.name, binding) for binding in bindings), NameMap())

    @property
    def usable(self) -> list[str]:
        return list(self._by_spelling)

    def published(self) -> Columns:
        """The same columns in a table that holds no originals."""
        return replace(self, bindings=NameMap((key, replace(b, original=None)) for key, b in self.bindings.items()))

    def binding(self, column: str) -> Binding:
        if binding := self._by_spelling.get(column):
            return binding
        if column in self.unusable:
            raise QueryError(self.unusable[column])
        if not (binding := self.bindings.get(column)):
            names = (binding.name for binding in self.bindings.values())
            raise QueryError(f"There is no column `{column}`. {did_you_mean(column, names)}")
        return binding

    @cached_property
    def _by_spelling(self) -> dict[str, Binding]:
        """The usable columns under the names that most rules give them, as each rule looks up its own many times."""
        return {binding.name: binding for binding in self.bindings.values() if binding.name not in self.unusable}

    def type(self, column: str) -> ColumnType:
        return self.binding(column).type

    def value(self, column: str) -> str:
        """The value as it would be published, NaN and empty text included."""
        binding = self.binding(column)
        if self.over_input:
            return f"({binding.value})" if binding.original else binding.value
        return f"t.{self.dialect.name(binding.name)}"

    def or_null(self, column: str) -> str:
        """The value, with every form of missing as NULL."""
        kind, value = self.type(column), self.value(column)
        return f"CASE WHEN {self.present(column)} THEN {value} END" if kind in (STRING, FLOAT) else value

    def present(self, column: str) -> str:
        return is_present(self.dialect, self.value(column), self.type(column))

    def missing(self, column: str) -> str:
        value, kind = self.value(column), self.type(column)
        if kind == STRING:
            return f"({value} IS NULL OR {self.dialect.is_blank(value)})"
        return f"({value} IS NULL OR {self.dialect.is_nan(value)})" if kind == FLOAT else f"{value} IS NULL"

    def mistyped(self, column: str) -> str:
        """True where something came in that could not take the column's type."""
        binding = self.binding(column)
        if not binding.can_fail:
            return "FALSE"
        original = self.dialect.name((binding.source if self.over_input else binding.original) or "")
        came = is_present(self.dialect, f"t.{original}", binding.found, binding.gaps)
        return f"({self.value(column)} IS NULL AND {came})"

    def well_typed(self, columns: Iterable[str]) -> list[str]:
        return [f"NOT {self.mistyped(column)}" for column in columns if self.binding(column).can_fail]

    def literal(self, value: Value, column: str) -> str:
        literal = self.dialect.literal(value)
        return self.dialect.cast(literal, TIMESTAMPTZ) if self.type(column) == TIMESTAMPTZ else literal

    def is_in(self, column: str, literals: Sequence[str]) -> str:
        return self.dialect.is_in(self.value(column), self.type(column), literals)

    def matches(self, column: str, pattern: str) -> str:
        return self.dialect.matches(self._text(column), pattern)

    def length(self, column: str) -> str:
        return f"length({self._text(column)})"

    def longer(self, column: str, characters: int) -> str:
        return self.dialect.longer(self._text(column), characters)

    def _text(self, column: str) -> str:
        kind = self.type(column)
        if kind.kind not in ("string", "integer", "null"):  # only these have one spelling
            raise QueryError(f"This rule applies to text, and {column} holds {kind}.")
        return self.value(column) if kind == STRING else self.dialect.cast(self.value(column), STRING)

    def expression(self, expression: Expression) -> str:
        def resolve(column: str) -> tuple[str, str]:
            kind = self.type(column)
            return ("NULL" if kind.kind == "null" else self.or_null(column)), DUCKDB.type(kind)

        return self.dialect.expression(expression, resolve)


def all_of(conditions: Iterable[str]) -> str:
    return " AND ".join(condition for condition in conditions if condition != "TRUE") or "TRUE"


def in_window(dialect: Dialect, value: str, kind: ColumnType, window: Window, timezone: str) -> str:
    """A condition that is true for values within a partition."""
    return dialect.in_range(value, *window.bounds(kind, timezone))

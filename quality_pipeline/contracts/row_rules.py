"""Rules that judge each row by itself. A row whose value is missing is judged by `required` alone."""

from __future__ import annotations

import operator
import re
import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.moments import Moment
from quality_pipeline.contracts.rule import Declared, Rule, Scope, parse_expression
from quality_pipeline.contracts.types import KINDS, ORDERED, TEMPORAL, ColumnType, Value
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression

# key: (the SQL operator that breaks the bound, Python's that keeps it, the words for keeping and for breaking it)
BOUNDS = {
    "min": ("<", operator.ge, "at least", "below"),
    "max": (">", operator.le, "at most", "above"),
    "above": ("<=", operator.gt, "above", "not above"),
    "below": (">=", operator.lt, "below", "not below"),
}


@dataclass(frozen=True, kw_only=True)
class CountingRule(Rule):
    """A rule whose verdict is a count of the rows that violate it."""

    @property
    @abstractmethod
    def violation_phrase(self) -> str:
        """What the violating rows do, to complete "2 of 120 rows ..."."""

    def judged(self, scope: Scope) -> list[str]:
        """The conditions under which a row is judged, apart from `where`."""
        return [scope.present(column) for column in self.subjects]


@dataclass(frozen=True, kw_only=True)
class RowRule(CountingRule):
    """A rule that is one SQL condition on each row."""

    column: str

    @abstractmethod
    def violates(self, scope: Scope) -> str:
        """True for a judged row that breaks the rule."""


@dataclass(frozen=True, kw_only=True)
class ValueRule(RowRule):
    """A rule that fits some types only."""

    fits: ClassVar[tuple[str, ...]]

    @classmethod
    def declared_type(cls, key: str, declared: Declared) -> ColumnType | None:
        kind = declared.types.get(declared.column or "")
        if kind and kind.kind not in cls.fits:
            declared.value.fail(f"`{key}` does not apply to a {kind} column, only to {', '.join(cls.fits)}.")
        return kind

    def literal(self, scope: Scope, term: str | Moment) -> str:
        return "NULL" if scope.type(self.column).kind == "null" else scope.literal(self.value(scope, term), self.column)

    def value(self, scope: Scope, term: str | Moment) -> Value:
        """What a term of the rule means beside its column."""
        kind = scope.type(self.column)
        if kind.kind not in self.fits:
            raise QueryError(f"`{self.key}` does not apply to {self.column}, which holds {kind}. Give it a `type`.")
        try:
            return kind.value(term) if isinstance(term, str) else term.value(kind, scope.time)
        except ValueError as error:
            raise QueryError(f"{self.column} holds {kind}, and {error}") from None


@dataclass(frozen=True, kw_only=True)
class Required(RowRule):
    """The `required` rule: the value is not NULL, NaN, NaT or empty text."""

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any] | None:
        return {} if declared.value.flag() else None

    @property
    def promise(self) -> str:
        return f"{self.column} is never missing"

    @property
    def violation_phrase(self) -> str:
        return f"have no {self.column}"

    def judged(self, scope: Scope) -> list[str]:
        return []

    def violates(self, scope: Scope) -> str:
        return scope.missing(self.column)


@dataclass(frozen=True, kw_only=True)
class Bound(ValueRule):
    """A rule `min`, `max`, `above` or `below`: the value is on the right side of a bound."""

    fits = ORDERED
    bound: str
    relative: Moment | None = None

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        kind = cls.declared_type(key, declared)
        relative = declared.value.parsed(Moment.relative) if not kind or kind.kind in TEMPORAL else None
        if kind and not relative:
            declared.value.parsed(kind.value)
        return {"bound": declared.value.text(), "relative": relative}

    @property
    def is_volatile(self) -> bool:
        return bool(self.relative) or super().is_volatile

    @property
    def promise(self) -> str:
        return f"{self.column} is {BOUNDS[self.key][2]} {self.bound}"

    @property
    def violation_phrase(self) -> str:
        return f"are {BOUNDS[self.key][3]} {self.bound}"

    def violates(self, scope: Scope) -> str:
        return self._broken_by(scope.value(self.column), scope)

    def violated_by_extreme(self, scope: Scope) -> str:
        """An aggregate that is true if any row breaks the rule. NaN, which sorts last, can also make it true."""
        extreme = "min" if self.key in ("min", "above") else "max"
        return self._broken_by(f"{extreme}({scope.value(self.column)})", scope)

    def _broken_by(self, value: str, scope: Scope) -> str:
        return f"{value} {BOUNDS[self.key][0]} {self.literal(scope, self.relative or self.bound)}"


@dataclass(frozen=True, kw_only=True)
class Allowed(ValueRule):
    """The `allowed` rule: the value is one of a list."""

    fits = KINDS
    values: tuple[str, ...]

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        if not isinstance(declared.value.value, list):
            declared.value.fail("expected a list, as in [open, paid].")
        if kind := cls.declared_type(key, declared):
            for item in declared.value.items():
                item.parsed(kind.value)
        return {"values": declared.value.texts()}

    @property
    def promise(self) -> str:
        return f"{self.column} is one of {len(self.values)} allowed values"

    @property
    def violation_phrase(self) -> str:
        return "have a value that is not allowed"

    def violates(self, scope: Scope) -> str:
        return f"NOT {scope.is_in(self.column, [self.literal(scope, text) for text in self.values])}"


@dataclass(frozen=True, kw_only=True)
class Forbidden(Allowed):
    """The `forbidden` rule: the value is none of a list."""

    @property
    def promise(self) -> str:
        return f"{self.column} is none of {len(self.values)} forbidden values"

    @property
    def violation_phrase(self) -> str:
        return "have a forbidden value"

    def violates(self, scope: Scope) -> str:
        return scope.is_in(self.column, [self.literal(scope, text) for text in self.values])


@dataclass(frozen=True, kw_only=True)
class Length(ValueRule):
    """A rule `min_length` or `max_length`: a bound on the length of text, in characters rather than bytes."""

    fits = ("string",)
    length: int

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        cls.declared_type(key, declared)
        return {"length": declared.value.whole()}

    @property
    def promise(self) -> str:
        return f"{self.column} has at {'least' if self.key == 'min_length' else 'most'} {self.length} characters"

    @property
    def violation_phrase(self) -> str:
        return f"are {'shorter' if self.key == 'min_length' else 'longer'} than {self.length} characters"

    def violates(self, scope: Scope) -> str:
        if self.key == "min_length":
            return f"{scope.length(self.column)} < {self.length}"
        return scope.longer(self.column, self.length)


@dataclass(frozen=True, kw_only=True)
class Pattern(ValueRule):
    """The `pattern` rule: the whole value matches a regular expression, in RE2's syntax."""

    fits = ("string",)
    pattern: str

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        cls.declared_type(key, declared)
        _refuse_bad_pattern(declared.value)
        return {"pattern": declared.value.text()}

    @property
    def promise(self) -> str:
        return f"{self.column} matches {self.pattern}"

    @property
    def violation_phrase(self) -> str:
        return f"do not match {self.pattern}"

    def violates(self, scope: Scope) -> str:
        return f"NOT {scope.matches(self.column, self.pattern)}"


def _refuse_bad_pattern(node: Node) -> None:
    # Python's parser finds the mistakes, once the escapes that only RE2 knows are out of its way.
    plain = re.sub(r"\\(?:[pPx]\{[^}]*\}|[pP]\w|z|Q.*?\\E|(\\))", lambda m: "_" if m[1] else "a", node.text())
    if re.search(r"(?<!\\)\(\?<?[=!]|\\[1-9]", plain):
        node.fail("look-around and back-references do not run on every engine. Rewrite the pattern without them.")
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(re.sub(r"\(\?<", "(?P<", plain))
    except (re.error, OverflowError, RecursionError) as error:
        node.fail(f"not a valid pattern: {getattr(error, 'msg', 'it is too large')}.")


@dataclass(frozen=True, kw_only=True)
class Expect(RowRule):
    """The `expect` rule: a SQL condition holds for every row. One that gives NULL passes."""

    condition: Expression

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        return {"condition": parse_expression(declared.value)}

    @property
    def expression(self) -> Expression:
        return self.condition

    @property
    def promise(self) -> str:
        return self.condition.text

    @property
    def violation_phrase(self) -> str:
        return f"break {self.condition.text}"

    def judged(self, scope: Scope) -> list[str]:
        return [f"{scope.expression(self.condition)} IS NOT NULL"]

    def violates(self, scope: Scope) -> str:
        return f"NOT {scope.expression(self.condition)}"


@dataclass(frozen=True, kw_only=True)
class Type(CountingRule):
    """The `type` rule: every value can take the column's type without loss. It never warns or tolerates."""

    options = ()
    column: str
    type: ColumnType

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        if "on_failure" in declared.options and declared.options["on_failure"].value == "warn":
            declared.options["on_failure"].fail("a value of the wrong type cannot be stored. Use block or quarantine.")
        return {"type": declared.types.get(declared.column or "")}

    @property
    def promise(self) -> str:
        return f"{self.column} is of type {self.type.spelling}"

    @property
    def violation_phrase(self) -> str:
        return f"are not of type {self.type.spelling}"

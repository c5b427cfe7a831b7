"""What all rules share: how one is declared, and how it asks an audit for SQL."""

from __future__ import annotations

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from quality_pipeline.contracts.declaration import Allowance, Node
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.types import ColumnType, Value
from quality_pipeline.names import NameMap

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression

ON_FAILURE = ("block", "quarantine", "warn")


class Scope(Protocol):
    """A table's columns as SQL for one engine. An unusable column raises QueryError."""

    @property
    def time(self) -> EvaluationTime: ...
    def type(self, column: str) -> ColumnType: ...
    def value(self, column: str) -> str: ...
    def or_null(self, column: str) -> str: ...
    def present(self, column: str) -> str: ...
    def missing(self, column: str) -> str: ...
    def literal(self, value: Value, column: str) -> str: ...
    def is_in(self, column: str, literals: Sequence[str]) -> str: ...
    def matches(self, column: str, pattern: str) -> str: ...
    def length(self, column: str) -> str: ...
    def longer(self, column: str, characters: int) -> str: ...
    def expression(self, expression: Expression) -> str: ...


class Observation(NamedTuple):
    """An earlier value of a rule's measure. `when` is the start of its partition, or else the time of its audit.

    `group` tells the groups of a rule with `by` apart. An `old` value shows only what recurs each month.
    """

    when: datetime
    value: float
    flagged: bool
    group: str = ""
    old: bool = False


History = Callable[["Rule"], Sequence[Observation]]


@dataclass(frozen=True)
class EvaluationTime:
    """When, and for which partition, a table is judged. Without a store there is no `history`."""

    now: datetime
    timezone: str | None = None
    window: Window | None = None
    history: History | None = None


@dataclass(frozen=True)
class Declared:
    """A rule as written: its value, the keys beside it, and what the contract says around it."""

    value: Node
    options: Mapping[str, Node] = field(default_factory=dict)
    column: str | None = None
    types: NameMap[ColumnType | None] = field(default_factory=NameMap)
    timezone: str | None = None


@dataclass(frozen=True, kw_only=True)
class Rule(ABC):
    """One promise about a table. `key` is the contract's word for it, and `options` the further keys it takes."""

    options: ClassVar[tuple[str, ...]] = ("where", "tolerance")
    quarantines: ClassVar[bool] = True
    default_on_failure: ClassVar[str | None] = None

    key: str
    name: str
    column: str | None = None
    on_failure: str = "block"
    tolerance: Allowance | None = None
    where: Expression | None = None
    description: str | None = None

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any] | None:
        """The rule's own fields, or None if it is switched off."""
        return {}

    @property
    @abstractmethod
    def promise(self) -> str:
        """What holds when the rule passes, in plain words."""

    @property
    def expression(self) -> Expression | None:
        """The user's SQL that the rule judges by, if it has any besides `where`."""
        return None

    @property
    def subjects(self) -> tuple[str, ...]:
        """The columns that the rule judges."""
        return self.expression.columns if self.expression else (self.column,) if self.column else ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the rule reads."""
        return tuple(dict.fromkeys(self.subjects + (self.where.columns if self.where else ())))

    @property
    def is_volatile(self) -> bool:
        return any(sql.is_volatile for sql in (self.where, self.expression) if sql)

    def without_quarantine(self) -> Self:
        """For rows that cannot be set aside: a rule that would do that blocks."""
        return replace(self, on_failure="block") if self.on_failure == "quarantine" else self

    def describe(self) -> str:
        return self.description or self.promise + (f" where {self.where.text}" if self.where else "")


def parse_expression(node: Node, *, aggregate: bool = False) -> Expression:
    from quality_pipeline.contracts.expressions import Expression

    return node.parsed(lambda text: Expression.parse(text, aggregate=aggregate))


def check_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted` as a name that Dagster accepts and that is not yet taken."""
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", wanted) if not unicodedata.combining(c))
    base = name = re.sub(r"[^A-Za-z0-9_]+", "_", unaccented.replace("ß", "ss"))[:150] or "check"
    copies = 1
    while name in taken:
        copies += 1
        name = f"{base}_{copies}"
    return name

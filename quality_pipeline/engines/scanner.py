"""Counting and sampling the rows that meet SQL conditions, in few queries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from quality_pipeline.contracts.types import ColumnType, Value
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    from quality_pipeline.engines.engine import Engine, Relation

SAMPLE_ROWS = 5

Row = dict[str, Any]
# Each condition's SQL, and the columns that it reads.
Conditions = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class ColumnConditions:
    """Costly conditions on one column, which an engine may try once for each distinct value.

    source:   the column's name in the input.
    outputs:  what the conditions read, as SQL over the input: the column first, then any original of it.
    by_shape: those of the `conditions` that see only a text's length and whether it matches the `patterns`.
    """

    source: str
    outputs: Mapping[str, tuple[str, ColumnType]]
    conditions: Sequence[str]
    patterns: Sequence[str]
    by_shape: Sequence[str]


class ValueTest(NamedTuple):
    """A condition on one column that is simple enough to try without SQL. Only `missing` is met by a missing value.

    operator: `missing`; `<`, `>`, `<=` or `>=` a term; `in` or `not in` the terms; `shorter` or `longer` than a term;
              or `unlike` a pattern.
    """

    column: str
    operator: str
    terms: Sequence[Value | int] = ()


class Scanner:
    """Answers questions about one relation, and remembers the answers. An engine with quicker ways has a subclass.

    `order` are the columns that sort the rows as they came in. `opposites` may give, for a condition, some that all
    hold for exactly the other rows and are cheaper or known anyway. `prefilters` may give a simpler one that all of its
    rows meet, and few others. `screens` may give a cheap aggregate that is true if any row meets it. `tests` may give
    its meaning as a `ValueTest`. `unchanged` has, for columns that the input holds just so, their names there.
    """

    def __init__(self, engine: Engine, relation: Relation, order: Sequence[str] = ()) -> None:
        self.engine, self.relation, self.order = engine, relation, order
        self.opposites: dict[str, Sequence[str]] = {}
        self.prefilters: dict[str, str] = {}
        self.screens: dict[str, Callable[[], str]] = {}
        self.tests: dict[str, ValueTest] = {}
        self.unchanged: dict[str, str] = {}
        self._counts: dict[str, Any] = {"FALSE": 0}
        self._samples: dict[str, list[Row]] = {}

    def aggregate(self, aggregates: Iterable[str]) -> dict[str, Any]:
        """Each aggregate's value, or its QueryError, from one shared scan."""
        return self._isolating_errors(list(dict.fromkeys(aggregates)), self._aggregate)

    def assume(self, rows: int) -> None:
        """Take the number of all rows as known."""
        self._counts["TRUE"] = rows

    def count(self, condition: str) -> int:
        if opposite := self._opposite(condition):
            return self.count("TRUE") - self.count(opposite)
        if condition not in self._counts:
            self.prefetch_counts({condition: ()})
        if isinstance(self._counts[condition], QueryError):
            raise self._counts[condition]
        return int(self._counts[condition])

    def always(self, condition: str) -> bool:
        """Whether the counts so far show that every row meets the condition."""
        return self._opposite(condition) == "FALSE"

    def sample(self, condition: str, columns: Sequence[str]) -> list[Row]:
        """The first few rows that meet the condition."""
        sort = self.engine.dialect.reorders(condition)
        return self._samples.get(condition) or self._first(self.relation, condition, columns, "0", sort=sort)[1]

    def count_and_sample(self, marked: Relation, condition: str, columns: Sequence[str]) -> tuple[int, list[Row]]:
        """Both at once, of a join or window over the relation, which is costly and loses the order."""
        return self._first(marked, condition, columns, "count(*) OVER ()", sort=True)

    def prefetch_counts(self, conditions: Conditions, likely: Conditions | None = None) -> None:
        """Count in one scan. The `likely` ones come along, as one more count is nearly free, unlike a scan."""
        if unknown := self._unknown({**(likely or {}), **conditions}):
            self._counts |= self._aggregate_each(list(unknown), self.engine.dialect.count_if)

    def prefetch_columns(self, columns: Iterable[ColumnConditions]) -> None:
        """Count those of these conditions for which the engine has something quicker than a scan."""

    def prefetch_samples(self, wanted: Conditions) -> None:
        """Fetch samples of these columns together, if that beats a query for each. Some row meets each condition."""

    def repeated(self, rows: Relation, key: Sequence[str], hashed: str) -> str | None:
        """As `Engine.repeated`, for some of the relation's rows. `key` has the hashed columns, if it is just those."""
        return self.engine.repeated(rows, hashed, self.count("TRUE"))

    def remember(self, chosen: Relation) -> str | None:
        """As `Engine.remember`, for some of the relation's rows."""
        return self.engine.remember(chosen, self.relation, self.order) if self.order else None

    def _opposite(self, condition: str) -> str:
        if not (parts := self.opposites.get(condition)):
            return ""
        return "FALSE" if any(self._counts.get(part) == 0 for part in parts) else " AND ".join(parts)

    def _unknown(self, conditions: Conditions) -> Conditions:
        wanted = {self._opposite(condition) or condition: columns for condition, columns in conditions.items()}
        return {condition: columns for condition, columns in wanted.items() if condition not in self._counts}

    def _aggregate_each(self, conditions: Sequence[str], aggregate: Callable[[str], str]) -> dict[str, Any]:
        """For each condition, the value or QueryError of the same aggregate over its rows."""
        outputs = [aggregate(condition) for condition in conditions]
        values = self.aggregate(outputs)
        return {condition: values[output] for condition, output in zip(conditions, outputs, strict=True)}

    def _aggregate(self, aggregates: list[str]) -> Sequence[Any]:
        return self.engine.fetch(f"SELECT {', '.join(aggregates)} FROM {self.relation.sql} AS t")[0]

    def _isolating_errors(self, asked: list[str], answer: Callable[[list[str]], Sequence[Any]]) -> dict[str, Any]:
        """A query that fails is halved until the question at fault is alone, so that it hides no other answer."""
        if len(asked) <= self.engine.max_outputs:
            try:
                return dict(zip(asked, answer(asked), strict=True)) if asked else {}
            except QueryError as error:
                if len(asked) == 1:
                    return {asked[0]: error}
        half = len(asked) // 2
        return self._isolating_errors(asked[:half], answer) | self._isolating_errors(asked[half:], answer)

    def _first(
        self, relation: Relation, condition: str, columns: Sequence[str], count: str, *, sort: bool
    ) -> tuple[int, list[Row]]:
        names = self.engine.names
        order = f" ORDER BY {names(self.order)}" if sort and self.order else ""
        rows = self.engine.fetch(
            f"SELECT {count}, {names(columns)} FROM {relation.sql} AS t WHERE {condition}{order} LIMIT {SAMPLE_ROWS}"
        )
        return int(rows[0][0]) if rows else 0, [dict(zip(columns, values, strict=True)) for _, *values in rows]

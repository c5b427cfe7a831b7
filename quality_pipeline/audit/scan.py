"""Many measures in few queries, where one that cannot be evaluated does not hide the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from quality_pipeline.errors import QueryError
from quality_pipeline.stores.engine import Engine, Relation

# Past this many conditions, planning a query for each costs more than reading every column once.
MAX_SEPARATE_COUNTS = 100


def measure(engine: Engine, relation: Relation, aggregates: Iterable[str]) -> dict[str, Any]:
    """Each aggregate's value, or its QueryError, from one shared scan."""
    return _evaluate(engine, aggregates, lambda outputs: f"SELECT {', '.join(outputs)} FROM {relation.sql} AS t")


class Counts:
    """How many rows of one relation meet a condition. Those asked for together share a scan."""

    def __init__(self, engine: Engine, relation: Relation, *, columnar: bool = False) -> None:
        self.engine, self.relation, self.columnar = engine, relation, columnar
        self._known: dict[str, Any] = {"FALSE": 0}

    def ask(self, conditions: Iterable[str]) -> None:
        new = [condition for condition in dict.fromkeys(conditions) if condition not in self._known]
        if self.columnar and len(new) <= MAX_SEPARATE_COUNTS:
            outputs = [f"(SELECT count(*) FROM {self.relation.sql} AS t WHERE {condition})" for condition in new]
            values = _evaluate(self.engine, outputs, lambda some: f"SELECT {', '.join(some)}")
        else:
            outputs = [f"count(CASE WHEN {condition} THEN 1 END)" for condition in new]
            values = measure(self.engine, self.relation, outputs)
        self._known |= {condition: values[output] for condition, output in zip(new, outputs, strict=True)}

    def __getitem__(self, condition: str) -> int:
        self.ask([condition])
        if isinstance(self._known[condition], QueryError):
            raise self._known[condition]
        return int(self._known[condition])


def _evaluate(engine: Engine, outputs: Iterable[str], query: Callable[[list[str]], str]) -> dict[str, Any]:
    wanted = list(dict.fromkeys(outputs))
    if not wanted:
        return {}
    if len(wanted) <= engine.max_outputs:
        try:
            return dict(zip(wanted, engine.fetch(query(wanted))[0], strict=True))
        except QueryError as error:
            if len(wanted) == 1:
                return {wanted[0]: error}
    half = len(wanted) // 2
    return _evaluate(engine, wanted[:half], query) | _evaluate(engine, wanted[half:], query)

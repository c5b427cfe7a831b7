"""Many measures in few queries, where one that cannot be evaluated does not hide the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.threads import THREADS
from quality_pipeline.errors import QueryError

# Past this many, planning a scan for each column costs more than reading all of them once.
MAX_SEPARATE_SCANS = 50
_COLUMN = re.compile(r'\bt\."(?:[^"]|"")*"')


def measure(engine: Engine, relation: Relation, aggregates: Iterable[str], *, columnar: bool = False) -> dict[str, Any]:
    """Each aggregate's value, or its QueryError, from one shared scan.

    A wide `columnar` file may be a single row group, which one thread reads. So each thread gets some of the columns.
    """

    def answer(some: list[str]) -> Sequence[Any]:
        share = -(-len(some) // THREADS) if columnar else len(some)
        parts = (", ".join(some[start : start + share]) for start in range(0, len(some), share))
        scans = [f"SELECT {outputs} FROM {relation.sql} AS t" for outputs in parts]
        return engine.fetch(f"SELECT * FROM ({'), ('.join(scans)})" if scans[1:] else scans[0])[0]

    return _evaluate(engine, aggregates, answer)


class Counts:
    """How many rows of one relation meet a condition. Those asked for together share a query.

    `opposites` has, for some conditions, one that holds for exactly the other rows and is cheaper or known anyway.
    """

    def __init__(self, engine: Engine, relation: Relation, *, columnar: bool = False) -> None:
        self.engine, self.relation, self.columnar = engine, relation, columnar
        self.opposites: dict[str, str] = {}
        self._known: dict[str, Any] = {"FALSE": 0}

    def ask(self, conditions: Iterable[str]) -> None:
        wanted = (part for whole in conditions for part in self._parts(whole))
        new = [condition for condition in dict.fromkeys(wanted) if condition not in self._known]
        if self.columnar and len(_by_columns(new)) <= MAX_SEPARATE_SCANS:
            self._known |= _evaluate(self.engine, new, self._count_apart)
        else:
            self._share(self.relation, new, self.engine.dialect.count_if, columnar=self.columnar)

    def ask_tally(self, tally: Relation, copies: str, conditions: Iterable[str]) -> None:
        """From a relation in which each row stands for `copies` rows that meet the same conditions."""
        self._share(tally, conditions, lambda condition: f"coalesce(sum(CASE WHEN {condition} THEN {copies} END), 0)")

    def __getitem__(self, condition: str) -> int:
        self.ask([condition])
        if condition in self.opposites:
            return self["TRUE"] - self[self.opposites[condition]]
        if isinstance(self._known[condition], QueryError):
            raise self._known[condition]
        return int(self._known[condition])

    def all_of(self, conditions: Sequence[str]) -> str:
        """Their conjunction, which needs no query if it is known that no row meets one of them."""
        return "FALSE" if any(self._known.get(condition) == 0 for condition in conditions) else " AND ".join(conditions)

    def _share(
        self, relation: Relation, conditions: Iterable[str], aggregate: Callable[[str], str], *, columnar: bool = False
    ) -> None:
        outputs = {condition: aggregate(condition) for condition in conditions}
        values = measure(self.engine, relation, outputs.values(), columnar=columnar)
        self._known |= {condition: values[output] for condition, output in outputs.items()}

    def _parts(self, condition: str) -> list[str]:
        return ["TRUE", self.opposites[condition]] if condition in self.opposites else [condition]

    def _count_apart(self, conditions: list[str]) -> list[int]:
        """A scan for each set of columns, with a filter that statistics and dictionaries can often answer."""
        groups, scans = _by_columns(conditions), []
        for index, group in enumerate(groups):
            counts = map(self.engine.dialect.count_if, group) if group[1:] else ["count(*)"]
            met = " OR ".join(f"({condition})" for condition in group)
            scans.append(f"SELECT {index}, [{', '.join(counts)}] FROM {self.relation.sql} AS t WHERE {met}")
        found: dict[str, int] = {}
        for index, numbers in self.engine.fetch(" UNION ALL ".join(scans)):
            found |= dict(zip(groups[index], numbers, strict=True))
        return [found[condition] for condition in conditions]


def _by_columns(conditions: Iterable[str]) -> list[list[str]]:
    groups: dict[frozenset[str], list[str]] = {}
    for condition in conditions:
        groups.setdefault(frozenset(_COLUMN.findall(condition)), []).append(condition)
    return list(groups.values())


def _evaluate(engine: Engine, asked: Iterable[str], answer: Callable[[list[str]], Sequence[Any]]) -> dict[str, Any]:
    wanted = list(dict.fromkeys(asked))
    if not wanted:
        return {}
    if len(wanted) <= engine.max_outputs:
        try:
            return dict(zip(wanted, answer(wanted), strict=True))
        except QueryError as error:
            if len(wanted) == 1:
                return {wanted[0]: error}
    half = len(wanted) // 2
    return _evaluate(engine, wanted[:half], answer) | _evaluate(engine, wanted[half:], answer)

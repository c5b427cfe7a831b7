"""Counting and sampling on a spool's own batches, so that DuckDB need scan them only for what is not a value test."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from quality_pipeline.engines.duckdb.arrow_scans import scan_batches
from quality_pipeline.engines.duckdb.arrow_values import from_numbers, is_testable, numbers
from quality_pipeline.engines.duckdb.scanner import DuckDBScanner
from quality_pipeline.engines.engine import Spooled
from quality_pipeline.engines.scanner import ColumnConditions, Conditions, Row, ValueTest

if TYPE_CHECKING:
    from quality_pipeline.engines.duckdb.engine import DuckDB


class SpoolScanner(DuckDBScanner):
    """A scanner of parsed text. The last of the columns that give its `order` is a number."""

    def __init__(self, engine: DuckDB, relation: Spooled, order: Sequence[str]) -> None:
        super().__init__(engine, relation, order, None)
        self._spool, self._outputs = relation.spool, relation.outputs
        self._tried: set[str] = set()
        self.assume(self._spool.rows)

    def prefetch_columns(self, columns: Iterable[ColumnConditions]) -> None:
        self._count_in_arrow(self.tests)
        super().prefetch_columns(each for each in columns if self._unknown(dict.fromkeys(each.conditions, ())))

    def prefetch_counts(self, conditions: Conditions, likely: Conditions | None = None) -> None:
        self._count_in_arrow(conditions)
        super().prefetch_counts(conditions, likely if self._unknown(conditions) else None)

    def _count_in_arrow(self, conditions: Iterable[str]) -> None:
        testable = {field.name for field in self._spool.schema if is_testable(field.type)}
        tests: dict[str, dict[str, ValueTest]] = {}
        for each in conditions:
            if (test := self.tests.get(each)) and test.column in testable and each not in self._tried:
                tests.setdefault(test.column, {})[each] = test
                self._tried.add(each)
        if not tests or not self._spool.rows:
            return
        found = scan_batches(self._spool, tests)
        locators = self._locators_at({position for each in found.values() for position in each.positions})
        self._counts |= {condition: each.rows for condition, each in found.items()}
        self._located |= {c: [dict(locators[at]) for at in each.positions] for c, each in found.items() if each.rows}

    def _locators_at(self, positions: Collection[int]) -> dict[int, Row]:
        locators, start, batches = dict[int, Row](), 0, iter(self._spool)
        while len(locators) < len(positions):
            batch = next(batches)
            own = (at for at in positions if start <= at < start + len(batch))
            locators |= {at: {name: batch[name][at - start].as_py() for name in self.order} for at in own}
            start += len(batch)
        return locators

    def _fill(self, rows: Sequence[Row], columns: Sequence[str]) -> None:
        """DuckDB is shown only the located rows."""
        if rows and columns:
            picked = pa.Table.from_batches(self._picked({tuple(row[name] for name in self.order) for row in rows}))
            relation = self.engine.select(self.engine.register(picked.combine_chunks()), self._outputs)
            DuckDBScanner(self.engine, relation, self.order, None)._fill(rows, columns)

    def _picked(self, wanted: set[tuple[Any, ...]]) -> Iterator[pa.RecordBatch]:
        """The rows with these locators, and those of other files that have the same numbers."""
        last, batches = np.array([each[-1] for each in wanted]), iter(self._spool)
        while wanted:
            batch = next(batches)
            if len(batch) and len(near := np.flatnonzero(np.isin(numbers(batch[self.order[-1]]), last))):
                yield (batch := batch.take(from_numbers(near, pa.int64())))
                wanted -= set(zip(*(batch[name].to_pylist() for name in self.order), strict=True))

"""DuckDB's quicker ways to count and sample: by column, on value counts, and by the rows' positions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from quality_pipeline.engines.engine import Frame, ParquetFiles, Relation
from quality_pipeline.engines.scanner import SAMPLE_ROWS, ColumnConditions, Conditions, Row, Scanner
from quality_pipeline.engines.threads import THREADS
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    from quality_pipeline.engines.duckdb.engine import DuckDB

# Past this many, planning a scan for each column costs more than reading all of them once.
MAX_SEPARATE_SCANS = 50
# Past this many, comparing every pair of conditions costs more than evaluating the common parts of some twice.
MAX_COMPARED_CONDITIONS = 100


class DuckDBScanner(Scanner):
    """A scanner that takes shortcuts on large frames and Parquet files."""

    engine: DuckDB

    def __init__(self, engine: DuckDB, relation: Relation, order: Sequence[str], source: Relation | None) -> None:
        super().__init__(engine, relation, order)
        self.frame = source.table if isinstance(source, Frame) else None
        self.columnar = isinstance(source, ParquetFiles) and source.size > engine.thresholds.large_bytes
        self._positions: dict[str, Any] = {}

    def prefetch_counts(self, conditions: Conditions, likely: Conditions | None = None) -> None:
        self._clear_by_screens(self._unknown(conditions))
        if not (unknown := self._unknown(conditions)) and not likely:
            return
        if self.columnar and len(set(map(frozenset, unknown.values()))) <= MAX_SEPARATE_SCANS:
            self._counts |= self._isolating_errors(list(unknown), partial(self._count_by_column, unknown))
        else:
            super().prefetch_counts(conditions, None if self.columnar else likely)

    def prefetch_columns(self, columns: Iterable[ColumnConditions]) -> None:
        for column in columns:
            with suppress(QueryError):  # each condition then meets the fault by itself
                if (self.frame is not None or column.patterns) and self._is_large():
                    from quality_pipeline.engines.duckdb.value_counts import count_by_value

                    self._counts |= count_by_value(self, column)

    def prefetch_samples(self, conditions: Sequence[str], columns: Sequence[str]) -> None:
        """One scan finds where each condition's first rows are, and another fetches them."""
        if self.order and len(conditions) > self.engine.thresholds.separate_samples:
            unknown = [each for each in conditions if each not in self._positions]
            self._positions |= self._aggregate_each(unknown, self._first_positions)
            positions = [self._positions[each] for each in conditions]
            if not any(isinstance(found, QueryError) for found in positions):
                self._samples |= zip(conditions, self._rows_at(positions, columns), strict=True)

    def count_and_sample(self, marked: Relation, condition: str, columns: Sequence[str]) -> tuple[int, list[Row]]:
        """On a large table the join or window carries no column that only the sample needs."""
        if not self.order or not self._is_large():
            return super().count_and_sample(marked, condition, columns)
        ((count, positions),) = self.engine.fetch(
            f"SELECT count(*), min({self._position}, {SAMPLE_ROWS}) FROM {marked.sql} AS t WHERE {condition}"
        )
        return count, self._rows_at([positions], columns)[0] if count else []

    def _clear_by_screens(self, conditions: Iterable[str]) -> None:
        """Most conditions on a wide table are met by no row, which its columns' least and greatest values show."""
        screens = {each: self.screens[each] for each in conditions if each in self.screens}
        if len(screens) <= MAX_COMPARED_CONDITIONS:
            return
        found = self.aggregate(screens.values())
        self._counts |= {each: 0 for each, screen in screens.items() if found[screen] in (False, None)}
        # The others are all but sure to need a sample, so the scan that counts their rows also finds the first.
        met = [each for each, screen in screens.items() if found[screen] is True and self.order]
        for each, both in self._aggregate_each(met, self._count_and_positions).items():
            if not isinstance(both, QueryError):
                self._counts[each], self._positions[each] = both

    def _is_large(self) -> bool:
        return (self.count("TRUE") if self.frame is None else len(self.frame)) > self.engine.thresholds.large_rows

    def _aggregate_each(self, conditions: Sequence[str], aggregate: Callable[[str], str]) -> dict[str, Any]:
        """Many conditions are planned in linear time.

        DuckDB's hash of an expression forgets a column that is named twice, as in `c < 0 AND c IS NOT NULL`. Looking
        for equal expressions, it then compares every pair. So each condition gets a number of its own for the binder,
        and the optimizer, which sees that number folded away, does not look.
        """
        if len(conditions) <= MAX_COMPARED_CONDITIONS:
            return super()._aggregate_each(conditions, aggregate)
        numbered = [f"({condition}) AND {number} >= 0" for number, condition in enumerate(conditions)]
        with self.engine.without_optimizers("common_subexpressions", "common_aggregate"):
            return dict(zip(conditions, super()._aggregate_each(numbered, aggregate).values(), strict=True))

    def _aggregate(self, aggregates: list[str]) -> Sequence[Any]:
        """A wide Parquet file may be one row group, which one thread reads. So each thread gets some of the columns."""
        if not self.columnar:
            return super()._aggregate(aggregates)
        share = -(-len(aggregates) // THREADS)
        parts = (", ".join(aggregates[start : start + share]) for start in range(0, len(aggregates), share))
        scans = (f"(SELECT {outputs} FROM {self.relation.sql} AS t)" for outputs in parts)
        return self.engine.fetch(f"SELECT * FROM {', '.join(scans)}")[0]

    def _count_by_column(self, reads: Conditions, conditions: list[str]) -> list[int]:
        """A scan for each set of columns, with a filter that statistics and dictionaries can often answer."""
        by_columns: dict[frozenset[str], list[str]] = {}
        for condition in conditions:
            by_columns.setdefault(frozenset(reads[condition]), []).append(condition)
        groups, scans = list(by_columns.values()), []
        for index, group in enumerate(groups):
            counts = map(self.engine.dialect.count_if, group) if group[1:] else ["count(*)"]
            # A filter with OR stays outside the scan if any part of it has a pattern, as the test for blank text does.
            filters = [self.prefilters.get(condition, condition) for condition in group] if group[1:] else group
            met = " OR ".join(f"({condition})" for condition in filters)
            scans.append(f"SELECT {index}, [{', '.join(counts)}] FROM {self.relation.sql} AS t WHERE {met}")
        found: dict[str, int] = {}
        for index, numbers in self.engine.fetch(" UNION ALL ".join(scans)):
            found |= zip(groups[index], numbers, strict=True)
        return [found[condition] for condition in conditions]

    @property
    def _position(self) -> str:
        return f"({self.engine.names(self.order)})"

    def _first_positions(self, condition: str) -> str:
        return f"min(CASE WHEN {condition} THEN {self._position} END, {SAMPLE_ROWS})"

    def _count_and_positions(self, condition: str) -> str:
        return f"row({self.engine.dialect.count_if(condition)}, {self._first_positions(condition)})"

    def _rows_at(self, lists: Iterable[Sequence[Any]], columns: Sequence[str]) -> list[list[Row]]:
        """The rows of each list of positions. Bounds and a limit let the scan skip and stop, unlike a long IN."""
        positions = [[each if self.order[1:] else (each,) for each in some] for some in lists]
        every = {each for some in positions for each in some}
        listed = ", ".join(f"({', '.join(map(self.engine.dialect.literal, each))})" for each in every)
        near = f"{self.order[-1]} BETWEEN {min(each[-1] for each in every)} AND {max(each[-1] for each in every)}"
        found = self.engine.fetch(
            f"SELECT {self.engine.names(columns)} FROM {self.relation.sql} AS t "
            f"WHERE {near} AND {self._position} IN ({listed}) LIMIT {len(every)}"
        )
        rows = (dict(zip(columns, values, strict=True)) for values in found)
        by_position = {tuple(row[name] for name in self.order): row for row in rows}
        return [[by_position[each] for each in some] for some in positions]

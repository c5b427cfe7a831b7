"""DuckDB's quicker ways to count and sample: in Arrow, by column, on value counts, and by the rows' positions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quality_pipeline.engines.engine import Frame, ParquetFiles, Relation
from quality_pipeline.engines.scanner import SAMPLE_ROWS, ColumnConditions, Conditions, Row, Scanner, ValueTest
from quality_pipeline.engines.threads import THREADS
from quality_pipeline.errors import QueryError

if TYPE_CHECKING:
    from quality_pipeline.engines.duckdb.engine import DuckDB

# Past this many, planning a scan for each column costs more than reading all of them once.
MAX_SEPARATE_SCANS = 50
# Past this many, comparing every pair of conditions costs more than evaluating the common parts of some twice.
MAX_COMPARED_CONDITIONS = 100
# Samples are fetched together until they have this many columns, as each fetched row has all of those.
MAX_SAMPLED_COLUMNS = 100
# Up to this many rows are named in a query by their positions.
MAX_LISTED_ROWS = 200


@dataclass(frozen=True)
class ParquetFile(ParquetFiles):
    """Exactly the rows and columns of the one file at `path`, which Arrow can therefore read too."""

    path: Path


class DuckDBScanner(Scanner):
    """A scanner that takes shortcuts on large frames and Parquet files."""

    engine: DuckDB

    def __init__(self, engine: DuckDB, relation: Relation, order: Sequence[str], source: Relation | None) -> None:
        super().__init__(engine, relation, order)
        self.frame = None
        # A column that has a locator's name would leave the rows' positions in doubt.
        if isinstance(source, Frame) and len(order) == 1 and list(source.columns) == source.table.column_names:
            self.frame = source.table
        self.columnar = isinstance(source, ParquetFiles) and source.size > engine.thresholds.large_bytes
        self._path = source.path if isinstance(source, ParquetFile) and self.columnar else None
        # The first rows that meet a condition: their locators, and any values that were at hand.
        self._located: dict[str, list[Row]] = {}
        if self.frame is not None:
            self.assume(len(self.frame))

    def prefetch_counts(self, conditions: Conditions, likely: Conditions | None = None) -> None:
        if self.frame is not None:
            self._count_in_arrow(self._unknown({**(likely or {}), **conditions}))
        self._count_if_wide(self._unknown(conditions))
        if not (unknown := self._unknown(conditions)) and (not likely or self.frame is not None):
            return
        if self.columnar and len(set(map(frozenset, unknown.values()))) <= MAX_SEPARATE_SCANS:
            self._counts |= self._isolating_errors(list(unknown), partial(self._count_by_column, unknown))
        else:
            super().prefetch_counts(conditions, None if self.columnar else likely)

    def prefetch_columns(self, columns: Iterable[ColumnConditions]) -> None:
        if self.frame is not None and not self._is_large():
            return
        for column in columns:
            with suppress(QueryError):  # each condition then meets the fault by itself
                if (self.frame is not None or column.patterns) and self._is_large():
                    from quality_pipeline.engines.duckdb.value_counts import count_by_value

                    self._counts |= count_by_value(self, column)

    def prefetch_samples(self, wanted: Conditions) -> None:
        """One scan finds where each condition's first rows are, and another fetches them."""
        unknown = [each for each in wanted if each not in self._located]
        if self.order and len(unknown) > self.engine.thresholds.separate_samples:
            for each, positions in self._aggregate_each(unknown, self._first_positions).items():
                if not isinstance(positions, QueryError):
                    self._located[each] = self._as_rows(positions)
        samples = {each: self._located[each] for each in wanted if each in self._located}
        rows: list[Row] = []
        columns: dict[str, None] = {}
        for number, (each, sample) in enumerate(samples.items(), 1):
            rows += sample
            columns |= dict.fromkeys(name for name in wanted[each] if name not in sample[0])
            if len(columns) >= MAX_SAMPLED_COLUMNS or number == len(samples):
                self._fill(rows, list(columns))
                rows, columns = [], {}
        self._samples |= samples

    def count_and_sample(self, marked: Relation, condition: str, columns: Sequence[str]) -> tuple[int, list[Row]]:
        """On a large table the join or window carries no column that only the sample needs."""
        if not self.order or not self._is_large():
            return super().count_and_sample(marked, condition, columns)
        ((count, positions),) = self.engine.fetch(
            f"SELECT count(*), min({self._position}, {SAMPLE_ROWS}) FROM {marked.sql} AS t WHERE {condition}"
        )
        self._fill(rows := self._as_rows(positions), [name for name in columns if name not in self.order])
        return count, rows

    def repeated(self, rows: Relation, key: Sequence[str], hashed: str) -> str | None:
        """The key of a frame that is not large is hashed and sorted where it is."""
        if self.frame and key and all(name in self.unchanged for name in key) and not self._is_large():
            from quality_pipeline.engines.duckdb.arrow_scans import repeating_rows

            found = repeating_rows([self.frame[self.unchanged[name]] for name in key])
            if found is not None and len(found) <= MAX_LISTED_ROWS:
                return f"{self._position} IN ({', '.join(map(str, found))})" if len(found) else None
        return super().repeated(rows, key, hashed)

    def remember(self, chosen: Relation) -> str | None:
        return super().remember(chosen) if self.count("TRUE") > self.engine.thresholds.remembered_rows else None

    def _count_in_arrow(self, conditions: Iterable[str]) -> None:
        """Count and locate the rows of those conditions that are value tests on columns of the input."""
        tests: dict[str, dict[str, ValueTest]] = {}
        for each in conditions:
            if (test := self.tests.get(each)) and (source := self.unchanged.get(test.column)):
                tests.setdefault(source, {})[each] = test
        if not tests or not (self.frame or self._path):
            return
        from quality_pipeline.engines.duckdb.arrow_scans import scan_frame, scan_parquet

        for each, found in (scan_parquet(self._path, tests) if self._path else scan_frame(self.frame, tests)).items():
            self._counts[each] = found.rows
            if found.rows:
                self._located[each] = self._as_rows(found.positions)
                for row, value in zip(self._located[each], found.values, strict=False):
                    row[self.tests[each].column] = value

    def _count_if_wide(self, conditions: Conditions) -> None:
        """Most conditions on a wide table are met by no row, which its columns' least and greatest values show."""
        in_arrow = self._path and len(conditions.keys() & self.tests) > self.engine.thresholds.arrow_conditions
        with suppress(QueryError):
            if in_arrow and not self._is_large():  # reading all of it is quicker than planning the screens
                self._count_in_arrow(conditions)
                in_arrow = False
        screened, met = [each for each in self._unknown(conditions) if each in self.screens], []
        if len(screened) > MAX_COMPARED_CONDITIONS:
            screens = {each: self.screens[each]() for each in screened}
            found = self.aggregate(screens.values())
            self._counts |= {each: 0 for each, screen in screens.items() if found[screen] in (False, None)}
            met = [each for each, screen in screens.items() if found[screen] is True and self.order]
        if in_arrow:
            self._count_in_arrow(self._unknown(conditions))
        # These are all but sure to need a sample, so the scan that counts their rows also finds the first.
        met = [each for each in met if each not in self._counts]
        for each, both in self._aggregate_each(met, self._count_and_positions).items():
            if not isinstance(both, QueryError):
                self._counts[each], self._located[each] = both[0], self._as_rows(both[1])

    def _is_large(self) -> bool:
        return self.count("TRUE") > self.engine.thresholds.large_rows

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

    def _as_rows(self, positions: Iterable[Any] | None) -> list[Row]:
        return [dict(zip(self.order, each if self.order[1:] else (each,), strict=True)) for each in positions or ()]

    def _fill(self, rows: Sequence[Row], columns: Sequence[str]) -> None:
        """Give located rows these columns. Bounds and a limit let the scan skip and stop, unlike a long IN."""
        if rows and self.frame:
            columns = [name for name in columns if not self._fill_from_frame(rows, name)]
        if not rows or not columns:
            return
        positions = [tuple(row[name] for name in self.order) for row in rows]
        every, fetched = set(positions), [*self.order, *columns]
        if self.order[1:]:
            listed = ", ".join(f"({', '.join(map(self.engine.dialect.literal, each))})" for each in every)
        else:  # one literal is parsed far quicker than thousands
            listed = f"SELECT unnest(CAST('{[each for (each,) in every]}' AS BIGINT[]))"
        near = f"{self.order[-1]} BETWEEN {min(each[-1] for each in every)} AND {max(each[-1] for each in every)}"
        found = self.engine.fetch(
            f"SELECT {self.engine.names(fetched)} FROM {self.relation.sql} AS t "
            f"WHERE {near} AND {self._position} IN ({listed}) LIMIT {len(every)}"
        )
        by_position = {values[: len(self.order)]: values for values in found}
        for row, position in zip(rows, positions, strict=True):
            row.update(zip(fetched, by_position[position], strict=True))

    def _fill_from_frame(self, rows: Sequence[Row], column: str) -> bool:
        from quality_pipeline.engines.duckdb.arrow_scans import values_at

        if self.frame is None or column not in self.unchanged:
            return False
        values = values_at(self.frame[self.unchanged[column]], [row[self.order[0]] for row in rows])
        for row, value in zip(rows, values or (), strict=False):
            row[column] = value
        return values is not None

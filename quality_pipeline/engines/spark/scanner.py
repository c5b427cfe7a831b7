"""Samples on Spark, where every query is a job and rows have no order: few questions, each about all rows."""

from __future__ import annotations

from collections.abc import Sequence

from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.scanner import SAMPLE_ROWS, Row, Scanner


class SparkScanner(Scanner):
    def count_and_sample(self, marked: Relation, condition: str, columns: Sequence[str]) -> tuple[int, list[Row]]:
        """In two queries, as a window over all failing rows would bring them to one worker."""
        count = self.engine.count(marked.where(condition))
        return self._first(marked, condition, columns, str(count), sort=True) if count else (0, [])

    def prefetch_samples(self, conditions: Sequence[str], columns: Sequence[str]) -> None:
        names = self.engine.names
        numbers = ", ".join(f"({index})" for index in range(len(conditions)))
        met = " ".join(f"WHEN {index} THEN {condition}" for index, condition in enumerate(conditions))
        rank = f"row_number() OVER (PARTITION BY _qp_rule ORDER BY {names(self.order) or '_qp_rule'})"
        rows = self.engine.fetch(
            f"SELECT * FROM (SELECT _qp_rule, {rank} AS _qp_rank, {names(columns)} FROM {self.relation.sql} AS t "
            f"JOIN (VALUES {numbers}) AS r (_qp_rule) ON CASE _qp_rule {met} END) AS t WHERE _qp_rank <= {SAMPLE_ROWS}"
        )
        for index, _, *values in sorted(rows, key=lambda row: row[1]):
            self._samples.setdefault(conditions[index], []).append(dict(zip(columns, values, strict=True)))

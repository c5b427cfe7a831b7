"""A rule's count of offenders and the first few of them, by the fewest and cheapest queries for its engine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from quality_pipeline.audit import samples
from quality_pipeline.audit.conform import Conformed
from quality_pipeline.audit.scan import Counts
from quality_pipeline.audit.violations import Plan
from quality_pipeline.errors import QueryError

MAX_SEPARATE_SAMPLES = 20


class Evidence:
    """`naming` are the columns that name a row, which every sample shows."""

    def __init__(self, table: Conformed, naming: Sequence[str]) -> None:
        self._table, self._naming = table, naming
        self._samples: dict[str, list[dict[str, Any]]] = {}

    def gather(self, plans: Iterable[Plan], counts: Counts) -> None:
        """A query for one rule's sample stops early, but each must be planned, and on a cluster is a job."""
        table, asked = self._table, {}
        for plan in plans:
            with suppress(QueryError):
                if counts[plan.violation.condition]:
                    asked[plan.rule.name] = (plan.violation.condition, [*self._naming, *plan.rule.columns])
        many = len(asked) > MAX_SEPARATE_SAMPLES and table.can_locate
        with suppress(QueryError):  # each rule then asks for its own
            if asked and (table.engine.distributed or many):
                found = samples.offending_rows_of_each(table, counts.relation, list(asked.values()))
                self._samples |= zip(asked, found, strict=True)

    def of(self, plan: Plan, rows: int) -> tuple[int, list[dict[str, Any]]]:
        """`rows` is the size of the table."""
        if not plan.counts:
            return 0, []
        table, condition = self._table, plan.violation.condition
        asked = (table, plan.counts.relation, condition, [*self._naming, *plan.rule.columns])
        if plan.violation.mark and table.can_locate and rows > table.engine.few_rows:
            return samples.located_rows(*asked)
        if plan.violation.mark and not table.engine.distributed:
            return samples.counted_rows(*asked, None)
        if not (count := plan.counts[condition]):
            return 0, []
        if plan.violation.mark:
            return samples.counted_rows(*asked, count)
        return count, self._samples.get(plan.rule.name) or samples.offending_rows(*asked)

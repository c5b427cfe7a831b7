"""Counting on a large column's tally, which has each distinct value or shape once, with its number of rows.

The conditions are the rules' own, and DuckDB evaluates them as it would on the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from quality_pipeline.audit.conform import Binding, project
from quality_pipeline.audit.scan import Counts
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.shapes import shaper
from quality_pipeline.audit.violations import Plan
from quality_pipeline.contracts.row_rules import Length, Pattern, Required, Type, ValueRule
from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.spool import Spool
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.threads import in_order
from quality_pipeline.errors import QueryError

COPIES = "_qp_tally"
BATCH_ROWS = 1 << 15
# Values count as few when each stands for this many rows of the first batch.
FEW = 5
# Texts that are longer on average have many shapes, and would take much memory.
LONGEST_BYTES = 200


def count_by_tally(counts: Counts, columns: Columns, plans: Sequence[Plan], frame: pa.Table | None) -> None:
    """`counts` learns what is quicker this way. `frame` has its rows as they came in, if they are in memory."""
    groups: dict[str, list[Plan]] = {}
    for plan in plans:
        if isinstance(plan.rule, Required | Type | ValueRule) and not plan.rule.where:
            groups.setdefault(plan.rule.column.lower(), []).append(plan)
    for column, group in groups.items():
        with suppress(QueryError):  # each rule then meets the fault by itself
            _count_column(counts, columns, columns.binding(column), group, frame)


def _count_column(
    counts: Counts, columns: Columns, binding: Binding, plans: list[Plan], frame: pa.Table | None
) -> None:
    engine = counts.engine
    assert isinstance(engine, DuckDB)
    if not binding.source:
        return None
    conditions = [columns.missing(binding.name), *(plan.violation.condition for plan in plans)]
    # DuckDB is quick to test a number, and slow to compare texts or to cast.
    slow = binding.can_fail or (binding.type == STRING and any(isinstance(plan.rule, ValueRule) for plan in plans))
    if frame is not None and slow and (name := _tallied(engine, binding.source, iter(frame[binding.source].chunks))):
        return counts.ask_tally(project(engine, engine.relation(name), [binding], [COPIES]), COPIES, conditions)
    patterns = [plan.rule.pattern for plan in plans if isinstance(plan.rule, Pattern)]
    if not patterns or binding.type != STRING or not (shape := shaper(engine, patterns)):
        return None
    if frame is not None and not binding.original and frame[binding.source].type in (pa.string(), pa.large_string()):
        texts = (pa.concat_arrays([chunk]) for chunk in frame[binding.source].chunks)  # a slice has all of the buffer
    else:
        rows = engine.stream(engine.pick(counts.relation, {binding.name: STRING}), BATCH_ROWS)
        texts = (batch.column(0) for batch in rows)
    first = next(texts)
    # A columnar file keeps few values in a dictionary, and DuckDB then tries each of them once by itself.
    if first.nbytes > LONGEST_BYTES * len(first) or (counts.columnar and len(pc.unique(first)) * FEW <= len(first)):
        return None
    if name := _tallied(engine, binding.name, chain([first], texts), shape):
        blind = [plan.violation.condition for plan in plans if isinstance(plan.rule, Required | Length | Pattern)]
        counts.ask_tally(Relation(name, {binding.name: STRING, COPIES: INTEGER}), COPIES, [conditions[0], *blind])


def _tallied(
    engine: DuckDB, column: str, batches: Iterator[pa.Array], reduce: Callable[[pa.Array], pa.Array] = lambda same: same
) -> str | None:
    """A name for the tallies of all batches. None if the first has too many values for that to pay."""

    def tally(values: pa.Array) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(pc.value_counts(reduce(values)).flatten(), [column, COPIES])

    first = next(batches)
    try:
        start = tally(first)
    except pa.ArrowNotImplementedError:
        return None
    if len(start) * FEW > len(first):
        return None
    return engine.register(Spool(chain([start], in_order(partial(tally, values) for values in batches))))

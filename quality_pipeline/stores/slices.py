"""Conditions on the rows of several partitions, in which neighbouring ones share a range."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.engines.engine import Relation
from quality_pipeline.stores.store import Slice


def in_any(dialect: Dialect, slices: Iterable[Slice]) -> str:
    """True for the rows of one or more partitions, in a table called `t`."""
    spans: list[Slice] = []
    for part in sorted(slices, key=lambda part: part.key):
        if spans and part.end and spans[-1].end == part.start:
            spans[-1] = replace(spans[-1], end=part.end)
        else:
            spans.append(part)
    return " OR ".join(span.condition(dialect) for span in spans)


def without(dialect: Dialect, rows: Relation, slices: Sequence[Slice]) -> Relation:
    """The rows of all other partitions."""
    return rows.where(f"NOT ({in_any(dialect, slices)})") if slices else rows

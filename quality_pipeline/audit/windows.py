"""One partition's rows of an outside table, which holds all of its partitions together."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.audit.parsing import Parser
from quality_pipeline.audit.scope import in_window
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.types import STRING
from quality_pipeline.errors import SourceError
from quality_pipeline.sources.rows import Rows


def within(rows: Rows, contract: Contract, window: Window) -> Rows:
    """A row whose value is missing or unreadable is in no partition. Every window has it, so that none hides it."""
    partitions = contract.partitions
    assert partitions
    column = rows.relation.find(partitions.column)
    if not column:
        raise SourceError(f"The table has no column `{partitions.column}` to partition by. Correct `partitions`.")
    kind, spec = rows.relation.columns[column], contract.columns.get(partitions.column)
    rows = rows.on_this_machine() if kind == STRING else rows
    value = f"t.{rows.engine.dialect.name(column)}"
    if kind == STRING and spec and spec.type:
        kind = spec.type
        value = Parser(contract.read, rows.delimiters, rows.iso_dates, zoned=True).parse(value, kind, spec.format)
    inside = in_window(rows.engine.dialect, value, kind, window, partitions.timezone)
    return replace(rows, relation=rows.relation.where(f"({inside} OR ({value}) IS NULL)"))

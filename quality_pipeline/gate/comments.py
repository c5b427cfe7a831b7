"""The descriptions of a table and of its columns, as the comments that a database keeps on them."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.gate.inputs import Reader
from quality_pipeline.project.model import TableSpec
from quality_pipeline.stores.records import TABLE_COMMENT, State
from quality_pipeline.stores.store import Change


def are_current(table: TableSpec, reader: Reader) -> bool:
    return _standing(reader.state(table.name)) == _wanted(table)


def with_comments(change: Change, table: TableSpec, reader: Reader) -> Change:
    """The change, with today's comments in the table's own state. A comment that someone else made is left alone."""

    def commented(state: State) -> State:
        if state.partition or state.table != table.name or not state.holds_rows or table.contract.external:
            return state
        return replace(state, comments=dict.fromkeys(_standing(reader.state(table.name)), "") | _wanted(table))

    return replace(change, states=[*map(commented, change.states)])


def _wanted(table: TableSpec) -> dict[str, str]:
    described = {TABLE_COMMENT: table.description} | {n: c.description for n, c in table.contract.columns.items()}
    return {name: text for name, text in described.items() if text}


def _standing(state: State) -> dict[str, str]:
    return {name: text for name, text in state.comments.items() if text}

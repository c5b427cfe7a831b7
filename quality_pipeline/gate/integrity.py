"""Whether the rows in a store are still those that were audited. Anyone who may write there can have changed them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.row_rules import CountingRule
from quality_pipeline.errors import QueryError
from quality_pipeline.gate.auditing import audit_table
from quality_pipeline.gate.content import Content
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Request
from quality_pipeline.names import NameSet
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import TableSpec
from quality_pipeline.stores.records import State, Version

# A larger table that nothing is about to be built on is only counted, so that a build with nothing to do stays quick.
CHECKSUM_ROWS = 1_000_000


def altered(reader: Reader, table: TableSpec, states: Sequence[State], *, thorough: bool = False) -> list[State]:
    """Those of the states, given in order, whose rows were changed, removed or damaged. Most tables take one query."""
    partitions, layout = table.contract.partitions, (reader.state(table.name).version or Version()).layout
    if layout != (partitions.layout if partitions else None):
        return []
    held = [state for state in states if state.holds_rows and (not partitions or state.partition in partitions)]
    new = [state for state in held if (table.name, state.partition, thorough) not in reader.intact]
    reader.intact |= {(table.name, state.partition, thorough): True for state in new}
    if new and not thorough and reader.session.vouches_for(table.name, [state.partition for state in new]):
        new = []
    thorough_enough = thorough or sum(_version(state).rows for state in new) <= CHECKSUM_ROWS
    for _, alike in groupby(new, lambda state: list(_version(state).columns.items())):
        found = _bisected(reader, table, list(alike), thorough_enough)
        reader.intact |= {(table.name, state.partition, thorough): False for state in found}
    return [state for state in held if not reader.intact[table.name, state.partition, thorough]]


def failing_checks(request: Request, source: TableInput, reader: Reader) -> list[str]:
    """Audit an external input as it is now, and keep the reader to exactly those rows.

    Checks that need a run's resources or configuration are left to the table's own step. Across partitions only the
    rules that count rows apply.
    """
    table, windows = source.table, source.windows
    checks = [c for c in table.checks if not isinstance(c.body, Function) or not (c.body.provided or c.body.configs)]
    rules, key = list(table.contract.rules), windows[0].key if windows and not windows[1:] else None
    if table.contract.partitions and not key:
        table, checks = replace(table, contract=table.contract.replacing(partitions=None)), []
        rules = [rule for rule in rules if isinstance(rule, CountingRule) or rule.key == "schema"]
    own = Request(request.project, replace(table, checks=tuple(checks)), key, now=request.now)
    found = audit_table(
        own,
        reader,
        reader.snapshot(source),
        reader.redactor(request.project, table),
        rules=[r.without_quarantine() for r in rules],
    )
    return [check.name for check in found.checks if check.blocks]


def _bisected(reader: Reader, table: TableSpec, states: list[State], thorough: bool) -> Iterator[State]:
    if _add_up(reader, table, states, thorough):
        return
    if len(states) == 1:
        yield states[0]
        return
    for half in (states[: len(states) // 2], states[len(states) // 2 :]):
        yield from _bisected(reader, table, half, thorough)


def _add_up(reader: Reader, table: TableSpec, states: list[State], thorough: bool) -> bool:
    versions, partitions, window = [_version(state) for state in states], table.contract.partitions, None
    if partitions:
        first, last = (partitions.window(state.partition or "") for state in (states[0], states[-1]))
        window = Window(first.key, first.start, last.end)
    try:
        rows, types = reader.rows(TableInput(table, window)), versions[0].types
        if not partitions and NameSet(rows.columns) != NameSet(types):
            return False
        if not thorough or any(version.checksum is None for version in versions):
            return reader.engine.count(rows) == sum(version.rows for version in versions)
        expected = Content(sum(v.rows for v in versions), sum(v.checksum or 0 for v in versions))
        return Content.of(reader.engine, reader.engine.pick(rows, types)) == expected
    except QueryError:
        return False


def _version(state: State) -> Version:
    assert state.version
    return state.version

"""Giving all published partitions of a table a column's new type, where no value changes by that."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.gate import integrity
from quality_pipeline.gate.auditing import slice_of
from quality_pipeline.gate.content import Content
from quality_pipeline.gate.growing.columns import refuse_loss
from quality_pipeline.gate.growing.ledgers import retyped
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Request
from quality_pipeline.names import NameMap
from quality_pipeline.project.model import TableSpec
from quality_pipeline.stores.records import State, Version
from quality_pipeline.stores.store import Change, Write


def new_types(table: TableSpec, reader: Reader) -> dict[str, ColumnType] | None:
    """The types that the columns of a partitioned table are to have, if its published partitions have others."""
    partitions = table.contract.partitions
    if not partitions or table.contract.external:
        return None
    version, declared = reader.state(table.name).version, NameMap(table.contract.columns)
    stored = version.types if version and version.layout == partitions.layout else {}
    columns = {name: (declared[name].type if name in declared else None) or kind for name, kind in stored.items()}
    return None if columns == stored or not reader.exists(table.name) or reader.other_owner(table) else columns


def widened(request: Request, reader: Reader) -> Change | None:
    """The change that converts the table in place. None if it needs none, or its rows are not just as recorded."""
    table, partitions, engine = request.table, request.table.contract.partitions, reader.engine
    if not (columns := new_types(table, reader)):
        return None
    whole = reader.state(table.name)
    assert partitions and whole.version
    held = [
        state
        for key, state in sorted(reader.states(table.name).items(), key=lambda item: item[0] or "")
        if key and state.holds_rows
    ]
    rows = reader.rows(TableInput(table))
    if any(state.partition not in partitions for state in held) or integrity.altered(
        reader, table, held, thorough=True
    ):
        return None
    if engine.count(rows) != sum((state.version or Version()).rows for state in held):
        return None
    refuse_loss(table, engine, rows, columns, f"to build it afresh, run `quality-pipeline drop {table.name}`")
    rows = engine.stage(retyped(reader, rows, columns))
    parts = [part for state in held if (part := slice_of(replace(request, partition=state.partition), rows))]
    states = [
        _converted(engine, state, rows.where(part.condition(engine.dialect)), columns)
        for state, part in zip(held, parts, strict=True)
    ]
    whole = replace(whole, version=replace(whole.version, columns={name: str(kind) for name, kind in columns.items()}))
    return Change([Write(table.name, rows, parts=parts)], [whole, *states])


def _converted(engine: Engine, state: State, rows: Relation, columns: dict[str, ColumnType]) -> State:
    """A partition's records for the same values under other types. What is built from it sees other content."""
    assert state.version
    kinds = NameMap(columns)
    own = engine.pick(rows, {name: kinds[name] for name in state.version.columns})
    content, recorded = Content.of(engine, own), {name: str(kind) for name, kind in own.columns.items()}
    return replace(
        state, version=replace(state.version, content=content.name(own), checksum=content.checksum, columns=recorded)
    )

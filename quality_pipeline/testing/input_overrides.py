"""Frames and files in the place of a pipeline's tables, and which tables and partitions are then left to build."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from quality_pipeline.audit.conform import conform
from quality_pipeline.audit.validate import read_data
from quality_pipeline.audit.windows import within
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.types import NULL, TEMPORAL
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import ProjectError, suggestion
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Request
from quality_pipeline.names import NameSet
from quality_pipeline.planning.planner import due_partitions
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.sources.rows import Rows


@dataclass
class InputOverride:
    """A test's `data` in the place of a table, which then has neither source nor body.

    Unless `gated`, it has no rules either, only its columns' types. `parsed`: a frame's text is read as a file's is.
    """

    table: TableSpec
    data: Any
    gated: bool
    parsed: bool

    @classmethod
    def of(cls, table: TableSpec, data: Any, *, gated: bool) -> InputOverride:
        source = table.contract.source
        from_text = isinstance(source, FileSource) and not source.pattern.lower().endswith((".parquet", ".pq"))
        bare = replace(detached(table), inputs=())
        if not gated:
            bare = replace(bare, contract=_types_only(bare.contract), parents=(), checks=())
        return cls(bare, as_data(data, table.contract.columns), gated, from_text or not gated)

    @cached_property
    def windows(self) -> list[Window]:
        """The partitions in which it has rows."""
        contract, partitions = self.table.contract, self.table.contract.partitions
        if not partitions:
            return []
        with DuckDB(contract.timezone) as local:
            rows = conform(self._read(local), contract.columns, contract.read, contract.timezone, engine=local).relation
            column = rows.find(partitions.column)
            if not column or rows.columns[column].kind not in TEMPORAL:
                return []
            value = f"epoch(CAST({local.dialect.name(column)} AS TIMESTAMPTZ))"
            seconds = local.fetch(f"SELECT DISTINCT {value} AS s FROM {rows.sql} AS t WHERE s IS NOT NULL ORDER BY s")
        zone = ZoneInfo(partitions.timezone)
        return list(dict.fromkeys(partitions.containing(datetime.fromtimestamp(s, zone)) for (s,) in seconds))

    def serving(self, request: Request, *, alone: bool) -> Request:
        """A partition gets its own rows, or all of them if it is `alone`."""

        def rows(reader: Reader) -> Rows:
            found, window = self._read(reader.local), request.window
            return within(found, self.table.contract, window) if window and not alone else found

        return replace(request, override=rows, is_fixture=not self.gated)

    def _read(self, local: DuckDB) -> Rows:
        rows = read_data(local, self.data, self.table.contract, self.table.name)
        if self.parsed and not isinstance(self.data, str | os.PathLike):
            rows = replace(rows, text=frozenset(rows.relation.columns), iso_dates=True)
        return rows if self.gated else self._completed(rows)

    def _completed(self, rows: Rows) -> Rows:
        """A test gives only the columns that matter to it. The others are there, with no values."""
        declared, found = self.table.contract.columns, rows.relation
        absent = [name for name in declared if not found.find(name)]
        for name in (name for name in found.columns if name not in NameSet(declared)):
            if near := suggestion(name, absent):
                raise ProjectError(f"The rows that stand in for {self.table.name} have a column `{name}`. {near}")
        return replace(rows, relation=rows.engine.pick(found, {**found.columns, **dict.fromkeys(absent, NULL)}))


def as_data(data: Any, columns: Collection[str] = ()) -> Any:
    """A list of rows or a dict of columns as a frame, which without rows has `columns`. Anything else as it is."""
    if not isinstance(data, list | dict):
        return data
    # As objects, so that a missing value does not turn its column's integers into floats.
    frame = pd.DataFrame(data or {name: [] for name in columns}, dtype=object)
    mixed = [name for name, values in frame.items() if pd.api.types.infer_dtype(values) == "mixed-integer-float"]
    return frame.astype(dict.fromkeys(mixed, "float64"))


def detached(table: TableSpec) -> TableSpec:
    """The table with its gate, but with nowhere to get its rows from."""
    return replace(table, contract=table.contract.replacing(source=None, external=None), body=None)


def needed(project: Project, asked: Collection[str], given: Collection[str]) -> list[TableSpec]:
    """The tables to build, in order: those `asked` for, or all, and what they need short of the `given` ones."""
    used = {name for table in project.tables.values() for name in table.dependencies}
    wanted = set(asked or {*given, *(project.tables.keys() - used)})
    for table in reversed(list(project.tables.values())):
        if table.name in wanted and table.name not in given:
            wanted.update(table.dependencies)
        elif table.name in wanted and (not asked or table.name in asked):
            wanted.update(table.parents, table.check_inputs)
    for name in set(given) - wanted:
        raise ProjectError(f"Nothing that is built reads {name}. Take it out of `inputs`, or name it as a table.")
    return [table for table in project.tables.values() if table.name in wanted]


def partition_keys(
    project: Project,
    tables: Sequence[TableSpec],
    overrides: Mapping[str, InputOverride],
    partition: str | None,
    now: datetime,
) -> dict[str, list[str | None]]:
    """Each table's partitions: those of `partition`, else those that the overrides' rows lie in, else all due."""
    layouts = [table.contract.partitions for table in tables if table.contract.partitions]
    spans = [(window.start, window.end) for override in overrides.values() for window in override.windows]
    if partition:
        if not layouts:
            raise ProjectError("None of these tables is partitioned. Leave `partition` out.")
        try:
            spans = [layout.span(partition) for layout in layouts]
        except ValueError as error:
            raise ProjectError(f"partition: {error}") from None
    # A month needs all of its days.
    spans = list({(w.start, w.end) for layout in layouts for span in spans for w in layout.between(*span)}) or spans
    keys: dict[str, list[str | None]] = {}
    for table in tables:
        layout, override = table.contract.partitions, overrides.get(table.name)
        if not layout:
            keys[table.name] = [None]
            continue
        windows = {window for span in spans for window in layout.between(*span)}
        if override and not (partition and override.gated):
            windows.update(override.windows)  # one outside the table's range is refused when it is built
        if not spans and not override:
            windows.update(due_partitions(project, table, now))
        if not windows:
            raise ProjectError(
                f"{table.name} has no partition to build. Give rows whose {layout.column} lies in one, or name it, "
                f'as in partition="{layout.first.key}".'
            )
        keys[table.name] = [window.key for window in sorted(windows, key=lambda window: window.start)]
    return keys


def _types_only(contract: Contract) -> Contract:
    stated = {name: c.sensitive for name, c in contract.columns.items() if c.sensitive or name in contract.cleared}
    columns = {
        name: {"type": column.type, "format": column.format, "sensitive": stated.get(name)}
        for name, column in contract.columns.items()
    }
    is_history = contract.write and contract.write.kind == "history"  # its rows have columns that are not declared
    extra = "drop" if contract.extra_columns == "drop" and not is_history else "keep"
    return contract.replacing(
        columns=columns, checks=[{"rows": {"min": 0}}], on_failure=None, extra_columns=extra, write=None, cursor=None
    )

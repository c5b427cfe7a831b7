"""Keeping a store's `sensitive` marks up to date without a rebuild, and its older records redacted by them."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.contracts.reading import TableSource
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.names import NameSet
from quality_pipeline.project.notebook_pages import withhold_outputs
from quality_pipeline.project.notebooks import Notebook
from quality_pipeline.stores.marks import Marks
from quality_pipeline.stores.records import State


def add_marks(request: Request, reader: Reader) -> list[State]:
    """The table's states as they must be recorded if it has new marks: those of all its partitions, redacted."""
    table, whole = request.table, reader.state(request.table.name)
    if not whole.version or table.contract.external or whole.version.pipeline not in ("", None, table.pipeline):
        return []
    redactor = reader.redactor(request.project, table)
    marks = redactor.marks(whole.version.columns)
    if NameSet(marks) <= NameSet(whole.version.sensitive):
        return []
    if isinstance(table.body, Notebook) and not request.preview:
        withhold_outputs(table)
    whole = replace(whole, version=replace(whole.version, sensitive=marks))
    return [state.redacted(redactor) for state in (reader.states(table.name) | {None: whole}).values()]


def lift_marks(request: Request, decision: Decision, reader: Reader) -> list[State]:
    """The table's own state without the marks that no longer apply, if it has any and today's code made its rows."""
    table, built = request.table, decision.state.version
    whole = reader.state(table.name) if request.key else decision.state
    version = whole.version
    if not version or not version.sensitive or not built:
        return []
    if built.fingerprint.get("code") != decision.fingerprint.get("code"):
        return []
    kept = version.sensitive if isinstance(table.contract.source, TableSource) else ()  # they came with the rows
    marks = reader.redactor(request.project, table, Marks(list(version.columns), kept)).marks(version.columns)
    return [] if marks == version.sensitive else [replace(whole, version=replace(version, sensitive=marks))]

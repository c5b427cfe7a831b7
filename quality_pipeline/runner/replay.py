"""Offering a growing table's quarantined rows to its gate again."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

from quality_pipeline.errors import ProjectError, SourceError
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import reading
from quality_pipeline.gate.request import Replay, Request
from quality_pipeline.project.model import Project
from quality_pipeline.runner.groups import Completion, Scope
from quality_pipeline.runner.overrides import own_table
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.store import Store


def replay(
    project: Project, store: Store, name: str, file: Path | None = None, complete: Completion = nullcontext
) -> list[Attempt]:
    """The table's attempt, then those of the tables that it is published with. `file` has corrections of the rows."""
    with reading(store) as reader:
        table = own_table(project, name, reader)
    if not table.contract.write:
        raise ProjectError(f"{table.name} is replaced whole, quarantine and all. Mend its source, and build it again.")
    if file and not file.is_file():
        raise SourceError(f"{file} is not a file. Give the corrected rows as one CSV, Parquet, JSON or .xlsx file.")
    runner = Runner(store)
    runner.scope = Scope(complete=complete)
    with complete(Request(project, table, replay=Replay(file))) as request:
        return [runner.build(request), *runner.ahead.values()]

"""What one attempt at a table is asked to do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from quality_pipeline.contracts.partitions import Window
from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.sources.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Flags:
    """The choices of `build --force`, `--allow-stale` and `--adopt`."""

    force: bool = False
    allow_stale: bool = False
    adopt: bool = False


@dataclass(frozen=True)
class Request:
    """`config` has the values of the table's run configuration; `provided` its functions' context and resources.

    In a sandbox, `stand_in` makes the candidate in the place of the table's source or body, and `limit` cuts it short.
    """

    project: Project
    table: TableSpec
    partition: str | None = None
    flags: Flags = field(default_factory=Flags)
    config: Mapping[str, Any] = field(default_factory=dict)
    provided: Mapping[str, Any] = field(default_factory=dict)
    run_id: str | None = None
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    stand_in: Callable[[Reader, ExitStack], Rows] | None = None
    limit: int | None = None

    @property
    def window(self) -> Window | None:
        partitions = self.table.contract.partitions
        if not partitions:
            return None
        if not self.partition:
            raise ProjectError(f"{self.table.name} is partitioned. Give a partition, such as {partitions.first.key}.")
        try:
            return partitions.window(self.partition)
        except ValueError as error:
            raise ProjectError(f"{self.table.name}: {error}") from None

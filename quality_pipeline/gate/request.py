"""What the gate is given: a request for one table or partition, and the decision of what to do with it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.variables import Variable, configured
from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.cuts import Cut
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.names import NameMap
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.project.source_files import Stamps
from quality_pipeline.results import TableResult
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.records import EarlierVersion, State, Version

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query

# These parts of a fingerprint decide the verdict alone. All others decide the rows.
ROW_RULES, CHECKS, OTHER_PARTITIONS = "row rules", "checks", "other partitions"
# The same, of a growing table alone: what its `references` rules read.
PARENTS = "parents"
Action = Literal["build", "restore", "audit", "recheck", "inspect", "close", "touch", "skip", "block"]


@dataclass(frozen=True, kw_only=True)
class Flags:
    """The choices of `build --force`, `--allow-stale`, `--adopt`, `--together` and `--full-refresh`.

    `refetch` says that the partition was asked for by name.
    """

    force: bool = False
    allow_stale: bool = False
    adopt: bool = False
    refetch: bool = False
    together: bool = False
    full_refresh: bool = False


@dataclass(frozen=True)
class Replay:
    """The order to offer a growing table's quarantined rows again, or the corrections of them in a `file`."""

    file: Path | None = None


@dataclass(frozen=True)
class Undo:
    """A rollback under way. By table: the version that it goes back `to`, and its `latest` when that was chosen."""

    to: Mapping[str, int]
    latest: Mapping[str, int]
    reason: str
    user: str


@dataclass(frozen=True)
class Request:
    """One table or partition to bring up to date, with all that this needs besides a store.

    `config` has the values of the table's run configuration; `provided` its functions' context and resources.

    In a sandbox, `override` makes the candidate in the place of the table's source or body, and `limit` cuts it short.
    With `is_fixture` the rows are a test's input, so they may orphan others. A `preview` keeps no notebook page.
    `replaced_later` are the partitions that the same commit has yet to replace, so their keys do not count.
    `undo` is the rollback that the commit makes, of this table or of one that it reads.
    `since` is the value from which the body of a table with a cursor is asked for rows.
    """

    project: Project
    table: TableSpec
    partition: str | None = None
    flags: Flags = field(default_factory=Flags)
    config: Mapping[str, Any] = field(default_factory=dict)
    provided: Mapping[str, Any] = field(default_factory=dict)
    run_id: str | None = None
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    override: Callable[[Reader], Rows] | None = None
    limit: int | None = None
    is_fixture: bool = False
    preview: bool = False
    replaced_later: tuple[str, ...] = ()
    undo: Undo | None = None
    replay: Replay | None = None
    since: Any = None

    @property
    def key(self) -> str | None:
        """The partition's key, or None for a table that has no partitions."""
        return self.partition if self.table.contract.partitions else None

    @property
    def place(self) -> tuple[str, str | None]:
        return self.table.name, self.key

    @property
    def label(self) -> str:
        return f"{self.table.name}[{self.key}]" if self.key else self.table.name

    @cached_property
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

    @property
    def variables(self) -> NameMap[Variable]:
        """The contract's `vars`, as the run configuration has them."""
        try:
            return configured(self.table.contract.vars, self.config)
        except ValueError as error:
            raise ProjectError(f"The configuration of {self.table.name} is wrong. {error} See --config.") from None

    def bound(self, query: Query) -> Query:
        """The table's SELECT or one of its checks, with a value for each `$name`."""
        window = self.window
        bounds = {"partition_start": window.start, "partition_end": window.end} if window else {}
        return query.given({**self.variables, **bounds})

    def configuration(self, body: Query | Function | None) -> list[str]:
        """The run configuration that a function takes, as JSON, or the variables that a query uses."""
        if isinstance(body, Function):
            return [config.model_dump_json() for config in body.configured(self.config).values()]
        used = sorted((name, value) for name, value in self.variables.items() if body and name in body.parameters)
        return [json.dumps([name, isinstance(value, str), str(value)]) for name, value in used]

    def has_ended(self, version: Version) -> bool:
        """Whether the version is of a partition that was complete when it was published."""
        window = self.window
        return bool(window and version.published_at and datetime.fromisoformat(version.published_at) >= window.end)

    def inputs(self) -> tuple[list[TableInput], list[TableInput], list[TableInput]]:
        """What the table's body reads, what its `references` rules read, and what its other checks read."""
        table = self.table
        parents = [TableInput.of(self.project.tables[name], self.window, cumulative=True) for name in table.parents]
        return [*map(self.input, table.inputs)], parents, [*map(self.input, table.check_inputs)]

    def input(self, name: str) -> TableInput:
        """The part of a table that this one's body and checks read."""
        return TableInput.of(self.project.tables[name], self._window_of(name))

    def cut(self, name: str) -> Cut | None:
        """The part of a growing table that this partition's body reads, if that is not all."""
        window, column = self._window_of(name), self.table.cuts.get(name)
        return Cut(column, window, self.table.contract.timezone or "UTC") if window and column else None

    def _window_of(self, name: str) -> Window | None:
        window, span = self.window, self.table.reads.get(name, timedelta())
        if window and span:  # by the wall clock, so that whole days stay whole when the clocks change
            start = window.start.astimezone(ZoneInfo(self.table.contract.timezone or "UTC")) - span
            window = replace(window, start=start.astimezone(UTC))
        return None if span is None else window


@dataclass(frozen=True)
class Decision:
    """What the gate will do with one table or partition, and why.

    action: `build` makes the rows. `audit` judges the published rows by all checks, and `recheck` by those that see
            the whole table; `inspect` only tells their verdicts. `close` records that the partition has no source, and
            `touch` that the files were touched but hold the same bytes. `skip` and `block` do nothing.
            `restore` publishes an `earlier` version again.
    state:  its records before. `fingerprint` and `stamps` are of what it would be built from now.
    closed: an input's partition has no source, so this one may be empty.
    kept:   the published rows cannot be made again.
    altered: someone else has changed them. None if nobody has looked, as they are to be made again in any case.
    outdated: something is known to have changed, as opposed to there being no way to tell.
    """

    action: Action
    reason: str
    state: State
    fingerprint: dict[str, str] = field(default_factory=dict)
    stamps: Stamps = field(default_factory=dict)
    closed: bool = False
    kept: bool = False
    altered: bool | None = False
    outdated: bool = True
    earlier: EarlierVersion | None = None

    @property
    def result(self) -> TableResult:
        """The result of doing nothing."""
        if self.action == "block" or not (last := self.state.result) or self.state.failed:
            outcome: Literal["blocked", "unchanged"] = "blocked" if self.action == "block" else "unchanged"
            return TableResult(
                table=self.state.table, partition=self.state.partition, outcome=outcome, reason=self.reason
            )
        if self.state.version and self.state.version.progress:  # its batch is empty
            last = replace(last, rows=0, quarantined=0)
        return replace(last, table=self.state.table, outcome="unchanged", reason=self.reason, seconds=0.0)

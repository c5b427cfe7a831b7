"""What a pipeline is waiting for, and which source files it passes over."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.condition import Condition, listed
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.table_rules import Fresh
from quality_pipeline.errors import SourceError
from quality_pipeline.planning.arrivals import is_quiet
from quality_pipeline.planning.run_planning import Part, RunPlanner
from quality_pipeline.project.model import Project, TableSpec, shown
from quality_pipeline.project.source_files import source_files, source_path
from quality_pipeline.sources.places import File, Place

Cause = Literal["missing", "being written", "rejected", "crashed"]
# Files past a table's end are sought in about so many partitions after it, and as many before now.
SOUGHT_PARTITIONS = 200


@dataclass(frozen=True)
class Awaited:
    """Parts of one table that cannot be built yet for one cause, oldest first, and the tables that wait for them.

    `path` is where the first part's source file is expected, if the table has one.
    """

    parts: tuple[Part, ...]
    cause: Cause
    path: Place | None
    holds_up: tuple[str, ...]

    @property
    def table(self) -> TableSpec:
        return self.parts[0].table

    def __str__(self) -> str:
        path = shown(self.path) if self.path else ""
        why = {
            "missing": f"no file matches {path}",
            "being written": f"{path} is still being written",
            "rejected": "the last attempt was rejected",
            "crashed": "the last attempt crashed",
        }[self.cause]
        held = f" This holds up {listed(self.holds_up)}." if self.holds_up else ""
        return f"Waiting for {listed([part.label for part in self.parts])}: {why}.{held}"


@dataclass(frozen=True)
class PassedOver:
    """Source files that are not loaded, since their partitions come after `end`, the key of the table's last one."""

    table: TableSpec
    files: tuple[File, ...]
    end: str

    def __str__(self) -> str:
        return (
            f"Passing over {listed([shown(file) for file in self.files])}: {self.table.name} ends at {self.end}. "
            f"Move or remove `end` in {shown(self.table.contract_file)}."
        )


@shared_listings()
def awaited(planner: RunPlanner, quiet: float = 0, behind: Collection[Part] | None = None) -> list[Awaited]:
    """What must arrive or be mended before more can be built. What holds up other tables comes first.

    A file that was written in the last `quiet` seconds is not complete. `behind` saves asking the planner for it.
    """
    groups: dict[tuple[str, Cause], list[Part]] = {}
    for name, table in planner.project.tables.items():
        for part in (*planner.due[name], *_next(planner, table)):
            if cause := _cause(planner, part, quiet):
                groups.setdefault((name, cause), []).append(part)
    lagging = set(planner.behind() if behind is None else behind) if groups else set()
    found = []
    for (name, cause), parts in groups.items():
        reached = planner.with_downstream(set(parts))
        held = {part.table.name for part in reached if part in lagging or not planner.state(part).attempt} - {name}
        path = source_path(*parts[0]) if cause in ("missing", "being written") else None
        found.append(Awaited(tuple(parts), cause, path, tuple(n for n in planner.project.tables if n in held)))
    return sorted(found, key=lambda one: not one.holds_up)


@shared_listings()
def passed_over(project: Project, now: datetime) -> list[PassedOver]:
    """For each table that has reached its `end`, the files that came after it."""
    found = []
    for table in project.tables.values():
        partitions = table.contract.partitions
        if not partitions or not partitions.last or not isinstance(table.contract.source, FileSource):
            continue
        last, endless = partitions.containing(partitions.last), replace(partitions, last=None)
        span: timedelta = (last.end - last.start) * SOUGHT_PARTITIONS
        first = endless.between(last.end, min(now, last.end + span))
        windows = dict.fromkeys([*first, *endless.between(max(last.end, now - span), now)] if now > last.end else [])
        with suppress(SourceError):  # a build reports it
            later = dict.fromkeys(file for window in windows for file in source_files(table, window))
            own = set(source_files(table, last))  # one file may serve several partitions
            if files := tuple(file for file in later if file not in own):
                found.append(PassedOver(table, files, last.key))
    return found


def missing_file(table: TableSpec, window: Window, now: datetime) -> Condition | None:
    """The condition of a partition that needs a file and has none. It is overdue once the next has ended too."""
    partitions = table.contract.partitions
    if not partitions or partitions.absent_is_empty or not isinstance(table.contract.source, FileSource):
        return None
    with suppress(SourceError):  # a build reports it
        if not source_files(table, window):
            reason = f"no file matches {shown(source_path(table, window))}"
            return Condition("overdue" if partitions.containing(window.end).end <= now else "waiting", reason)
    return None


def late_files(table: TableSpec, last: Window, now: datetime) -> Condition | None:
    """The condition of a feed that has stopped after its `last` partition, unless `fresh` sets its own limit."""
    partitions = table.contract.partitions
    if not partitions or any(isinstance(rule, Fresh) for rule in table.contract.rules):
        return None
    following = partitions.containing(last.end)
    found = missing_file(table, following, now) if following.key in partitions else None
    if not found or found.kind != "overdue":
        return None
    return replace(found, reason=f"nothing has come since {last.key}; {found.reason}")


def _next(planner: RunPlanner, table: TableSpec) -> Iterator[Part]:
    """The partition after those that are due, if it has ended and only lacks its file."""
    partitions, due = table.contract.partitions, planner.due[table.name]
    if partitions and isinstance(table.contract.source, FileSource) and due and (last := due[-1].window):
        window = partitions.containing(last.end)
        if window.end <= planner.now and window.key in partitions:
            yield Part(table, window)


def _cause(planner: RunPlanner, part: Part, quiet: float) -> Cause | None:
    state = planner.state(part)
    if isinstance(part.table.contract.source, FileSource):
        with suppress(SourceError):  # a build reports it
            files = source_files(*part)
            if not files and not state.version:
                return "missing"
            if quiet and not is_quiet(files, quiet, planner.now.timestamp()):
                return "being written"
    if state.failed and state.attempt:
        return "rejected" if state.attempt.outcome == "rejected" else "crashed"
    return None

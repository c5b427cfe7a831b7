"""Which source files are complete, and hold something that the gate has not seen."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.errors import SourceError
from quality_pipeline.gate.content import digest
from quality_pipeline.gate.request import Request
from quality_pipeline.gate.source_files import Stamps, source_files, stamp
from quality_pipeline.planning.run_planning import Part, RunPlanner
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.waiting import WRITER_SECONDS, Busy, wait_for

# Dagster gives a sensor a minute. Files that were not read in this time wait for the next look.
READING_SECONDS = 20


@dataclass
class ArrivalCursor:
    """What the store does not keep, as it records the files of published versions only.

    `stamps` are of files that differ from those. `launched` has, by label, the content that a run was started for
    and the time of the attempt before it. `offered` has the content that was last found waiting.
    """

    stamps: Stamps = field(default_factory=dict)
    launched: dict[str, list[str]] = field(default_factory=dict)
    offered: dict[str, str] = field(default_factory=dict)


def arrivals(planner: RunPlanner, memory: ArrivalCursor, quiet: float) -> dict[Part, str]:
    """The parts to load, with a digest of their files. `memory` is brought up to date."""
    found: dict[Part, str] = {}
    known, memory.stamps = memory.stamps, {}
    deadline = time.monotonic() + READING_SECONDS
    for part in (part for parts in planner.due.values() for part in parts):
        contract, state = part.table.contract, planner.state(part)
        if not isinstance(contract.source, FileSource):
            continue
        published = state.version.files if state.version else {}
        try:
            files = source_files(part.table, part.window)
            memory.stamps |= {name: known[name] for name in map(str, files) if name in known}
            if not is_quiet(files, quiet, planner.now.timestamp()):
                continue
            before = {name: known.get(name) or published.get(name) or ["", ""] for name in map(str, files)}
            if time.monotonic() > deadline:
                continue
            stamps = stamp(files, before)
        except SourceError:  # a run meets it too, and so somebody is told
            found[part] = "unreadable"
            continue
        memory.stamps |= stamps
        for name in (name for name in stamps if stamps[name] == published.get(name)):
            del memory.stamps[name]
        content, attempt_before = memory.launched.get(part.label, ("", ""))
        if not files:
            if contract.partitions and contract.partitions.absent_is_empty and not state.attempt:
                found[part] = "absent"
        elif not state.failed and _content(stamps) == _content(published):
            memory.launched.pop(part.label, None)
        elif not (state.failed and content == _content(stamps) and state.attempted_at != attempt_before):
            found[part] = _content(stamps)
    return found


def is_quiet(files: Sequence[Path], seconds: float, now: float) -> bool:
    """Whether nobody has written to the files for `seconds`. Copying tools set mtime back, but cannot set ctime."""
    try:
        return all(now - file.stat().st_ctime >= seconds for file in files)
    except OSError:  # renamed or removed just now
        return False


def wait_until_quiet(request: Request, seconds: float, options: StoreOptions) -> None:
    """A run may start long after it was asked for, when its file is being written again."""

    def attempt() -> None:
        try:
            files = source_files(request.table, request.window)
        except SourceError:  # the gate reports it
            return
        if not is_quiet(files, seconds, time.time()):
            raise Busy(f"the source of {request.table.name} to stay as it is for {seconds:g} s")

    if isinstance(request.table.contract.source, FileSource):
        wait_for(attempt, StoreOptions(say=options.say), WRITER_SECONDS)


def _content(stamps: Stamps) -> str:
    return digest([content for _, content in stamps.values()])

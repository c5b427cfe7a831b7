"""Which source files are complete, and hold something that the gate has not seen."""

from __future__ import annotations

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.errors import SourceError
from quality_pipeline.gate.content import digest
from quality_pipeline.gate.request import Request
from quality_pipeline.names import grouped
from quality_pipeline.planning.run_planning import Part, RunPlanner
from quality_pipeline.project.source_files import Stamps, file_status, source_files, stamp
from quality_pipeline.sources.places import File, written_at
from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.waiting import WRITER_SECONDS, Busy, wait_for

# Dagster gives a sensor a minute. Files that were not read in this time wait for the next look.
READING_SECONDS = 20
# These two bound the cursor, which Dagster stores with every tick.
MAX_LAUNCHED, BUCKETS = 100, 64


@dataclass
class ArrivalCursor:
    """What the sensor knows of files beyond the store's records, in a size that does not depend on their number.

    launched: by label, for the latest runs, digests of the files' status, the attempt before, and the files' content.
              The last is taken only once the run has failed.
    verified: of the parts whose files were touched or moved, which still hold what is published. The parts are spread
              over buckets, and each bucket has how many of its first parts do, and one digest of these.
    offered:  by table, a digest of what was last found waiting.
    """

    launched: dict[str, tuple[str, str, str]] = field(default_factory=dict)
    verified: dict[str, tuple[int, str]] = field(default_factory=dict)
    offered: dict[str, str] = field(default_factory=dict)

    def launch(self, state: State, status: str) -> None:
        self.launched.pop(state.label, None)
        self.launched[state.label] = status, _short(state.attempted_at), ""
        if len(self.launched) > MAX_LAUNCHED:
            del self.launched[next(iter(self.launched))]

    def offer(self, arrived: dict[Part, str]) -> list[Part]:
        """The arrivals of those tables that have other ones than at the last call."""
        before, waiting = self.offered, grouped(arrived, lambda part: part.table.name)
        self.offered = {name: _short([(p.label, arrived[p]) for p in parts]) for name, parts in waiting.items()}
        return [part for part in arrived if before.get(part.table.name) != self.offered[part.table.name]]


class _Source(NamedTuple):
    """A part's files as they are now, with what `stat` says of each."""

    part: Part
    state: State
    statuses: dict[File, str]

    @property
    def status(self) -> str:
        return _short([(str(file), status) for file, status in self.statuses.items()])

    @property
    def published(self) -> Stamps:
        return self.state.version.files if self.state.version else {}

    @property
    def is_untouched(self) -> bool:
        return {str(file): status for file, status in self.statuses.items()} == {
            name: stamp[0] for name, stamp in self.published.items()
        }

    def content(self) -> str:
        """A digest of the files' bytes. One that cannot be read counts as new, so that a run reports it."""
        with suppress(SourceError):
            return _content(stamp(list(self.statuses), self.published))
        return self.status


@shared_listings()
def arrivals(planner: RunPlanner, cursor: ArrivalCursor, quiet: float) -> dict[Part, str]:
    """The parts to load, with a digest of their files' status. `cursor` is brought up to date."""
    found: dict[Part, str] = {}
    failed, touched = [], []
    deadline = time.monotonic() + READING_SECONDS
    for part in (part for parts in planner.due.values() for part in parts):
        contract, state = part.table.contract, planner.state(part)
        if not isinstance(contract.source, FileSource):
            continue
        if not state.failed:
            cursor.launched.pop(part.label, None)
        try:
            files = source_files(part.table, part.window)
            source = _Source(part, state, {file: file_status(file) for file in files})
        except SourceError:  # a run meets it too, and so somebody is told
            found[part] = "unreadable"
            continue
        except OSError:  # renamed or removed just now
            continue
        if not is_quiet(files, quiet, planner.now.timestamp()):
            continue
        if not files:
            if contract.partitions and contract.partitions.absent_is_empty and not state.attempt:
                found[part] = "absent"
        elif state.failed:
            failed.append(source)
        elif not source.published:
            found[part] = source.status
        elif not source.is_untouched:
            touched.append(source)
    new = [*_untried(failed, cursor, deadline), *_changed(touched, cursor, deadline)]
    return found | {source.part: source.status for source in new}


def _untried(failed: Sequence[_Source], cursor: ArrivalCursor, deadline: float) -> Iterator[_Source]:
    """Those whose failure was not of the files that they have now. What the cursor has no room for goes by time."""
    is_full = len(failed) > MAX_LAUNCHED
    for source in failed:
        label, attempted_at = source.part.label, source.state.attempted_at
        if label not in cursor.launched:
            if not (is_full and is_quiet(list(source.statuses), 0, datetime.fromisoformat(attempted_at).timestamp())):
                yield source
            continue
        status, attempt_before, content = cursor.launched[label]
        if attempt_before == _short(attempted_at):
            yield source
        elif (status != source.status or not content) and time.monotonic() < deadline:
            now = source.content()
            if status == source.status or content == now:
                cursor.launched[label] = source.status, attempt_before, now
            else:
                yield source


def _changed(touched: Iterable[_Source], cursor: ArrivalCursor, deadline: float) -> Iterator[_Source]:
    """Those that no longer hold what is published. A change costs reading the rest of its bucket again, at most."""
    buckets = grouped(touched, lambda source: str(zlib.crc32(source.part.label.encode()) % BUCKETS))
    known, cursor.verified = cursor.verified, {}
    for bucket, sources in buckets.items():
        marks = [(source.status, _content(source.published)) for source in sources]
        count, before = known.get(bucket, (0, ""))
        count = count if _short(marks[:count]) == before else 0
        for at in range(count, len(sources)):
            if time.monotonic() > deadline:
                break
            if sources[at].content() != marks[at][1]:
                yield sources[at]
            elif at == count:
                count += 1
        cursor.verified[bucket] = count, _short(marks[:count])


def is_quiet(files: Sequence[File], seconds: float, now: float) -> bool:
    """Whether nobody has written to the files for `seconds`."""
    try:
        return all(now - written_at(file) >= seconds for file in files)
    except OSError:  # renamed or removed just now
        return False


def wait_until_quiet(request: Request, seconds: float, options: StoreOptions) -> None:
    """A run may start long after it was asked for, when its file is being written again."""

    def attempt() -> None:
        try:
            with shared_listings(afresh=True):
                files = source_files(request.table, request.window)
        except SourceError:  # the gate reports it
            return
        if not is_quiet(files, seconds, time.time()):
            raise Busy(f"the source of {request.table.name} to stay as it is for {seconds:g} s")

    if isinstance(request.table.contract.source, FileSource):
        wait_for(attempt, StoreOptions(say=options.say), WRITER_SECONDS)


def _content(stamps: Stamps) -> str:
    return _short([content for _, content in stamps.values()])


def _short(value: object) -> str:
    return digest(value)[:12]

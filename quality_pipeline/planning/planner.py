"""What a build would do, worked out from the store's records without writing anything."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from functools import cache, lru_cache

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.contracts.partitions import Partitions, Window
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate import integrity
from quality_pipeline.gate.inputs import reading
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.planning.blocking import PlannedStates
from quality_pipeline.planning.decision import decide
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.project.source_files import no_such_file, source_files
from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import Store

# From a table's name to the keys of its published partitions.
PublishedKeys = Callable[[str], Collection[str | None]]


@shared_listings()
def plan(requests: Iterable[Request], store: Store, planned: PlannedStates) -> list[Decision]:
    """A decision for each request, given in build order. `planned` gains those that would run or are blocked."""
    requests = list(requests)
    if not requests or not store.exists():
        return [Decision("build", "never built", State(table=r.table.name, partition=r.partition)) for r in requests]
    decisions = []
    with reading(store) as reader:
        reader.transaction.prefetch(request.place for request in requests if not request.key)
        for table in {request.table for request in requests if request.partition}:  # all partitions at once
            states = {key: state for key, state in reader.states(table.name).items() if not state.failed}
            asked = {r.partition for r in requests if r.table is table and not r.flags.force}
            if not table.contract.external:
                integrity.altered(reader, table, [states[key] for key in sorted(filter(None, asked & states.keys()))])
        for request in requests:
            try:
                decision = decide(request, reader, planned)
            except QualityPipelineError as error:  # the attempt itself will meet it, and report it
                decision = Decision("build", str(error), reader.state(request.table.name, request.partition))
            if decision.action not in ("skip", "touch"):
                ahead = planned.setdefault(request.table.name, {})
                ahead[request.partition] = "blocked" if decision.action == "block" else "pending"
            decisions.append(decision)
    return decisions


def published_keys(store: Store) -> PublishedKeys:
    """Each table's are read once."""

    @cache
    def keys(table: str) -> set[str | None]:
        if not store.exists():
            return set()
        with store.session(read_only=True) as session:
            return {key for key, state in session.states(table).items() if state.holds_rows}

    return keys


@lru_cache(maxsize=1024)
@shared_listings()
def due_partitions(
    project: Project, table: TableSpec, now: datetime, published: PublishedKeys | None = None
) -> list[Window]:
    """The partitions that a build without a range covers.

    Those that have ended, but with an open end none after the last that has a file or was published: those have
    yet to arrive.
    """
    partitions = table.contract.partitions
    assert partitions
    if isinstance(table.contract.source, FileSource):
        begun, complete = partitions.between(partitions.start, now), partitions.complete(now)
        keys = published(table.name) if published else ()
        last = next((window for window in reversed(begun) if window.key in keys or source_files(table, window)), None)
        arrived = begun[: begun.index(last) + 1] if last else complete[:1]
        return max(arrived, complete, key=len) if partitions.last else arrived
    feeds = [project.tables[name] for name in table.inputs if project.tables[name].contract.partitions]
    if not feeds:
        return partitions.complete(now)
    return min((_fed(partitions, feed, due_partitions(project, feed, now, published)) for feed in feeds), key=len)


def due_keys(
    project: Project, table: TableSpec, now: datetime, published: PublishedKeys | None = None
) -> list[str | None]:
    """The keys of `due_partitions`, or [None] for a table without partitions."""
    return [w.key for w in due_partitions(project, table, now, published)] if table.contract.partitions else [None]


def _fed(partitions: Partitions, feed: TableSpec, due: list[Window]) -> list[Window]:
    """The partitions for which an input's due ones are all that it will ever have."""
    if not due:
        return []
    last = feed.contract.partitions.last if feed.contract.partitions else None
    finished = last is not None and due[-1].end > last
    return partitions.between(partitions.start, due[-1].end) if finished else partitions.complete(due[-1].end)


def require_sources(tables: Iterable[TableSpec]) -> None:
    """Refuse to start while the source file of a table that is replaced whole is missing."""
    for table in tables:
        if isinstance(table.contract.source, FileSource) and not table.contract.partitions:
            if not table.contract.write and not source_files(table, None):
                raise no_such_file(table, None)

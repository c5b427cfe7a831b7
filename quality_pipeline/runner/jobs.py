"""Building independent tables side by side, with the results that building them in order would give.

Two turns keep their order if either may write a table that the other reads or writes. So turns that overlap share no
lock, and none can tell that the other has begun.
"""

from __future__ import annotations

import heapq
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import lru_cache
from graphlib import TopologicalSorter
from queue import SimpleQueue

from quality_pipeline.engines.cancellation import Cancellation
from quality_pipeline.gate.auditing import compares_partitions
from quality_pipeline.gate.request import Request
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.runner.references import children_of
from quality_pipeline.stores.kept_open import close_kept, keeping_open


@dataclass(frozen=True)
class Footprint:
    """The tables that one table's turn may read, and those that it may lock or write in a joint commit.

    A turn that `calls_functions` of the user's runs on the calling thread, as those need not be thread-safe.
    """

    reads: frozenset[str]
    writes: frozenset[str]
    calls_functions: bool = True

    @classmethod
    def of(cls, request: Request) -> Footprint:
        return _footprint(request.project, request.table, request.flags.together)


def predecessors(footprints: Iterable[Footprint]) -> Iterator[set[int]]:
    """For each turn, the positions of the earlier ones that it must follow directly."""
    writer: dict[str, int] = {}
    readers: defaultdict[str, list[int]] = defaultdict(list)
    for position, footprint in enumerate(footprints):
        before = {writer[name] for name in footprint.reads | footprint.writes if name in writer}
        yield before.union(*(readers.pop(name, ()) for name in footprint.writes))
        writer |= dict.fromkeys(footprint.writes, position)
        for name in footprint.reads - footprint.writes:
            readers[name].append(position)


def side_by_side(footprints: Sequence[Footprint], take_turn: Callable[[int], None], jobs: int) -> None:
    """Call `take_turn` with each position, up to `jobs` at once, and the earliest first.

    If one raises, no more are begun, and it is raised once the others have ended. Ctrl-C cancels those too.
    """
    close_kept()
    _Schedule(footprints, take_turn, jobs).run()


class _Schedule:
    """The turns of one `side_by_side`. Whichever thread ends a turn starts those that have become ready."""

    def __init__(self, footprints: Sequence[Footprint], take_turn: Callable[[int], None], jobs: int) -> None:
        self._footprints, self._take_turn, self._jobs = footprints, take_turn, jobs
        self._order = TopologicalSorter(dict(enumerate(predecessors(footprints))))
        self._order.prepare()
        self._context, self._guard = copy_context(), threading.Lock()
        # Heaps of the turns that are ready, by whether they call functions.
        self._ready: dict[bool, list[int]] = {False: [], True: []}
        self._running: set[int] = set()
        self._threads: dict[int, tuple[threading.Thread, Cancellation]] = {}
        self._for_caller: SimpleQueue[int | None] = SimpleQueue()
        self._errors: dict[int, BaseException] = {}
        self._stopped = False

    def run(self) -> None:
        try:
            with self._guard:
                self._start_ready()
            while (position := self._for_caller.get()) is not None:
                self._take(position, Exception)
        finally:
            with self._guard:
                self._stopped, threads = True, list(self._threads.values())
            while threads := [(thread, cancellation) for thread, cancellation in threads if thread.is_alive()]:
                for _, cancellation in threads:
                    cancellation.cancel()
                threads[0][0].join(0.05)
        if self._errors:
            raise self._errors[min(self._errors)]

    def _take(self, position: int, held_back: type[BaseException]) -> None:
        try:
            with keeping_open():
                self._take_turn(position)
        except held_back as error:
            self._errors[position] = error
        with self._guard:
            self._running.remove(position)
            self._threads.pop(position, None)
            self._order.done(position)
            self._start_ready()

    def _work(self, position: int, cancellation: Cancellation) -> None:
        cancellation.attach()
        self._take(position, BaseException)

    def _start_ready(self) -> None:
        for position in self._order.get_ready():
            heapq.heappush(self._ready[self._footprints[position].calls_functions], position)
        while len(self._running) < self._jobs and not self._errors and not self._stopped:
            caller_is_free = self._running <= self._threads.keys()
            heaps = [heap for calls, heap in self._ready.items() if heap and (caller_is_free or not calls)]
            if not heaps:
                break
            self._start(heapq.heappop(min(heaps, key=lambda heap: heap[0])))
        if not self._running:
            self._for_caller.put(None)

    def _start(self, position: int) -> None:
        self._running.add(position)
        if self._footprints[position].calls_functions:
            self._for_caller.put(position)
            return
        cancellation = Cancellation()
        # A daemon, so that a second Ctrl-C ends the process whatever the thread is waiting for.
        thread = threading.Thread(
            target=self._context.copy().run, args=(self._work, position, cancellation), daemon=True
        )
        self._threads[position] = thread, cancellation
        thread.start()


@lru_cache(maxsize=4096)
def _footprint(project: Project, table: TableSpec, together: bool) -> Footprint:
    """Whatever `Group` could come to hold: partners, children, and what those that join it read."""
    written = {table.name}
    todo = list(project.tables if together else _tied_to(project, table))
    if table.name in todo or compares_partitions(table):  # its other partitions may join
        todo += table.dependencies
    while todo:
        if (name := todo.pop()) not in written:
            written.add(name)
            todo += [*_tied_to(project, project.tables[name]), *project.tables[name].dependencies]
    calls_functions = any(project.tables[name].functions for name in written)
    return Footprint(frozenset(table.dependencies), frozenset(written), calls_functions)


@lru_cache(maxsize=4096)
def _tied_to(project: Project, table: TableSpec) -> list[str]:
    return [*table.publish_with, *(child.name for child, _ in children_of(project, table))]

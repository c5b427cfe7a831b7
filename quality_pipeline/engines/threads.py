"""Work on several threads, for libraries that let go of the interpreter's lock."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from quality_pipeline.engines.cancellation import cancellable
from quality_pipeline.errors import SourceError

Result = TypeVar("Result")
THREADS = min(os.cpu_count() or 1, 4)


def in_order(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Run a few jobs ahead of the consumer. Of several faults, the first in the input is raised."""
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        try:
            for job in jobs:
                running.append(pool.submit(job))
                if len(running) > THREADS:
                    yield running[0].result()
                    running.popleft()
        except SourceError:
            for future in running:
                future.result()
            raise
        yield from (future.result() for future in running)


def interruptibly(call: Callable[[], Result], interrupt: Callable[[], None]) -> Result:
    """Make a long call into a library. If a signal handler raises meanwhile, stop the call and raise the same.

    Handlers run in the main thread, where DuckDB would lose their exception or not notice it. So that thread waits.
    """
    if threading.current_thread() is not threading.main_thread():
        with cancellable(interrupt):
            return call()
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    try:  # the handler may raise within `submit`, once the call has begun
        _caller(os.getpid()).submit(run)
        return future.result()
    finally:
        while not future.cancel() and not future.done():  # an interrupt between two statements stops neither
            interrupt()
            wait([future], 0.05)


@cache
def _caller(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)

"""Bounded waits that say what they are waiting for."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from quality_pipeline.engines.cancellation import cancellable
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.kept_open import close_kept
from quality_pipeline.stores.store import StoreOptions

T = TypeVar("T")

# Another build ends by itself, however long it takes; an outside client may never let go.
WRITER_SECONDS = 3600.0
CLIENT_SECONDS = 60.0


class Busy(Exception):
    """Raised by an attempt that must wait. Its text completes "Waiting for ..."."""


class StoreBusy(StoreError):
    """A wait ran out. Nothing is wrong with the store."""


_may_wait = ContextVar("may_wait", default=True)


@contextmanager
def not_waiting() -> Iterator[None]:
    """Within the block, every wait runs out at once."""
    token = _may_wait.set(False)
    try:
        yield
    finally:
        _may_wait.reset(token)


def wait_for(attempt: Callable[[], T], options: StoreOptions, seconds: float) -> T:
    """Repeat `attempt` while it raises Busy: for `seconds`, unless the options set another bound."""
    limit = seconds if options.wait is None else options.wait
    start, said = time.monotonic(), False
    while True:
        try:
            return attempt()
        except Busy as busy:
            close_kept()  # whoever is in the way may be waiting for it
            waited = time.monotonic() - start
            if waited >= limit or not _may_wait.get():
                raise StoreBusy(
                    f"Gave up after waiting {limit:g} s for {busy}. Try again when it is free, or wait longer "
                    "with --wait or QUALITY_PIPELINE_WAIT."
                ) from None
            if waited > 0.5 and not said:
                options.say(f"Waiting up to {limit:g} s for {busy}.")
                said = True
            with cancellable():
                time.sleep(min(0.01 + waited / 10, 0.2))


@contextmanager
def file_lock(path: Path, what: str, options: StoreOptions) -> Iterator[None]:
    """Hold a lock that the system frees if the process dies. A thread may take it again while it holds it."""
    import filelock

    lock = filelock.FileLock(path, is_singleton=True)

    def attempt() -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise Busy(what) from None
        except OSError as error:
            raise StoreError(f"Cannot write to {path.parent}: {error.strerror}. Check the store's path.") from None

    wait_for(attempt, options, WRITER_SECONDS)
    try:
        yield
    finally:
        lock.release()

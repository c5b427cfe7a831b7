"""A bound on how long a user's query may run, on any engine that can be interrupted."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from quality_pipeline.errors import QueryError

_TICK = 0.05


@dataclass(frozen=True)
class TimeLimit:
    """A time limit for queries. Setting `called_off` ends every watched block at once, as Ctrl-C must."""

    seconds: float
    called_off: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def watch(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Once time is up, call `interrupt` until the block ends: a call between two statements stops neither."""
        deadline, ended, late = time.monotonic() + self.seconds, threading.Event(), threading.Event()

        def wait() -> None:
            while not ended.wait(_TICK):
                if time.monotonic() >= deadline or self.called_off.is_set():
                    late.set()
                    with suppress(Exception):  # the next tick tries again
                        interrupt()

        watcher = threading.Thread(target=wait, daemon=True)
        watcher.start()
        try:
            yield
        except Exception:
            if not late.is_set():
                raise
            raise QueryError(
                f"Stopped at the time limit of {self.seconds:g} s. Make the query cheaper, or allow more in its "
                "first line: -- timeout: 2h"
            ) from None
        finally:
            ended.set()
            watcher.join()

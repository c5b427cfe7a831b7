"""Ctrl-C for threads other than the main one, which alone receives signals."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


class Cancellation:
    """The means to stop one thread's work. As with Ctrl-C, it gets one KeyboardInterrupt, and can then clean up."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._interrupts: list[Callable[[], object]] = []
        self._requested = self._delivered = False

    def attach(self) -> None:
        """Govern the calling thread's `cancellable` blocks."""
        _current.set(self)

    def cancel(self) -> None:
        """Repeat this until the thread ends: an interrupt between two statements stops neither."""
        with self._guard:  # so that no interrupt comes late, and hits a statement that cleans up
            self._requested = True
            for interrupt in () if self._delivered else self._interrupts:
                with suppress(Exception):
                    interrupt()

    @contextmanager
    def watch(self, interrupt: Callable[[], object]) -> Iterator[None]:
        self._deliver()
        with self._guard:
            self._interrupts.append(interrupt)
        try:
            yield
        except Exception:
            self._deliver()  # in the place of the error that the interrupt caused
            raise
        finally:
            with self._guard:
                self._interrupts.remove(interrupt)
        self._deliver()

    def _deliver(self) -> None:
        with self._guard:
            if self._requested and not self._delivered:
                self._delivered = True
                raise KeyboardInterrupt


@contextmanager
def cancellable(interrupt: Callable[[], object] = lambda: None) -> Iterator[None]:
    """A block that ends in KeyboardInterrupt if its thread is cancelled. `interrupt` stops the call that it makes."""
    if cancellation := _current.get():
        with cancellation.watch(interrupt):
            yield
    else:
        yield

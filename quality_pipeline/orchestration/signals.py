"""Ctrl-C and SIGTERM during a Dagster run in this process."""

from __future__ import annotations

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def passing_signals_on() -> Iterator[None]:
    """Raise a signal again after the block. Dagster takes one for the end of a single run, or drops it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listening, writing = socket.socketpair()
    with listening, writing:
        listening.setblocking(False)
        writing.setblocking(False)
        before = signal.set_wakeup_fd(writing.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            with suppress(BlockingIOError):
                for number in {*listening.recv(4096)} & {signal.SIGINT, signal.SIGTERM}:
                    signal.raise_signal(number)

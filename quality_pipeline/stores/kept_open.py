"""Keeping a store's file open from one table to the next, since opening and closing it costs more than a small table.

Nobody else can use the file meanwhile. So it is closed before this thread waits for anything or calls a user's
function, and every few seconds for long enough that those who poll for it get in.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

TURN_SECONDS = 3.0
# After a turn the file stays closed for a moment for each opening that was saved, up to the longest poll of a waiter.
GAP_SECONDS, LONGEST_GAP_SECONDS = 0.02, 0.25


@dataclass
class _Kept:
    """What is open: `value`, known as `key`, which `stack` closes. It has had `uses` in a turn that `ends`."""

    stack: ExitStack = field(default_factory=ExitStack)
    key: Hashable = None
    value: Any = None
    uses: int = 0
    ends: float = 0.0
    in_use: bool = False

    def close(self) -> None:
        if not self.in_use:
            self.key, self.value, self.uses = None, None, 0
            self.stack.close()


_kept: ContextVar[_Kept | None] = ContextVar("kept", default=None)


@contextmanager
def keeping_open() -> Iterator[None]:
    """Within the block, and on this thread, what `kept_open` opens may outlast its use."""
    token = _kept.set(kept := _Kept())
    try:
        yield
    finally:
        _kept.reset(token)
        kept.close()


def close_kept() -> None:
    """Close what is kept open, unless it is in use."""
    if kept := _kept.get():
        kept.close()


def count_use() -> None:
    """Note a step that shares another's use of what is open. It saves an opening too, and so lengthens the gap."""
    if (kept := _kept.get()) and kept.in_use:
        kept.uses += 1


@contextmanager
def kept_open(
    key: Hashable, opening: Callable[[], AbstractContextManager[T]], sound: Callable[[T], bool]
) -> Iterator[T]:
    """The value of `opening`, or that of its last use with this `key` if that is still open and `sound`."""
    kept = _kept.get()
    if not kept or kept.in_use:
        with opening() as value:
            yield value
        return
    if kept.uses and time.monotonic() > kept.ends:
        gap = min(GAP_SECONDS * (kept.uses - 1), LONGEST_GAP_SECONDS)
        kept.close()
        time.sleep(gap)
    if kept.key != key or not sound(kept.value):
        kept.close()
        kept.value = kept.stack.enter_context(opening())
        kept.key, kept.ends = key, time.monotonic() + TURN_SECONDS
    kept.in_use, kept.uses = True, kept.uses + 1
    try:
        yield kept.value
    finally:
        kept.in_use = False

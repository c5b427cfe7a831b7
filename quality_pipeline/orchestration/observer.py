"""How a caller in the same process hears what the gate does inside a Dagster run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from quality_pipeline.gate.gate import Attempt
from quality_pipeline.results import TableResult


class Observer:
    """Override what you want to hear."""

    def planned(self, steps: int) -> None:
        """This many tables and partitions will get a result."""

    def started(self, label: str) -> None: ...

    def waiting(self, message: str) -> None: ...

    def crashed(self, attempt: Attempt) -> None:
        """A table's own function raised `attempt.exception`."""

    def finished(self, result: TableResult) -> None: ...


current: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    token = current.set(observer)
    try:
        yield
    finally:
        current.reset(token)

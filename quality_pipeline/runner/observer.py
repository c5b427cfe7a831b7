"""How a caller hears of a build as it goes."""

from __future__ import annotations

from quality_pipeline.gate.gate import Attempt
from quality_pipeline.results import TableResult


class Observer:
    """A listener to one build. Override what you want to hear."""

    def planned(self, steps: int) -> None:
        """This many tables and partitions will get a result."""

    def started(self, label: str) -> None: ...

    def waiting(self, message: str) -> None: ...

    def audited(self, attempt: Attempt) -> None:
        """A table has its verdict, which is not committed yet."""

    def crashed(self, attempt: Attempt) -> None:
        """A table's own function raised `attempt.exception`."""

    def finished(self, result: TableResult) -> None: ...

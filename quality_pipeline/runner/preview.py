"""What a build that is only tried would change: each table's result, with the diff of its candidate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from quality_pipeline.diff.compare import compare, key_of
from quality_pipeline.diff.model import Diff
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import QueryError
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import Reader, TableInput, reading
from quality_pipeline.names import same_name
from quality_pipeline.results import TableResult
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.version_diff import warnings_of
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.versions import Part


@dataclass(frozen=True)
class PlannedResult:
    """What would become of a table or partition.

    diff:       its candidate against what is published, even if that is rejected. None if there is nothing to compare.
    downstream: the assets that depend on it, selected or not.
    """

    result: TableResult
    diff: Diff | None
    downstream: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict() | {"diff": self.diff and self.diff.to_dict(), "downstream": [*self.downstream]}


@dataclass
class CandidateDiffs(Observer):
    """Compares each candidate with `published`, a store in the same engine, and passes the rest on to `observer`."""

    published: Store
    observer: Observer
    _diffs: dict[tuple[str, str | None], Diff] = field(default_factory=dict)

    def planned(self, steps: int) -> None:
        self.observer.planned(steps)

    def started(self, label: str) -> None:
        self.observer.started(label)

    def finished(self, result: TableResult) -> None:
        self.observer.finished(result)

    def audited(self, attempt: Attempt) -> None:
        request, table = attempt.request, attempt.request.table
        if not attempt.has_candidate or not attempt.audit or not attempt.change:
            return
        written = (
            write.rows for write in attempt.change.writes if same_name(write.table, table.name) and not write.patch
        )
        with reading(self.published, table.contract.timezone) as reader:
            try:
                self._diffs[request.place] = _diff(attempt, next(written, attempt.audit.accepted), reader)
            except QueryError as error:  # such as of damaged rows, which a build would replace
                self.observer.waiting(f"{request.label} cannot be compared: {error.without_values}")

    def of(self, result: TableResult) -> Diff | None:
        if result.outcome == "unchanged" or (result.outcome == "published" and not result.checks):
            rows = (result.rows or 0) - result.quarantined
            return Diff(old_rows=rows, new_rows=rows)
        return self._diffs.get((result.table, result.partition))


def _diff(attempt: Attempt, candidate: Relation | None, reader: Reader) -> Diff:
    request, table = attempt.request, attempt.request.table
    old = reader.rows(TableInput.of(table, request.window)) if reader.exists(table.name) else None
    quarantining = {rule.name for rule in table.rules if rule.on_failure == "quarantine"}
    diff = compare(reader.engine, old, candidate, key_of(table.contract))
    diff = diff.redacted(attempt.redactor, [check for check in attempt.result.checks if check.name not in quarantining])
    if old and (redactor := reader.redactor(request.project, table)).withholds_errors:
        state = reader.state(*request.place)
        return diff.redacted(redactor, warnings_of(reader, table, [Part(state, state.version)]))
    return diff

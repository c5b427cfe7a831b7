"""`drill`: which checks notice a fault that is injected into a copy of a published table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.types import INTEGER
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import ContractError
from quality_pipeline.gate.auditing import audit_table
from quality_pipeline.gate.inputs import Reader, TableInput, reading
from quality_pipeline.gate.request import Request
from quality_pipeline.orchestration.direct_invocation import provided
from quality_pipeline.reports.drill import Trial
from quality_pipeline.results import CheckResult
from quality_pipeline.sources.rows import ROW, Rows
from quality_pipeline.stores.store import Store
from quality_pipeline.testing.faults import Fault, Fix, faults_of
from quality_pipeline.testing.scratch import Scratch


def drill(
    requests: Sequence[Request], store: Store, resources: Mapping[str, Any], *, any_partition: bool
) -> Iterator[Trial]:
    """The trials of one table, on the latest of its requested partitions, or of any, that has published rows."""
    table = requests[0].table
    with Scratch(store, table.contract.timezone) as scratch, reading(scratch) as reader:
        request = _with_rows(requests, reader, any_partition)
        if not request:
            return
        # Only the checks run, so the resources of the table's own function are not set up.
        with provided(replace(request, table=replace(table, body=None)), resources) as request:
            published = reader.rows(TableInput.of(table, request.window))
            columns = {name: (reader.local.dialect.name(name), kind) for name, kind in published.columns.items()}
            numbered = reader.local.select(published.sql, columns | {ROW: ("row_number() OVER ()", INTEGER)})
            trials = _Trials(
                request, scratch, scratch.keep(reader.local, numbered), reader.redactor(request.project, table)
            )
            yield from map(trials.run, faults_of(request, reader, trials.clean))


def _with_rows(requests: Sequence[Request], reader: Reader, any_partition: bool) -> Request | None:
    table = requests[0].table
    if not reader.exists(table.name):
        return None
    if table.contract.partitions and not table.contract.external:
        filled = [key for key, state in reader.states(table.name).items() if state.version and state.version.rows]
        keys = [key for key in filled if key and (any_partition or any(key == r.partition for r in requests))]
        return replace(requests[0], partition=max(keys)) if keys else None
    filled_requests = (r for r in reversed(requests) if reader.local.count(reader.rows(TableInput.of(table, r.window))))
    return next(filled_requests, None)


class _Trials:
    """Audits a table with one fault after another, against the verdicts on its `clean` rows."""

    def __init__(self, request: Request, scratch: Scratch, clean: Relation, redactor: Redactor) -> None:
        self.request, self.scratch, self.clean, self.redactor = request, scratch, clean, redactor
        self._before = self._judge(request, clean)

    def run(self, fault: Fault) -> Trial:
        after = self._judge(self.request, fault.rows)
        caught = _newly_flagged(self._before, after)
        quarantining = {rule.name for rule in self.request.table.rules if rule.on_failure == "quarantine"}
        was = {check.name: check for check in self._before}
        stopped = [
            check.name
            for check in after
            if (check.blocks and not was[check.name].blocks)
            or (check.name in quarantining and (check.failed_rows or 0) > (was[check.name].failed_rows or 0))
        ]
        caught = caught or stopped
        fix = None if caught else next((fix for fix in fault.fixes if self._catches(fix, fault)), None)
        return Trial(
            table=self.request.table.name,
            partition=self.request.partition,
            fault=fault.kind,
            column=fault.column,
            outcome="stopped" if stopped else "warned" if caught else "missed",
            caught_by=caught,
            fix=fix.line(sensitive=self.redactor.hides(fault.column) if fault.column else False) if fix else None,
        )

    def _catches(self, fix: Fix, fault: Fault) -> bool:
        """Whether the contract with this line passes the clean rows and flags the faulty ones."""
        table = self.request.table
        try:
            contract = fix.applied_to(table.contract)
        except ContractError:
            return False
        request = replace(self.request, table=replace(table, contract=contract, checks=()))
        new = [rule for rule in contract.rules if rule not in table.contract.rules]
        before = self._judge(request, self.clean, new)
        passes = all(check.status == "passed" for check in before)
        return passes and bool(_newly_flagged(before, self._judge(request, fault.rows, new)))

    def _judge(self, request: Request, rows: Relation, rules: Any = None) -> list[CheckResult]:
        with reading(self.scratch) as reader:
            return audit_table(request, reader, Rows(reader.local, rows), self.redactor, rules=rules).checks


def _newly_flagged(before: list[CheckResult], after: list[CheckResult]) -> list[str]:
    """Checks that could not be evaluated block too, but are named only if nothing else noticed."""
    passed = {check.name for check in before if check.status == "passed"}
    flagged = [check for check in after if check.name in passed and check.status != "passed"]
    return [check.name for check in flagged if check.status != "error"] or [check.name for check in flagged]

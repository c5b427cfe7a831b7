"""What `debug` shows of a table's attempt: its inputs, candidate, verdicts and failing rows, as frames."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from quality_pipeline.audit.quarantine import FAILED_CHECKS
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.frames import to_pandas
from quality_pipeline.engines.handle import Table
from quality_pipeline.engines.select import bind
from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.calls import arguments, as_arguments
from quality_pipeline.gate.checks import invalid_rows, tables_of
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Check
from quality_pipeline.results import TableResult
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.staging import Stager
from quality_pipeline.sources.rows import LOCATORS
from quality_pipeline.stores.transaction import Transaction


def latest_failed(requests: Sequence[Request], reader: Reader) -> Request:
    """Of a table's partitions the latest that was rejected or crashed, else the latest."""
    states = reader.states(requests[0].table.name)
    failed = [request for request in requests if request.partition in states and states[request.partition].failed]
    return (failed or requests)[-1]


def staged(request: Request, transaction: Transaction) -> Attempt:
    """The table taken through the gate. An input whose latest candidate was rejected is read as last published."""
    flags = Flags(force=True, allow_stale=True, adopt=True)
    request = replace(request, flags=flags, limit=sys.maxsize, preview=True)  # a limit keeps a copy of the rows
    attempt = Stager(Observer()).stage(request, transaction)
    if not attempt.audit and attempt.result.outcome != "crashed":
        raise ProjectError(f"{attempt.result.label} cannot be built ({attempt.result.reason}).")
    outcome = attempt.result.outcome
    return replace(attempt, result=replace(attempt.result, outcome="checked" if attempt.audit else outcome, reason=""))


class Frames:
    """The frames behind an attempt, for as long as its transaction lasts."""

    def __init__(self, attempt: Attempt, reader: Reader) -> None:
        self._attempt, self._reader, self.request = attempt, reader, attempt.request

    def inputs(self) -> dict[str, pd.DataFrame]:
        """The tables that it and its checks read."""
        request = self.request
        return {name: self._frame(self._reader.rows(request.input(name))) for name in request.table.dependencies}

    def audited(self) -> dict[str, pd.DataFrame]:
        """None after a crash."""
        rows, found, result = self._attempt.rows, self._attempt.audit, self._attempt.result
        if not rows or not found:
            return {}
        failing = [self._frame(found.failing_rows()), *self._failing_rows(result, found.accepted)]
        verdicts = [(c.name, c.status, c.failed_rows, c.message) for c in result.checks]
        checks = pd.DataFrame(verdicts, columns=["name", "status", "failed_rows", "message"])
        came = self._reader.local.bring(rows.engine, rows.relation)
        return {
            "candidate": self._frame(came).drop(columns=list(LOCATORS), errors="ignore"),
            "accepted": self._frame(found.accepted),
            "checks": checks.astype({"failed_rows": "Int64"}),
            "offenders": pd.concat([each for each in failing if len(each)] or failing, ignore_index=True),
        }

    def _failing_rows(self, result: TableResult, accepted: Relation) -> Iterator[pd.DataFrame]:
        """The gate keeps only a few rows of a SQL or Python check, so one that failed runs again."""
        for check in self.request.table.checks:
            if result.check(check.name).failed_rows:
                yield self._returned_by(check, accepted).assign(**{FAILED_CHECKS: check.name})

    def _returned_by(self, check: Check, accepted: Relation) -> pd.DataFrame:
        engine, tables = self._reader.local, tables_of(check, self.request, self._reader, accepted)
        if not isinstance(check.body, Function):
            return self._frame(bind(self.request.bound(check.body), tables, engine))
        value = check.body.call(**arguments(check.body, as_arguments(check.body, engine, tables), self.request))
        value = value.read() if isinstance(value, Table) else value
        value = value.to_pandas() if hasattr(value, "to_pandas") else value
        return value if isinstance(value, pd.DataFrame) else invalid_rows(pd.Series(value), self._frame(accepted))[1]

    def _frame(self, rows: Relation) -> pd.DataFrame:
        return to_pandas(self._reader.local.collect(rows, self._attempt.result.label))

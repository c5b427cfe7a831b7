"""One table's build on a scratch copy of its real inputs, step by step, for `debug`. It cannot publish."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pandas as pd

from quality_pipeline.audit.rule_evaluator import FAILED_CHECKS
from quality_pipeline.audit.validate import checked
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.frames import to_pandas
from quality_pipeline.engines.handle import Table
from quality_pipeline.engines.select import bind
from quality_pipeline.errors import ProjectError
from quality_pipeline.gate import candidates
from quality_pipeline.gate.calls import arguments, as_arguments
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.judging import judge
from quality_pipeline.gate.notebook_kernel import run_notebook
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.planning.decision import decide
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Check
from quality_pipeline.project.notebooks import Notebook
from quality_pipeline.results import TableResult
from quality_pipeline.sources.rows import LOCATORS, Rows
from quality_pipeline.stores.store import Store


def most_telling(requests: Sequence[Request], reader: Reader) -> Request:
    """Of a table's partitions the latest that was rejected or crashed, else the latest."""
    states = reader.states(requests[0].table.name)
    failed = [request for request in requests if request.partition in states and states[request.partition].failed]
    return (failed or requests)[-1]


class Rehearsal:
    """An input whose latest candidate was rejected is read as it was last published."""

    def __init__(self, request: Request, store: Store, reader: Reader) -> None:
        self.request, self._reader = replace(request, flags=Flags(force=True, allow_stale=True)), reader
        self._decision = decide(self.request, store, reader)
        self.label = self._decision.result.label
        if self._decision.action not in ("build", "audit"):
            raise ProjectError(f"{self.label} cannot be built ({self._decision.reason}).")
        self.sensitive = reader.sensitive(request.table)
        if isinstance(request.table.body, Function):
            self.sensitive |= candidates.inherited(request, reader)

    def inputs(self) -> dict[str, pd.DataFrame]:
        """The tables that it and its checks read."""
        return {name: self._frame(self._rows_of(name)) for name in self.request.table.dependencies}

    def arguments(self) -> dict[str, Any]:
        body = self.request.table.body
        assert isinstance(body, Function)
        return candidates.function_arguments(body, self.request, self._reader)

    def candidate(self) -> Rows:
        """Raises OwnCodeError as a build would."""
        request, reader, body = self.request, self._reader, self.request.table.body
        if isinstance(body, Notebook):
            return self.returned(run_notebook(body, self.arguments(), request, sensitive=bool(self.sensitive)))
        if isinstance(body, Function):
            return self.returned(candidates.call(request, self.arguments(), None, sensitive=bool(self.sensitive)))
        if body:
            rows, by_lineage = candidates.from_query(request, reader)
            self.sensitive |= by_lineage
            return rows
        with ExitStack() as source:
            if request.table.contract.external:
                rows = reader.raw(TableInput.of(request.table, request.window))
            else:
                rows = candidates.from_source(request, self._decision, reader, source)
            copy = reader.local.stage(reader.local.bring(rows.engine, rows.relation))
        return replace(rows, engine=reader.local, relation=copy, once=False, columnar=False)

    def returned(self, value: Any) -> Rows:
        return candidates.from_frame(value.read() if isinstance(value, Table) else value, self.request, self._reader)

    def judged(self, rows: Rows) -> tuple[TableResult, Callable[[], dict[str, pd.DataFrame]]]:
        """The gate's verdict, and a function that loads the frames behind it, by name."""
        start, table = time.perf_counter(), self.request.table
        found = judge(self.request, self._reader, rows, self.sensitive, closed=self._decision.closed)
        result = checked(table.name, table.contract, found, start)
        result = replace(result, partition=self.request.partition, checks=found.checks)

        def frames() -> dict[str, pd.DataFrame]:
            offenders = [self._frame(found.offenders()), *self._offenders(result, found.accepted)]
            verdicts = [(c.name, c.status, c.failed_rows, c.message) for c in result.checks]
            checks = pd.DataFrame(verdicts, columns=["name", "status", "failed_rows", "message"])
            return {
                "candidate": self._frame(rows.relation).drop(columns=list(LOCATORS), errors="ignore"),
                "accepted": self._frame(found.accepted),
                "checks": checks.astype({"failed_rows": "Int64"}),
                "offenders": pd.concat([each for each in offenders if len(each)] or offenders, ignore_index=True),
            }

        return result, frames

    def _offenders(self, result: TableResult, accepted: Relation) -> Iterator[pd.DataFrame]:
        """The gate keeps only a few rows of a SQL or Python check, so one that failed runs again."""
        for check in self.request.table.checks:
            if result.check(check.name).failed_rows:
                yield self._returned_by(check, accepted).assign(**{FAILED_CHECKS: check.name})

    def _returned_by(self, check: Check, accepted: Relation) -> pd.DataFrame:
        engine, own = self._reader.local, self.request.table.name
        tables = {name: accepted if table == own else self._rows_of(table) for name, table in check.tables.items()}
        if not isinstance(check.body, Function):
            query = check.body.within(self.request.window)
            return self._frame(bind(query, {name.lower(): rows for name, rows in tables.items()}, engine, engine))
        value = check.body.call(**arguments(check.body, as_arguments(check.body, engine, tables), self.request))
        value = value.read() if isinstance(value, Table) else value
        value = value.to_pandas() if hasattr(value, "to_pandas") else value
        if isinstance(value, pd.DataFrame):
            return value
        valid, rows = pd.Series(value).astype("boolean").fillna(True), self._frame(accepted)
        bad = valid.index[~valid]
        return rows.loc[bad] if bad.name is None and bad.isin(rows.index).all() else bad.to_frame(index=False)

    def _rows_of(self, name: str) -> Relation:
        return self._reader.rows(TableInput.of(self.request.project.tables[name], self.request.window))

    def _frame(self, rows: Relation) -> pd.DataFrame:
        return to_pandas(self._reader.local.collect(rows, self.label))

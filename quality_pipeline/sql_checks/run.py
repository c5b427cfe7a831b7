"""Running a folder of checks, and judging what each returned."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from quality_pipeline.audit import verdicts
from quality_pipeline.audit.samples import json_value
from quality_pipeline.contracts.redaction import HIDE_ALL
from quality_pipeline.engines.native import Returned
from quality_pipeline.engines.select import tables_read
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QualityPipelineError, QueryError
from quality_pipeline.results import TableResult
from quality_pipeline.sql_checks.connectors import Connector, PluginRunner, StoreRunner, connected, values_of
from quality_pipeline.sql_checks.files import FileCheck, read_checks
from quality_pipeline.sql_checks.outputs import CheckRows, ConsoleOutput, Output

TIMEOUT, MAX_ROWS, JOBS = 600.0, 10, 4


def run_sql_checks(
    folder: str | os.PathLike[str],
    connector: Connector,
    outputs: Iterable[Output] | None = None,
    *,
    timeout: float = TIMEOUT,
    max_rows: int = MAX_ROWS,
    jobs: int = JOBS,
) -> TableResult:
    """Run every `.sql` file under `folder`. Any row that one returns is a failure.

    `connector` is a store, its URL, or a context manager whose value has `execute_query(sql)`. `timeout` is in
    seconds, for each check. Outputs are called from this thread, in the order of the files.
    """
    if timeout <= 0 or max_rows < 0 or jobs < 1:
        raise QualityPipelineError("`timeout` and `jobs` must be above 0, and `max_rows` cannot be below it.")
    start, place, cancelled = time.monotonic(), Path(folder), threading.Event()
    checks, broadcast = read_checks(place), _Broadcast([ConsoleOutput()] if outputs is None else list(outputs))
    with connected(connector) as target, ThreadPoolExecutor(jobs) as pool:

        def run(check: FileCheck) -> CheckRows:
            seconds = check.timeout.total_seconds() if check.timeout else timeout
            return _run(check, target, max_rows, TimeLimit(seconds, cancelled))

        try:
            started = (broadcast.start(check) for check in checks)
            found = pool.map(run, started) if target.concurrent else map(run, started)
            results = [broadcast.end(check, rows).result for check, rows in zip(checks, found, strict=True)]
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
    if broadcast.failure:
        raise broadcast.failure
    seconds = time.monotonic() - start
    return TableResult(table=place.resolve().name, outcome="checked", seconds=seconds, checks=results, file=str(place))


class _Broadcast:
    """Reports each check to every output, even if one of them raises. The first `failure` is kept."""

    def __init__(self, outputs: list[Output]) -> None:
        self._outputs = outputs
        self.failure: Exception | None = None

    def start(self, check: FileCheck) -> FileCheck:
        self._call("log", check.label, None, None)
        return check

    def end(self, check: FileCheck, rows: CheckRows) -> CheckRows:
        self._call("error" if rows.result.blocks else "log", check.label, rows, check.file.text)
        return rows

    def _call(self, method: str, *arguments: Any) -> None:
        for output in self._outputs:
            try:
                getattr(output, method)(*arguments)
            except Exception as error:
                self.failure = self.failure or error


def _run(check: FileCheck, target: StoreRunner | PluginRunner, keep: int, limit: TimeLimit) -> CheckRows:
    redactor, rows = HIDE_ALL, []
    try:
        if check.problem:
            raise QueryError(check.problem)
        redactor = target.redactor(check)
        returned = target.run(check, 0 if redactor.holds_sensitive else keep, limit)
        is_share = returned.total and check.tolerance and check.tolerance.percent
        judged = int(target.value(_size_query(check, target.dialect), limit)) if is_share else None
        result = verdicts.of_query(check, check.label, returned.total, judged, sample=_sample(returned))
        rows = returned.rows
        if redactor.holds_sensitive and returned.total:
            result = replace(result, message=f"{result.message} (withheld: they may hold sensitive values)")
    except QualityPipelineError as error:
        result = verdicts.verdict(check, "error", redactor.error(error))
    result = replace(result, file=str(check.file.path), sql=check.file.text.strip() or None)
    return CheckRows([] if result.status == "passed" else rows or [(result.message,)], result)


def _size_query(check: FileCheck, dialect: str | None) -> str:
    """Counts the table that a percentage is of: the one that the header names, else the only one that is read."""
    try:
        if name := check.file.header.get("table"):
            tables = [exp.to_table(name, dialect=check.dialect or dialect)]
        else:
            tables = list(tables_read(exp.maybe_parse(check.file.text, dialect=check.dialect or dialect)))
    except SqlglotError:
        tables = []
    names = {".".join(part.sql(dialect or check.dialect) for part in table.parts) for table in tables}
    if len(names) != 1:
        raise QueryError(f"Cannot tell what {check.tolerance} is a share of. Say it in the first line: -- table: NAME")
    return f"SELECT count(*) FROM {names.pop()}"


def _sample(returned: Returned) -> list[dict[str, Any]]:
    samples = []
    for row in returned.rows:
        cells: dict[str, Any] = {}
        for number, (name, value) in enumerate(zip_longest(returned.columns, values_of(row)), start=1):
            name = name or f"column{number}"
            cells[f"{name}_{number}" if name in cells else name] = json_value(value)
        samples.append(cells)
    return samples

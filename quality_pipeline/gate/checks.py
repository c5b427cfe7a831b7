"""Running a table's SQL and Python checks on the rows that would be published."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from quality_pipeline.audit import verdicts
from quality_pipeline.audit.samples import first_rows, json_value
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.handle import Table
from quality_pipeline.engines.scanner import SAMPLE_ROWS
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QueryError
from quality_pipeline.gate.calls import arguments, as_arguments
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Request
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Check
from quality_pipeline.project.modules import own_traceback
from quality_pipeline.results import CheckResult

_RETURNS = "A check returns a bool, a boolean Series of the valid rows, or a frame of the failing rows"


def run_checks(
    request: Request, reader: Reader, candidate: Relation, rows: int, redactor: Redactor
) -> Iterator[CheckResult]:
    """A check that reads a table with sensitive columns reports counts only, as it can return anything."""
    for check in request.table.checks:
        secret = redactor.withholds_errors or redactor.for_check(check.name).withholds_errors
        try:
            relations = tables_of(check, request, reader, candidate)
            run = _python if isinstance(check.body, Function) else _sql
            result = run(check, relations, request, reader, rows, secret)
        except QueryError as error:
            result = verdicts.verdict(check, "error", error.without_values if secret else str(error))
        yield from redactor.checks([result])


def tables_of(check: Check, request: Request, reader: Reader, candidate: Relation) -> dict[str, Relation]:
    """The rows behind each name that a check reads."""
    own = request.table.name
    return {n: candidate if table == own else reader.rows(request.input(table)) for n, table in check.tables.items()}


def invalid_rows(valid: Any, candidate: Any, limit: int | None = None) -> tuple[int, Any]:
    """How many rows a boolean Series finds invalid, and the first of them: a frame's own, if it has their index."""
    import pandas as pd

    bad = valid.index[~valid.astype("boolean").fillna(True)]  # as with `expect`, a missing verdict passes
    by_row = isinstance(candidate, pd.DataFrame) and bad.name is None and bad.isin(candidate.index).all()
    return len(bad), candidate.loc[bad[:limit]] if by_row else bad[:limit].to_frame(index=False)


def _sql(
    check: Check, relations: Mapping[str, Relation], request: Request, reader: Reader, rows: int, secret: bool
) -> CheckResult:
    from quality_pipeline.engines.select import bind

    assert not isinstance(check.body, Function)
    engine = reader.engine
    with TimeLimit(check.timeout.total_seconds()).watch(engine.interrupt):
        query = request.bound(check.body)
        returned = bind(query, relations, engine)
        count = engine.count(returned)
        sample = first_rows(engine, returned) if count else []
    return verdicts.of_query(check, check.file.name, count, rows, sample=sample, sql=check.body.file.text.strip())


def _python(
    check: Check, relations: Mapping[str, Relation], request: Request, reader: Reader, rows: int, secret: bool
) -> CheckResult:
    function, engine = check.body, reader.engine
    assert isinstance(function, Function)
    tables = as_arguments(function, engine, relations)
    given = arguments(function, tables, request)
    try:
        value = function.call(**given)
    except AssertionError as error:
        return verdicts.of_measure(check, False, (not secret and str(error)) or f"not true: {check.describe()}")
    except (Exception, SystemExit) as error:
        return verdicts.verdict(check, "error", own_traceback(error, sensitive=secret))
    own = next(tables[name] for name, table in check.tables.items() if table == request.table.name)
    return _verdict(check, True if value is None and function.asserts else value, own, rows)


def _verdict(check: Check, value: Any, candidate: Any, rows: int) -> CheckResult:
    import numpy as np
    import pandas as pd

    if isinstance(value, bool | np.bool_):
        return verdicts.of_measure(check, bool(value), f"{'' if value else 'not true: '}{check.describe()}")
    if isinstance(value, Table):
        with value.opened() as (engine, failing):
            count, sample = engine.count(failing), first_rows(engine, failing)
        return verdicts.of_count(check, f"break {check.name}", count, rows, sample=sample)
    value = value.to_pandas() if hasattr(value, "to_pandas") else value
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = pd.Series(value)
    if isinstance(value, pd.DataFrame):
        return verdicts.of_count(check, f"break {check.name}", len(value), rows, sample=_sample(value))
    if not isinstance(value, pd.Series) or pd.api.types.infer_dtype(value) not in ("boolean", "empty"):
        kind = f"a Series of {value.dtype}" if isinstance(value, pd.Series) else type(value).__name__
        asserts = ", or is annotated `-> None` and asserts" if value is None else ""
        return verdicts.verdict(
            check, "error", f"{check.name} returned {kind.removesuffix('Type')}. {_RETURNS}{asserts}."
        )
    candidate = candidate.to_pandas() if hasattr(candidate, "to_pandas") else candidate
    count, first = invalid_rows(value, candidate, SAMPLE_ROWS)
    return verdicts.of_count(check, f"break {check.name}", count, len(value), sample=_sample(first))


def _sample(frame: Any) -> list[dict[str, Any]]:
    head = frame.head(SAMPLE_ROWS)
    if any(name is not None and name not in head.columns for name in head.index.names):
        head = head.reset_index()
    cells = head.astype(object).where(head.notna(), None).itertuples(index=False)
    plain = ((cell.item() if hasattr(cell, "dtype") and not cell.ndim else cell for cell in row) for row in cells)
    return [{str(name): json_value(cell) for name, cell in zip(head.columns, row, strict=True)} for row in plain]

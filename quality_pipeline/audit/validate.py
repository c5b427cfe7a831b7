"""`validate`: audit a frame, files or a store's table by a contract, with no Dagster and no change to the data."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from quality_pipeline.audit.audit import audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.contracts.key_rules import References
from quality_pipeline.contracts.metric import counterparts
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.pool import pooled_duckdb
from quality_pipeline.errors import QueryError, SourceError, StoreError
from quality_pipeline.names import NameMap
from quality_pipeline.results import TableResult
from quality_pipeline.sources.files import find_files, read_files
from quality_pipeline.sources.places import File, absolute
from quality_pipeline.sources.rows import Rows
from quality_pipeline.sources.tables import read_marked_table, read_table
from quality_pipeline.stores.marks import StoreMarks
from quality_pipeline.stores.store import Store


def validate(
    data: Any,
    contract: Contract | str | os.PathLike[str],
    *,
    references: Mapping[str, Any] | None = None,
    name: str | None = None,
    now: datetime | None = None,
    failed_rows: str | os.PathLike[str] | None = None,
) -> TableResult:
    """Audit a pandas, Polars or Arrow frame, a file, a glob, a list of files, or a store's table called `name`.

    `references` has the tables that `references` and `equals` name, each a frame or a path; a store's other tables need
    not be given. `name` is the table's own, by default that of the contract's file. `now` is the moment from which
    `fresh` measures. `failed_rows` is a .csv or .parquet file to write every failing row to.
    """
    start = time.perf_counter()
    contract = contract if isinstance(contract, Contract) else Contract.load(contract, name)
    name = name or contract.name or "data"
    parents = NameMap(references or {})
    if failed_rows:
        from quality_pipeline.audit.failed_rows import check_target, write_failed_rows

        check_target(Path(failed_rows), _input_paths(data, name, parents, contract))
    with ExitStack() as stack:
        session = None
        if isinstance(data, Store):
            session = stack.enter_context(data.session(contract.timezone, read_only=True))
        reads_files = any(isinstance(each, str | os.PathLike | list | tuple) for each in (data, *parents.values()))
        local = DuckDB if reads_files else pooled_duckdb
        engine = session.engine if session else stack.enter_context(local(contract.timezone))

        def parent(table: str, keys: Contract) -> Rows:
            if table in parents:
                return read_data(engine.local, parents[table], keys, table)
            if not session:
                raise QueryError(f"The parent `{table}` was not given. Pass `--ref {table}=FILE`, or `references=`.")
            try:
                return read_table(session, table, keys)
            except StoreError as error:
                raise QueryError(str(error)) from None

        rows = read_marked_table(session, name, contract) if session else read_data(engine.local, data, contract, name)
        marked = [*rows.sensitive, *(_referring_to_marks(StoreMarks(session), contract) if session else ())]
        redactor = Redactor.of(contract, marked).given(rows.relation.columns)
        compared = counterparts(contract.rules)
        if compared:
            marks = StoreMarks(session) if session else None
            hidden = {
                rule for rule, other in compared.items() if marks and marks.of_table(other.table).among(other.columns)
            }
            redactor = replace(
                redactor, rules={r.name: r for r in contract.rules}, hidden_counterparts=frozenset(hidden)
            )
        found = audit(rows, contract, AuditContext(table=name, parents=parent, now=now, redactor=redactor))
        if failed_rows:
            write_failed_rows(found, Path(failed_rows))
    file = str(contract.path) if contract.path else None
    return TableResult(
        table=name,
        outcome="checked",
        rows=found.rows,
        quarantined=found.quarantined,
        seconds=time.perf_counter() - start,
        checks=[replace(check, file=file) for check in found.checks] if file else found.checks,
        file=file,
    )


def _referring_to_marks(marks: StoreMarks, contract: Contract) -> Iterator[str]:
    """The columns that refer to one which the store records as sensitive."""
    for rule in contract.rules:
        if isinstance(rule, References):
            keys = marks.of_table(rule.table).among(rule.to)
            yield from (part for part, key in zip(rule.parts, rule.to, strict=True) if key in keys)


def _input_paths(data: Any, name: str, parents: Mapping[str, Any], contract: Contract) -> list[Path]:
    paths = [contract.path] if contract.path else []
    if isinstance(data, Store):
        tables = [name, *(rule.table for rule in contract.rules if isinstance(rule, References))]
        tables += [other.table for other in counterparts(contract.rules).values()]
        paths += [path for table in tables for path in data.paths(table)]
    return paths + [path for each in (data, *parents.values()) for path in _files(each) if isinstance(path, Path)]


def read_data(engine: DuckDB, data: Any, contract: Contract, name: str) -> Rows:
    if paths := _files(data):
        return read_files(engine, paths, contract)
    from quality_pipeline.sources.frames import read_frame

    return read_frame(engine, data, name)


def _files(data: Any) -> list[File]:
    """The files of a path, a folder, a glob or a list of those. Anything else has none."""
    patterns = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return []
    files: dict[str, File] = {}
    for pattern in patterns:
        if not (found := find_files(pattern)):
            raise SourceError(f"No file matches {pattern}. Check the path.")
        files |= {str(absolute(path)): path for path in found}
    return [files[name] for name in sorted(files)]

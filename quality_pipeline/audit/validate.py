"""`validate`: audit a frame or files by a contract, with no store and no Dagster."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from quality_pipeline.audit.audit import Audit, audit
from quality_pipeline.audit.surroundings import Surroundings
from quality_pipeline.contracts.model import Contract
from quality_pipeline.errors import QueryError, SourceError
from quality_pipeline.results import TableResult
from quality_pipeline.sources.files import find_files, read_files
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.duckdb_engine import DuckDB


def validate(
    data: Any,
    contract: Contract | str | os.PathLike[str],
    *,
    references: Mapping[str, Any] | None = None,
    name: str | None = None,
    now: datetime | None = None,
) -> TableResult:
    """Audit a pandas, Polars or Arrow frame, a file or a glob.

    `references` has the parents of `references` rules by name, each a frame or a path. `name` is the table's own;
    by default that of the contract's file. `now` is the moment from which `fresh` measures.
    """
    start = time.perf_counter()
    contract = contract if isinstance(contract, Contract) else Contract.load(contract)
    name = name or (contract.path.stem if contract.path else "data")
    with DuckDB(contract.timezone) as engine:
        around = Surroundings(table=name, local=engine, parents=given_parents(engine, references or {}), now=now)
        return checked(name, contract, audit(read_data(engine, data, contract, name), contract, around), start)


def read_data(engine: DuckDB, data: Any, contract: Contract, name: str) -> Rows:
    if not isinstance(data, str | os.PathLike):
        from quality_pipeline.sources.frames import read_frame

        return read_frame(engine, data, name)
    if paths := find_files(data):
        return read_files(engine, paths, contract)
    raise SourceError(f"No file matches {Path(data)}. Check the path.")


def given_parents(engine: DuckDB, parents: Mapping[str, Any]) -> Callable[[str, Contract], Rows]:
    def find(table: str, contract: Contract) -> Rows:
        for name, data in parents.items():
            if name.lower() == table.lower():
                return read_data(engine, data, contract, name)
        raise QueryError(f"The parent table `{table}` was not given. Pass `--ref {table}=FILE`, or `references=`.")

    return find


def checked(name: str, contract: Contract, found: Audit, start: float) -> TableResult:
    """The result of an audit that publishes nothing. `start` is from `time.perf_counter`."""
    file = str(contract.path) if contract.path else None
    return TableResult(
        table=name,
        outcome="checked",
        rows=found.rows,
        quarantined=found.quarantined,
        seconds=time.perf_counter() - start,
        checks=[replace(check, file=file) for check in found.checks],
        file=file,
    )

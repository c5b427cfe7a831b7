"""Assertions about tables, whose failures say what differs."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pandas as pd

from quality_pipeline.audit.audit import audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.probes import handle_on
from quality_pipeline.audit.validate import read_data, validate
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.types import FLOAT_DIGITS, ColumnType
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.handle import Table
from quality_pipeline.errors import QualityPipelineError, did_you_mean
from quality_pipeline.names import same_name
from quality_pipeline.results import TableResult
from quality_pipeline.stores.marks import StoreMarks
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.urls import open_store
from quality_pipeline.testing.differences import Closeness, column_differences, row_differences
from quality_pipeline.testing.input_overrides import as_data
from quality_pipeline.testing.run import Run, explained

__tracebackhide__ = True

ContractLike = Contract | str | os.PathLike[str]


def assert_meets_contract(data: Any, contract: ContractLike, **options: Any) -> None:
    """No rule blocks, and none would quarantine a row. `options` are those of `qp.validate`."""
    parents = {name: _loaded(parent) for name, parent in (options.pop("references", None) or {}).items()}
    result = validate(_loaded(data), contract, references=parents, **options)
    if not result.ok or result.quarantined:
        raise AssertionError(f"The rows do not meet the contract.\n{explained(result)}")


def assert_schema(data: Any, expected: ContractLike | Mapping[str, str], *, ordered: bool = False) -> None:
    """The columns are exactly those of a contract, or of `{name: type}`, in spelling and type."""
    if isinstance(expected, Mapping):
        expected = Contract(columns={name: {"type": kind} for name, kind in expected.items()})
    columns = (expected if isinstance(expected, Contract) else Contract.load(expected)).columns
    data = as_data(data)
    with handle_on(data) as table, table.opened() as (_, rows):
        found = rows.columns
    faults = column_differences(list(found), list(columns))
    for name, column in columns.items():
        if name in found and column.type and not _holds(found[name], column.type, isinstance(data, pd.DataFrame)):
            faults.append(f"{name} holds {found[name]}, not {column.type}")
    if ordered and not faults and list(found) != list(columns):
        faults.append(f"the order is {', '.join(found)}, not {', '.join(columns)}")
    _refuse("The schema differs:", faults)


def assert_tables_equal(actual: Any, expected: Any, *, rtol: float = 1e-9, atol: float = 1e-12) -> None:
    """The same columns and rows in any order, with floats approximately equal.

    `expected` may also be a list of rows, a dict of columns, or a file, whose text takes the types of `actual`.
    """
    _refuse("The tables differ:", _differences(actual, expected, partial(math.isclose, rel_tol=rtol, abs_tol=atol)))


def assert_rejected(outcome: Run | TableResult, table: str | None = None, *, by: str) -> None:
    """The check called `by` failed, so that the table was not published. One that only warned or broke will not do."""
    results = [outcome] if isinstance(outcome, TableResult) else outcome.results
    results = [result for result in results if table is None or same_name(result.table, table)]
    checks = [check for result in results for check in result.checks if check.name == by]
    if any(check.status == "failed" for check in checks):
        return
    names = dict.fromkeys(check.name for result in results for check in result.checks)
    found = f"{checks[0].status}: {checks[0].message}" if checks else f"did not run. {did_you_mean(by, names)}"
    others = [explained(result) for result in getattr(outcome, "results", results) if not result.ok]
    _refuse(
        f"Expected a rejection by {by}, but that check {'gave ' if checks else ''}{found}",
        others or ["Nothing failed."],
    )


def assert_idempotent(write: Run | Callable[[], object], store: Store | str | None = None) -> None:
    """Writing a second time leaves every table of the store as the first time did.

    `write` is a run, which is built again, or a function that writes to `store`, which is called twice.
    """
    if isinstance(write, Run):
        store, again = write.store, write.again
        _refuse("The first run failed:", [] if write.ok else [write.explain()])
    elif store is None:
        raise QualityPipelineError("Say which store the function writes to: assert_idempotent(write, store).")
    else:
        store, again = open_store(store) if isinstance(store, str) else store, write  # type: ignore[assignment]
        write()
    before = _contents(store)
    _refuse("The first run wrote no table.", [] if before else [f"The store is {store.url}."])
    second = again()
    _refuse("The second run failed:", [second.explain()] if isinstance(second, Run) and not second.ok else [])
    after = _contents(store)
    faults = [f"{name} {'appeared' if name in after else 'is gone'}" for name in sorted(before.keys() ^ after.keys())]
    for name in sorted(before.keys() & after.keys()):
        with store.session(read_only=True) as session:
            masked = StoreMarks(session).of_table(name).among(after[name].column_names)
        lines = _differences(after[name], before[name], partial(math.isclose, abs_tol=1e-12), masked)
        faults += [f"{name}:", *(f"  {line}" for line in lines)] if lines else []
    _refuse("The second run changed the store:", faults)


def _refuse(heading: str, faults: list[str]) -> None:
    if faults:
        raise AssertionError("\n  ".join([heading, *(line for fault in faults for line in fault.splitlines())]))


def _loaded(data: Any) -> Any:
    if not isinstance(data, Table):
        return as_data(data)
    with data.opened() as (engine, rows):
        return engine.collect(rows, data.name)


def _holds(found: ColumnType, wanted: ColumnType, in_pandas: bool) -> bool:
    """pandas has no dtype for dates or decimals, so there they are what a store hands to functions."""
    if in_pandas and wanted.kind == "decimal":
        return found.kind in ("decimal", "null") or (found.kind == "float" and wanted.precision <= FLOAT_DIGITS)
    return str(found) in (str(wanted), "null") or (in_pandas and (found.kind, wanted.kind) == ("timestamp", "date"))


def _differences(actual: Any, expected: Any, close: Closeness, masked: Collection[str] = ()) -> list[str]:
    with handle_on(_loaded(actual)) as table:
        ours, kinds = table.read(), table.columns
    if isinstance(expected, str | os.PathLike):
        expected = _read_as(expected, kinds)
    with handle_on(_loaded(as_data(expected, kinds))) as table:
        theirs = table.read()
    if faults := column_differences(list(ours.columns), list(theirs.columns)):
        return faults
    for name in kinds:
        if ours[name].dtype.kind == "M" and theirs[name].dtype == "str":
            theirs[name] = _times(theirs[name], zoned=kinds[name] == "timestamptz")
    decimals = [name for name, kind in kinds.items() if kind.startswith("decimal")]
    return row_differences(ours, theirs, close, decimals, masked)


def _times(texts: pd.Series, *, zoned: bool) -> pd.Series:
    """ISO text as datetimes, in UTC if `zoned` and it has no offset. pandas 2 would refuse a year such as 9999."""
    times = (datetime.fromisoformat(text) if isinstance(text, str) and text else None for text in texts)
    return pd.Series([t.replace(tzinfo=UTC) if t and zoned and not t.tzinfo else t for t in times], dtype=object)


def _read_as(file: str | os.PathLike[str], kinds: Mapping[str, str]) -> Any:
    types = {name: ColumnType.recorded(kind) for name, kind in kinds.items()}
    columns = {name: {} if kind.kind == "other" else {"type": kind} for name, kind in types.items()}
    contract = Contract(columns=columns, checks=[{"rows": {"min": 0}}], extra_columns="keep")
    with DuckDB() as local:
        context = AuditContext(table="expected", parents=lambda name, keys: read_data(local, name, keys, name))
        found = audit(read_data(local, file, contract, "expected"), contract, context)
        wrong = [f"{check.name}: {check.message}" for check in found.checks if check.status == "failed"]
        _refuse(f"The table does not have the columns and types of {os.fspath(file)}:", wrong)
        return local.collect(found.accepted, "expected")


def _contents(store: Store) -> dict[str, Any]:
    return {name: _loaded(store.table(name)) for name in (store.tables() if store.exists() else ())}

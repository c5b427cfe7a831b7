"""The diff of two files."""

from __future__ import annotations

from collections.abc import Sequence

from quality_pipeline.audit.validate import read_data
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.diff.compare import compare, key_of
from quality_pipeline.diff.model import Diff
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.errors import QueryError, SourceError, did_you_mean
from quality_pipeline.sources.rows import LOCATORS


def diff_files(old: str, new: str, contract: Contract, key: Sequence[str] = ()) -> Diff:
    """Values are compared as the files hold them. The contract says how to read those, and what is sensitive."""
    key = key or key_of(contract)
    redactor = Redactor.of(contract)
    with DuckDB(contract.timezone) as engine:
        try:
            before, after = (_read(engine, path, contract, key) for path in (old, new))
            diff = compare(engine, before, after, key)
        except QueryError as error:
            raise QueryError(redactor.error(error)) from None
    return diff.redacted(redactor.given(before.columns)).redacted(redactor.given(after.columns))


def _read(engine: DuckDB, path: str, contract: Contract, key: Sequence[str]) -> Relation:
    rows = read_data(engine, path, contract, path)
    columns = {name: kind for name, kind in rows.relation.columns.items() if name not in LOCATORS}
    relation = engine.pick(rows.relation, columns)
    for name in (name for name in key if not relation.find(name)):
        raise SourceError(f"{path} has no column `{name}` to match rows by. {did_you_mean(name, columns)}")
    return engine.stage(relation) if rows.once else relation

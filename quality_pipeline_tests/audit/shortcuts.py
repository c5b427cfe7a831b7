"""Audits on an engine with other thresholds, so that a tiny table takes the shortcuts of a large one."""

from dataclasses import replace

from quality_pipeline.audit.audit import audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.validate import read_data
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.settings import Thresholds
from quality_pipeline.results import TableResult

# Keys go by hashes and columns by value counts; batches are small and on disk; samples come together.
TINY = Thresholds(
    large_rows=0,
    large_bytes=0,
    arrow_conditions=0,
    rows_per_value=1,
    separate_samples=0,
    held_bytes=16,
    batch_bytes=24,
    bit_set_rows=3,
    remembered_rows=0,
)
NO_BIT_SETS = replace(TINY, bit_set_range=0, most_bit_sets=0)


class CollidingDuckDB(DuckDB):
    """Most of its keys' hashes collide."""

    def repeated(self, rows, hashed, most):
        return super().repeated(rows, f"hash({hashed} % 5)", most)


def validate_with(thresholds, data, contract, *, references=None, now=None):
    with CollidingDuckDB(contract.timezone, thresholds=thresholds) as engine:

        def parent(name, keys):
            return read_data(engine, references[name], keys, name)

        rows = read_data(engine, data, contract, "data")
        found = audit(rows, contract, AuditContext(table="data", parents=parent, now=now))
    return TableResult(
        table="data", outcome="checked", rows=found.rows, quarantined=found.quarantined, checks=found.checks
    )

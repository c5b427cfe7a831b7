"""Makes a tiny table take the ways that only large ones do."""

from contextlib import contextmanager

import pytest

from quality_pipeline.audit import evidence
from quality_pipeline.audit import value_counts as tallies
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb import bit_sets, repeats, spool
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.sources import cells, parquet, text_stream


@contextmanager
def as_if_large(*, bits=True):
    """Keys go by hashes that mostly collide, columns by tallies; batches are small and on disk; samples come together.

    Without `bits`, integers lie too far apart for a bit set.
    """
    whole = DUCKDB.hash
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DuckDB, "few_rows", 0)
        patch.setattr(DUCKDB, "hash", lambda values: f"hash({whole(values)} % 5)")
        patch.setattr(tallies, "FEW", 1)
        patch.setattr(repeats, "BUCKETS", 2)
        patch.setattr(repeats, "BATCH_HASHES", 3)
        patch.setattr(repeats, "HELD_BYTES", 16)
        patch.setattr(spool, "HELD_BYTES", 0)
        patch.setattr(text_stream, "BLOCK_BYTES", 128)
        patch.setattr(evidence, "MAX_SEPARATE_SAMPLES", 0)
        patch.setattr(cells, "RUN_BYTES", 128)
        patch.setattr(parquet, "SMALL_BYTES", 0)
        patch.setattr(bit_sets, "MAX_BITS", bit_sets.MAX_BITS * bits)
        yield

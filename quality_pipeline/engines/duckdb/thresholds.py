"""The sizes at which DuckDB's shortcuts start to pay. No result depends on them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    # Past this many rows, keys go by their hashes, and costly conditions by value counts.
    large_rows: int = 250_000
    # Past this size, Parquet files get a scan for each column.
    large_bytes: int = 1 << 20
    # Value counts pay when each value stands for this many rows of the first batch.
    rows_per_value: int = 5
    # Past this many samples, planning a query for each costs more than two scans for all.
    separate_samples: int = 20
    # DuckDB copies a bit set for each vector of rows, so for a wider range of integers a join is quicker.
    bit_set_range: int = 1 << 24
    # How much a scratch file holds in memory before it uses the disk.
    held_bytes: int = 8 << 20
    # The size of a batch of text, and of a batch of hashes.
    batch_bytes: int = 4 << 20

"""The numbers that tune DuckDB: the settings of a whole database, and the sizes at which shortcuts pay."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from quality_pipeline.engines.threads import THREADS
from quality_pipeline.names import NameSet

MEMORY_BYTES, THREAD_BYTES = 512_000_000, 64_000_000


class GlobalSettings:
    """Settings of a whole database, and so of users' connections too: a low memory limit, and no downloads.

    They are only for a database that nobody else has open, and leave out the `configured` ones.
    """

    def __init__(self, connection: DuckDBPyConnection, configured: Iterable[str] = ()) -> None:
        # DuckDB's own limit is 80% of the memory of the machine, or of the container.
        query = "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
        ((self._ceiling, threads),) = connection.execute(query).fetchall()
        self._memory = min(max(MEMORY_BYTES, THREAD_BYTES * threads), self._ceiling // 2)
        self._configured = NameSet("memory_limit" if name == "max_memory" else name for name in configured)
        self.impose(connection)

    def impose(self, connection: DuckDBPyConnection) -> None:
        connection.execute("".join(f"SET {name} = '{value}';" for name, value in self._values().items()))

    def lift(self, connection: DuckDBPyConnection) -> None:
        connection.execute("".join(f"RESET {name};" for name in self._values()))

    @property
    def can_grow(self) -> bool:
        return "memory_limit" in self._values() and self._memory < self._ceiling

    def grow(self, connection: DuckDBPyConnection) -> None:
        """Allow more memory, for a statement that cannot spill."""
        self._memory = min(4 * self._memory, self._ceiling)
        self.impose(connection)

    def _values(self) -> dict[str, str]:
        values = {"memory_limit": f"{self._memory}B", "autoinstall_known_extensions": "false"}
        return {name: value for name, value in values.items() if name not in self._configured}


@dataclass(frozen=True)
class Thresholds:
    """The sizes at which DuckDB's shortcuts start to pay. No result depends on them."""

    # Past this many rows, keys go by their hashes, and costly conditions by value counts.
    large_rows: int = 250_000
    # Past this size, Parquet files get a scan for each column.
    large_bytes: int = 1 << 20
    # Past this many conditions, planning them costs more than reading a Parquet file's numbers with Arrow.
    arrow_conditions: int = 500
    # Value counts pay when each value stands for this many rows of the first batch.
    rows_per_value: int = 5
    # Past this many samples, planning a query for each costs more than two scans for all.
    separate_samples: int = 20
    # DuckDB copies a bit set for each vector of rows, so for a wider range of integers a join is quicker.
    bit_set_range: int = 1 << 24
    # Up to this many rows for each bit set, judging them again costs less than noting the quarantined ones.
    remembered_rows: int = 20_000
    # How many of a file's rows share a bit set, and past how many such sets the rows are staged with a flag instead.
    bit_set_rows: int = 1 << 20
    most_bit_sets: int = 2_000
    # How much a scratch file holds in memory before it uses the disk.
    held_bytes: int = 8 << 20
    # The size of a batch of text, and of a batch of hashes. Each thread has one in hand, so few can afford larger ones.
    batch_bytes: int = (16 << 20) // max(THREADS, 2)

"""The settings that DuckDB keeps for a whole database, and so for users' connections to it as well as ours."""

from __future__ import annotations

from collections.abc import Iterable

from duckdb import DuckDBPyConnection

from quality_pipeline.names import NameSet

MEMORY_BYTES, THREAD_BYTES = 512_000_000, 64_000_000


class GlobalSettings:
    """A low memory limit, past which DuckDB spills to disk, and no downloading of extensions.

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

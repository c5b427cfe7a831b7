"""What the engines on a server share."""

from __future__ import annotations

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Engine


class RemoteEngine(Engine):
    """An engine on a server. Its `local` DuckDB is opened on first use, and ends with it."""

    _local: DuckDB | None = None

    @property
    def local(self) -> DuckDB:
        self._local = self._local or DuckDB(self.timezone)
        if self._local.timezone != self.timezone:
            self._local.set_timezone(self.timezone)
        return self._local

"""The `postgresql://` store: its schema, its sessions, and the locks by which writers take turns."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from quality_pipeline.engines.postgres.connection import Server
from quality_pipeline.engines.postgres.engine import Postgres
from quality_pipeline.errors import StoreError
from quality_pipeline.names import folded
from quality_pipeline.stores.postgres.locks import holders
from quality_pipeline.stores.postgres.session import PostgresSession, find_schema
from quality_pipeline.stores.store import Capabilities, Store, StoreOptions
from quality_pipeline.stores.waiting import WRITER_SECONDS, Busy, wait_for

# Like the other stores' locks, one that a thread holds can be taken again by that thread.
_held: set[tuple[int, str, int]] = set()


class PostgresStore(Store):
    """One schema of a PostgreSQL database."""

    capabilities = Capabilities(keeps_replaced=True, patches=True, shared_relations=True, concurrent_builds=True)

    def __init__(self, url: str, options: StoreOptions) -> None:
        self.server, self.options = Server(url), options
        self.url = self.server.url

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[PostgresSession]:
        session = PostgresSession(self.server, self.options, timezone, read_only=read_only)
        with session.engine:
            yield session

    @contextmanager
    def lock(self, table: str) -> Iterator[None]:
        """An advisory lock on a connection of its own, which the server frees when that connection ends."""
        with Postgres(self.server, {}) as engine:
            schema = find_schema(engine, self.options.schema)
            key = int.from_bytes(hashlib.sha256(folded(f"quality-pipeline {schema}.{table}").encode()).digest()[:7])
            mine = (threading.get_ident(), self.url, key)
            if mine in _held:
                yield
                return

            def attempt() -> None:
                if not engine.fetch(f"SELECT pg_try_advisory_lock({key})")[0][0]:
                    held = f"locktype = 'advisory' AND (CAST(classid AS BIGINT) << 32) + CAST(objid AS BIGINT) = {key}"
                    raise Busy(f"{holders(engine, held)} to finish writing {table} in schema {schema}")

            wait_for(attempt, self.options, WRITER_SECONDS)
            _held.add(mine)
            try:
                yield
            finally:
                _held.remove(mine)
                # Closing frees it only a moment later, when the next writer may already have asked.
                with suppress(StoreError), engine.step() as cursor:
                    cursor.execute(f"SELECT pg_advisory_unlock({key})")

"""One writer for each table. Spark has no locks, but its metastore lets only one client create a given name.

The writer holds the view `_quality_lock_TABLE` and renews it while it lives. Every change that it makes starts with
`Lease.guard`, in the same request, so a writer that has lost the lease changes nothing.
"""

from __future__ import annotations

import os
import re
import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

import filelock

from quality_pipeline.engines.spark.catalog import Catalog
from quality_pipeline.engines.spark.connection import Connection, Refused
from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.waiting import WRITER_SECONDS, Busy, wait_for

TERM = timedelta(seconds=60)
RENEW_SECONDS = 10.0
# A lease that was taken over keeps a name of this kind until nobody can still be racing for it.
BROKEN, BROKEN_AGE = "_quality_broken", timedelta(days=1)


class Lease:
    """The right to write one table, which expires unless it is renewed."""

    def __init__(self, catalog: Catalog, table: str) -> None:
        self._catalog, self._connection, self._table = catalog, catalog.connection, table
        self._id = f"id_{secrets.token_hex(12)}"
        self._name = f"_quality_lock_{table}"
        self._view = catalog.qualified(self._name)
        # Fails unless the view is this writer's, as only then has it a column of that name.
        self.proof = f"SELECT {self._id} FROM {self._view} WHERE FALSE"

    @contextmanager
    def held(self, options: StoreOptions) -> Iterator[None]:
        released = threading.Event()
        with filelock.FileLock(_liveness_file(self._id)):
            try:
                wait_for(self._take, options, WRITER_SECONDS)
                threading.Thread(target=self._renew, args=[released], daemon=True).start()
                yield
            finally:
                released.set()
                with suppress(StoreError):  # the server is gone: the file stays, to tell that this holder is too
                    with suppress(QueryError):  # the lease is not this writer's
                        self._connection.script(self.proof, f"DROP VIEW {self._view}")
                    _liveness_file(self._id).unlink(missing_ok=True)

    def guard(self, connection: Connection, *statements: str) -> None:
        """Run the statements if the lease is still this writer's."""
        try:
            connection.script(self.proof, *statements)
        except Refused as error:
            if error.about.isdisjoint([SPARK.name(self._id), self._view]):
                raise StoreError(f"Spark could not change {self._table}: {error}") from None
            raise StoreError(
                f"Another run took over {self._table}, as this one was silent for {TERM.seconds} s. "
                "This run's rows were not published. Run it again."
            ) from None

    def _take(self) -> None:
        now = self._connection.now()
        holder = SPARK.text(f"process {os.getpid()} on {socket.gethostname()}")
        properties = f"'id' = '{self._id}', 'holder' = {holder}, 'renewed' = '{now.isoformat()}'"
        try:
            self._connection.fetch(f"CREATE VIEW {self._view} TBLPROPERTIES ({properties}) AS SELECT 1 AS {self._id}")
            return
        except Refused as error:
            other = (self._catalog.describe(self._name) or {}).get("table_properties")
            # The view that was in the way may be gone by now, or even between Spark's own two looks at it.
            if not other and not error.condition.startswith("TABLE_OR_VIEW_"):
                raise StoreError(f"Cannot write to the schema {self._catalog.schema}: {error}") from None
        if other and other["id"] == self._id:  # the client sent the request twice
            return
        if other and (now - datetime.fromisoformat(other["renewed"]) > TERM or _has_died(other["id"])):
            self._break(other)
        elif other:
            raise Busy(f"another run that is writing {self._table} ({other['holder']})")
        self._take()

    def _break(self, other: dict[str, str]) -> None:
        """A rename fails if its target exists, so of several who saw this lease run out only one removes a lease."""
        target = f"{BROKEN}_{datetime.fromisoformat(other['renewed']).timestamp():.0f}_{other['id']}"
        try:
            self._connection.fetch(f"ALTER VIEW {self._view} RENAME TO {self._catalog.qualified(target)}")
        except Refused:
            raise Busy(f"another run that is taking over {self._table}") from None

    def _renew(self, released: threading.Event) -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(Exception):  # the next change finds out whether the lease was lost
                renewed = f"'renewed' = '{self._connection.now().isoformat()}'"
                self.guard(self._connection, f"ALTER VIEW {self._view} SET TBLPROPERTIES ({renewed})")


def _liveness_file(lease: str) -> Path:
    """A file that the holder keeps locked, so that a run on the same machine need not wait out a dead one's term."""
    return Path(tempfile.gettempdir(), f"quality-pipeline-{re.sub('[^0-9a-z]', '', lease)}.lock")


def _has_died(lease: str) -> bool:
    if _liveness_file(lease).exists():
        with suppress(OSError), filelock.FileLock(_liveness_file(lease), blocking=False):
            _liveness_file(lease).unlink()
            return True
    return False

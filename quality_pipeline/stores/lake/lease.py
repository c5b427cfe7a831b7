"""Taking turns at a table in a bucket, which has no locks: an object that its holder renews by conditional writes.

A lease only spares writers wasted work. One that has lost its lease is stopped by the journal (journal.py).
"""

from __future__ import annotations

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from quality_pipeline.buckets.clients import Changed, client, reaching
from quality_pipeline.buckets.urls import BucketError, BucketUrl
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.waiting import WRITER_SECONDS, Busy, wait_for

TERM_SECONDS, RENEW_SECONDS = 60.0, 10.0

_held: set[tuple[BucketUrl, int, int]] = set()


class Lease:
    """The turn to write `what`, which expires unless it is renewed."""

    def __init__(self, url: BucketUrl, what: str) -> None:
        self._url, self._what = url, what
        self._holder = {"id": uuid.uuid4().hex, "host": socket.gethostname(), "process": os.getpid()}

    @contextmanager
    def held(self, options: StoreOptions) -> Iterator[None]:
        """A thread may take it again while it holds it."""
        if (mine := (self._url, os.getpid(), threading.get_ident())) in _held:
            yield
            return
        wait_for(self._take, options, WRITER_SECONDS)
        released = threading.Event()
        renewing = threading.Thread(target=self._renew, args=[released], daemon=True)
        _held.add(mine)
        try:
            renewing.start()
            yield
        finally:
            _held.remove(mine)
            released.set()
            renewing.join()
            self._replace_own({})

    def _take(self) -> None:
        other, meta = self._read()
        if other.get("id") == self._holder["id"]:  # the library sent the request twice
            return
        if other and time.time() - meta["last_modified"].timestamp() < TERM_SECONDS and not self._has_died(other):
            raise Busy(f"another run that is writing {self._what} (process {other['process']} on {other['host']})")
        try:
            self._write(self._holder, meta)
        except Changed:
            raise Busy(f"another run that is writing {self._what}") from None

    def _renew(self, released: threading.Event) -> None:
        while not released.wait(RENEW_SECONDS):
            self._replace_own(self._holder | {"renewed": time.time()})

    def _replace_own(self, holder: dict[str, Any]) -> None:
        with suppress(BucketError, FileNotFoundError):  # it then expires
            current, meta = self._read()
            if current.get("id") == self._holder["id"]:
                self._write(holder, meta)

    def _has_died(self, other: dict[str, Any]) -> bool:
        return other["host"] == self._holder["host"] and not psutil.pid_exists(other["process"])

    def _read(self) -> tuple[dict[str, Any], dict[str, Any]]:
        with suppress(FileNotFoundError), reaching(self._url):
            answer = client(self._url).get(self._url.key)
            meta = answer.meta
            return json.loads(bytes(answer.bytes())), meta
        return {}, {}

    def _write(self, holder: dict[str, Any], seen: dict[str, Any]) -> None:
        with reaching(self._url):
            mode = {"e_tag": seen["e_tag"]} if seen else "create"
            client(self._url).put(self._url.key, json.dumps(holder).encode(), mode=mode)

"""Filling a small step's commit with the steps that follow it, as a session and a commit cost more than its audit.

Each is decided, audited and recorded by itself, and reads the earlier ones as if they were committed. A batch ends
before a step that needs anything more, and that step has its own turn.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile

from quality_pipeline.contracts.reading import FileSource, TableSource
from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate.auditing import compares_partitions
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Request
from quality_pipeline.project.model import TableSpec
from quality_pipeline.project.source_files import file_status, size_of, source_files
from quality_pipeline.runner.groups import Place
from quality_pipeline.runner.preparation import is_prepared
from quality_pipeline.runner.references import key_holders, locked_with, orphans
from quality_pipeline.runner.staging import Stager
from quality_pipeline.stores.kept_open import count_use
from quality_pipeline.stores.transaction import Transaction


@dataclass(frozen=True)
class BatchLimits:
    """When a batch is full, so that its memory is bounded, other runs get their turn and a kill loses little.

    Each of its `tables` takes a lock, which on a server is a connection. A step that reads more than `rows` from other
    tables, or more than `file_bytes` from files, gains nothing by a batch and would hold it up.
    """

    steps: int = 64
    tables: int = 16
    seconds: float = 1.0
    rows: int = 250_000
    file_bytes: int = 8 << 20


class Batcher:
    """Fills the commits of one run."""

    def __init__(self, stager: Stager, limits: BatchLimits) -> None:
        self._stager, self._limits = stager, limits
        # The members of a batch whose commit failed, which is likely the fault of just one.
        self.suspects: set[Place] = set()
        # The tables that have had findings, whose queries must name their inputs as they are published.
        self._with_findings: set[TableSpec] = set()

    def fill(self, first: Attempt, following: Iterable[Request], transaction: Transaction) -> Iterator[Attempt]:
        """Stage some of the `following` requests after `first`, which is all that the transaction holds."""
        if first.request.place in self.suspects or not _stands_alone(first.request) or not _is_settled(first):
            return
        limits, last, rows = self._limits, first.request.table, _rows_held(first)
        ends = time.monotonic() + limits.seconds - first.result.seconds
        if rows > limits.rows or first.result.seconds > limits.seconds:
            return
        for request in self._locked(first.request, following, transaction):
            if rows > limits.rows or time.monotonic() > ends:
                return
            if not self._may_join(request, last, transaction) or not (attempt := self._stage(request, transaction)):
                return
            count_use()
            yield attempt
            if not _is_settled(attempt):
                return
            rows, last = rows + _rows_held(attempt), request.table

    def _locked(self, first: Request, following: Iterable[Request], transaction: Transaction) -> list[Request]:
        """Those that may fit in the batch, with their locks taken and their states read."""
        requests, tables = [], set(locked_with(first))
        with suppress(QualityPipelineError):  # here and below, a step's own turn will meet it, and report it
            for request in takewhile(_stands_alone, islice(following, self._limits.steps - 1)):
                tables.update(own := locked_with(request))
                if transaction.engine.distributed or len(tables) > self._limits.tables:
                    break
                if not transaction.lock_if_free(own):
                    break
                requests.append(request)
            if requests:
                inputs = (r.project.tables[name] for r in requests for name in r.table.dependencies)
                whole = [(table.name, None) for table in inputs if not table.contract.partitions]
                transaction.prefetch([*(request.place for request in requests), *whole])
        return requests

    def _may_join(self, request: Request, last: TableSpec, transaction: Transaction) -> bool:
        if request.table in self._with_findings and _reads_staged(request, transaction):
            return False
        try:
            if last.parents or compares_partitions(last):  # the reasons in its quarantine read rows that may change
                transaction.next_table(last.contract.timezone)
            transaction.refresh()
            reader = Reader(transaction)
            return _is_small(request, reader, self._limits) and is_prepared(request, reader)
        except (QualityPipelineError, OSError):
            return False

    def _stage(self, request: Request, transaction: Transaction) -> Attempt | None:
        """None if it must be left to its own turn after all."""
        self._stager.unblock(request.place)
        before, reads_staged = transaction.staged, _reads_staged(request, transaction)
        attempt = self._stager.stage(request, transaction)
        if reads_staged and _has_findings(attempt):
            self._with_findings.add(request.table)
        elif attempt.result.outcome != "blocked" and not _needs_others(attempt, transaction):
            return attempt
        transaction.keep_first(before)
        return None


def _stands_alone(request: Request) -> bool:
    """Whether it is committed by itself, and nothing of it can see the store other than through the transaction."""
    table, tables = request.table, request.project.tables
    if request.flags.together or table.publish_with or request.preview or request.override:
        return False
    if table.functions or table.contract.write or isinstance(table.contract.source, TableSource):
        return False
    return not any(tables[name].contract.external for name in (table.name, *table.dependencies))


def _is_small(request: Request, reader: Reader, limits: BatchLimits) -> bool:
    if isinstance(request.table.contract.source, FileSource):
        files = source_files(request.table, request.window)
        return sum(size_of([file_status(file)]) for file in files) <= limits.file_bytes
    return sum(version.rows for source in request.inputs()[0] for _, version in reader.versions(source)) <= limits.rows


def _reads_staged(request: Request, transaction: Transaction) -> bool:
    return any(map(transaction.writes_to, request.table.dependencies))


def _has_findings(attempt: Attempt) -> bool:
    """Whether its result has a query or an error, which may name where an input was read from."""
    checks = attempt.result.checks
    return bool(attempt.result.error) or any((c.sql and c.rule != "sql") or c.status == "error" for c in checks)


def _is_settled(attempt: Attempt) -> bool:
    """A crash is recorded after the commit, so no later step could see it."""
    return attempt.result.outcome not in ("crashed", "blocked")


def _needs_others(attempt: Attempt, transaction: Transaction) -> bool:
    """Whether it would orphan published rows, or may take over a key of another partition."""
    try:
        rejected = attempt.result.outcome == "rejected"
        return any(key_holders(attempt, Reader(transaction)) if rejected else orphans([attempt], transaction))
    except QualityPipelineError:
        return True


def _rows_held(attempt: Attempt) -> int:
    return (attempt.result.rows or 0) if attempt.has_candidate else 0

"""The hashes that may occur more than once in a stream. Sorting finds them several times quicker than grouping.

Each batch is dealt into buckets by some upper bits, and only the lower 32 are put aside, as those sort twice as fast.
Only a few buckets are in memory at a time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa

from quality_pipeline.engines.duckdb.spill import spilling
from quality_pipeline.engines.threads import in_order

BUCKETS = 256  # a power of two, up to 256
KEPT_BITS = (1 << 32) - 1
# Small buckets are sorted together, up to what fits a processor's cache.
_SORTED_BYTES = 1 << 20


def repeats(batches: Iterable[pa.RecordBatch], held_bytes: int) -> Iterator[pa.RecordBatch]:
    """Of one column of uint64 with no NULL, the `KEPT_BITS` of all that repeat and of a few others, as `h`."""
    with spilling(), tempfile.SpooledTemporaryFile(held_bytes) as file:
        bounds = []
        for dealt, ends in in_order(partial(_deal, batch) for batch in batches):
            bounds.append(file.tell() + 4 * ends)
            file.write(dealt.data)
        step = min(max(BUCKETS * _SORTED_BYTES // (file.tell() + 1), 1), BUCKETS)
        ranges = ([first, min(first + step, BUCKETS)] for first in range(0, BUCKETS, step))
        buckets = (_gather(file, (each[span] for each in bounds), held_bytes) for span in ranges)
        for found in in_order(partial(repeated_in, hashes) for hashes in buckets):
            if len(found):
                yield pa.record_batch(
                    [pa.Array.from_buffers(pa.uint32(), len(found), [None, pa.py_buffer(found)])], ["h"]
                )


def _deal(batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
    """The hashes in the order of their buckets, and the bounds of those."""
    column = batch.column(0)
    hashes = np.frombuffer(column.buffers()[1], np.uint64, len(column), 8 * column.offset)
    bucket = (hashes >> 32).astype(np.uint8) & (BUCKETS - 1)
    order = np.argsort(bucket, kind="stable")
    ends = np.searchsorted(bucket, np.arange(BUCKETS, dtype=np.uint8), "right", order)
    return hashes.astype(np.uint32).take(order), np.append(0, ends)


def _gather(file: IO[bytes], spans: Iterable[np.ndarray], limit: int) -> np.ndarray:
    held = bytearray()
    for start, end in spans:
        file.seek(start)
        held += file.read(end - start)
        if len(held) > limit:  # a key with few values fills one bucket, and two copies of each say enough
            values, copies = np.unique(np.frombuffer(held, np.uint32), return_counts=True)
            held = bytearray(values.repeat(copies.clip(max=2)).data)
            limit = max(limit, 2 * len(held))
    return np.frombuffer(held, np.uint32)


def repeated_in(hashes: np.ndarray) -> np.ndarray:
    """Each value that occurs more than once. The array is sorted in place."""
    hashes.sort()
    again = hashes[1:][hashes[1:] == hashes[:-1]]
    return np.delete(again, np.flatnonzero(again[1:] == again[:-1]))

"""What a bucket holds under a prefix, with ETags. Within `shared_listings`, no prefix is asked for twice."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from quality_pipeline.buckets.clients import client, reaching
from quality_pipeline.buckets.objects import BucketFile
from quality_pipeline.buckets.urls import BucketUrl

_shared: ContextVar[dict[BucketUrl, list[BucketFile]] | None] = ContextVar("listings", default=None)


@contextmanager
def shared_listings(*, afresh: bool = False) -> Iterator[None]:
    """Within the block, a listing also answers for the folders below it. `afresh` sets an outer block's aside."""
    outer = _shared.get()
    token = _shared.set({} if afresh or outer is None else outer)
    try:
        yield
    finally:
        _shared.reset(token)


def are_shared() -> bool:
    return _shared.get() is not None


def is_listed(url: BucketUrl) -> bool:
    """Whether a shared listing covers the URL, so that asking about it costs no request."""
    return any(folder in (_shared.get() or ()) for folder in (url, *url.parents))


def listing(folder: BucketUrl, start: str = "", *, deep: bool = True) -> list[BucketFile]:
    """The objects in a folder whose names begin with `start`, by key. Unless `deep`, none in its subfolders."""
    shared = _shared.get()
    known = {} if shared is None else shared
    files = next((known[above] for above in (folder, *folder.parents) if above in known), None)
    if files is None:
        files = _list(folder, deep)
        if deep:
            known[folder] = files
    prefix = f"{folder.key}/{start}" if folder.key else start
    first, end = (bisect_left(files, key, key=lambda file: file.url.key) for key in (prefix, f"{prefix}\U0010ffff"))
    return [file for file in files[first:end] if deep or file.url.parent == folder]


def _list(folder: BucketUrl, deep: bool) -> list[BucketFile]:
    with reaching(folder):
        store, prefix = client(folder), folder.key or None
        pages = store.list(prefix, chunk_size=1000) if deep else [store.list_with_delimiter(prefix)["objects"]]
        files = [BucketFile.listed(folder, entry) for page in pages for entry in page]
    return sorted(files, key=lambda file: file.url.key)

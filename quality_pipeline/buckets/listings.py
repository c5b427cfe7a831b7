"""What a bucket holds under a prefix, with ETags. Within `shared_listings`, no prefix is asked for twice."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from quality_pipeline.buckets.clients import Refused, client, reaching
from quality_pipeline.buckets.objects import BucketFile, head
from quality_pipeline.buckets.urls import BucketError, BucketUrl

# So many looks into a large folder cost less than listing all of it.
NARROW_LOOKS = 3


@dataclass(frozen=True)
class _Listing:
    """A folder's objects by key: all that are below it, or only its own and the names of its subfolders."""

    files: Sequence[BucketFile]
    subfolders: Sequence[str] = ()

    def starting(self, prefix: str) -> Sequence[BucketFile]:
        first, end = (bisect_left(self.files, key, key=_key) for key in (prefix, f"{prefix}\U0010ffff"))
        return self.files[first:end]


@dataclass
class _Shared:
    """Shared listings, by folder and depth. A failure is kept too, so that it is waited for once."""

    answers: dict[tuple[BucketUrl, bool], _Listing | BucketError] = field(default_factory=dict)
    looks: Counter[BucketUrl] = field(default_factory=Counter)


_shared: ContextVar[_Shared | None] = ContextVar("listings", default=None)


@contextmanager
def shared_listings(*, afresh: bool = False) -> Iterator[None]:
    """Within the block, a listing also answers for the folders below it. `afresh` sets an outer block's aside."""
    token = _shared.set((not afresh and _shared.get()) or _Shared())
    try:
        yield
    finally:
        _shared.reset(token)


def expect_look(folder: BucketUrl) -> None:
    """Announce a look at some part of a folder. From the fourth in a block on, one listing answers them all."""
    if shared := _shared.get():
        shared.looks[folder] += 1
        if shared.looks[folder] > NARROW_LOOKS and not _covering(folder):
            with suppress(Refused):  # the parts may be open all the same
                _ask(folder, deep=True)


def listing(folder: BucketUrl, start: str = "", *, deep: bool = True) -> list[BucketFile]:
    """The objects in a folder whose names begin with `start`, by key. Unless `deep`, none in its subfolders."""
    files = (_covering(folder) or _ask(folder, deep)).starting(f"{folder.key}/{start}" if folder.key else start)
    return [file for file in files if deep or file.url.parent == folder]


def subfolders(folder: BucketUrl) -> list[str]:
    if not _covering(folder):
        return list(_ask(folder, deep=False).subfolders)
    below = (_key(file)[len(folder.key) :].lstrip("/").partition("/") for file in listing(folder))
    return list({name: None for name, slash, _ in below if slash})


def lookup(url: BucketUrl) -> BucketFile | None:
    """The object at exactly this key, if there is one."""
    if known := _covering(url.parent):
        return next((file for file in known.starting(url.key)[:1] if file.url == url), None)
    return head(url)


def _covering(folder: BucketUrl) -> _Listing | None:
    answers = (_shared.get() or _Shared()).answers
    found = (answers.get((above, True)) for above in (folder, *folder.parents))
    return next((answer for answer in found if isinstance(answer, _Listing)), None)


def _ask(folder: BucketUrl, deep: bool) -> _Listing:
    answers = (_shared.get() or _Shared()).answers
    if (folder, deep) not in answers:
        try:
            answers[folder, deep] = _list(folder, deep)
        except BucketError as error:
            answers[folder, deep] = error
    if isinstance(answer := answers[folder, deep], BucketError):
        raise answer
    return answer


def _list(folder: BucketUrl, deep: bool) -> _Listing:
    with reaching(folder):
        store, prefix = client(folder), folder.key or None
        level = {} if deep else store.list_with_delimiter(prefix)
        pages = store.list(prefix, chunk_size=1000) if deep else [level["objects"]]
        files = [BucketFile.listed(folder, entry) for page in pages for entry in page]
    return _Listing(sorted(files, key=_key), [folder.at(key).name for key in level.get("common_prefixes", ())])


def _key(file: BucketFile) -> str:
    return file.url.key

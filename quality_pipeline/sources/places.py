"""Files and folders, on this machine or in a bucket: all that the readers do differently for the two."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePath

from quality_pipeline.buckets.listings import listing, lookup, subfolders
from quality_pipeline.buckets.objects import BucketFile
from quality_pipeline.buckets.urls import BucketUrl, scheme_of
from quality_pipeline.engines.duckdb.spill import spill_folder, spilling

# A data file. Both kinds have a `name` and a `suffix`, can be opened, and print as the user knows them.
File = Path | BucketFile
# Where a file or folder is, or a glob.
Place = Path | BucketUrl

DOWNLOADS_AT_ONCE = 8


def place_of(name: str | os.PathLike[str] | BucketUrl | BucketFile) -> Place:
    """Raises SourceError for a URL that is no bucket's."""
    if isinstance(name, BucketUrl | BucketFile):
        return name.url if isinstance(name, BucketFile) else name
    return BucketUrl.parse(os.fspath(name)) if scheme_of(os.fspath(name)) else Path(name)


def absolute(name: File | Place) -> Place:
    return Path(os.path.abspath(name)) if isinstance(name, Path) else place_of(name)


def real(name: File | Place) -> Place:
    """The one name of a file that may have several, through links."""
    return Path(os.path.realpath(name)) if isinstance(name, Path) else place_of(name)


def full_path(name: File | Place) -> PurePath:
    """For taking a name apart. A bucket counts as a folder at the root."""
    place = absolute(name)
    return place if isinstance(place, Path) else PurePath(os.path.abspath("/"), place.scheme, place.bucket, place.key)


def is_folder(place: Place) -> bool:
    return os.path.isdir(place) if isinstance(place, Path) else not place.key or bool(names_in(place))


def exists(place: Place) -> bool:
    return os.path.exists(place) if isinstance(place, Path) else bool(lookup(place)) or is_folder(place)


def names_in(folder: Place) -> list[str]:
    if isinstance(folder, Path):
        return sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []
    return sorted({*(file.name for file in listing(folder, deep=False)), *subfolders(folder)})


def folders_in(folder: Place) -> list[str]:
    if isinstance(folder, Path):
        return [name for name in names_in(folder) if (folder / name).is_dir()]
    return sorted(subfolders(folder))


def written_at(file: File) -> float:
    """In seconds since 1970. Copying tools set mtime back, but cannot set ctime."""
    return file.stat().st_ctime if isinstance(file, Path) else file.modified


def on_disk(file: File) -> Path:
    """For a library that takes only a path. An object must have been `fetched`."""
    path = file if isinstance(file, Path) else file.copy
    assert path
    return path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder that only this user can open. If the process is killed, a later one removes it."""
    with spilling():
        (folder := Path(spill_folder())).mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def fetched(files: Sequence[File], new_folder: Callable[[], Path]) -> list[File]:
    """The files, with each object downloaded once: the readers pass over a file several times."""
    if not (remote := [file for file in files if isinstance(file, BucketFile) and not file.copy]):
        return list(files)
    with spilling():
        folder = new_folder()
        copies = dict(zip(remote, _download(remote, folder), strict=True))
    return [copies.get(file, file) if isinstance(file, BucketFile) else file for file in files]


def _download(files: Sequence[BucketFile], folder: Path) -> list[BucketFile]:
    pool = ThreadPoolExecutor(DOWNLOADS_AT_ONCE)
    try:
        return list(pool.map(BucketFile.downloaded, files, (folder / str(at) for at in range(len(files)))))
    finally:
        pool.shutdown(cancel_futures=True)

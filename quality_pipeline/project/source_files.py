"""The files behind a source table, and a digest of their content that is recomputed only when they were touched."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

from quality_pipeline.buckets.listings import expect_look, listing, lookup, shared_listings
from quality_pipeline.buckets.objects import BucketFile
from quality_pipeline.buckets.urls import BucketUrl, common_folder, in_bucket
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.reading import PARTITION_FIELD, FileSource, TableSource
from quality_pipeline.errors import SourceError
from quality_pipeline.project.model import TableSpec, shown
from quality_pipeline.sources.files import find_files
from quality_pipeline.sources.paths import hive_folders
from quality_pipeline.sources.places import File, Place, place_of
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.urls import is_outside, open_store

# path: [what stat says of it, the digest of its bytes]
Stamps = dict[str, list[str]]
# Some file systems keep times so coarsely that a second write within this time looks like none.
CLOCK_SECONDS = 2
# More objects than this are checked by a listing, not one by one.
MAX_LOOKUPS = 20


def source_pattern(table: TableSpec, window: Window | None) -> str:
    source = table.contract.source
    assert isinstance(source, FileSource)
    if not window:
        return expanded(source.pattern, table)
    local = window.start.astimezone(ZoneInfo(table.contract.timezone or "UTC"))
    return expanded(source.of_partition(window.key, local), table)


def source_files(table: TableSpec, window: Window | None) -> list[File]:
    """Partitions may share a listing of their bucket. A whole table's is always new, as an old one would lose rows."""
    pattern = source_pattern(table, window)
    if not in_bucket(pattern):
        return find_files(pattern, table.file.parent)
    with shared_listings(afresh=not window):
        shared = PARTITION_FIELD.split(source_pattern(table, None))[0]
        if window and shared.count("/") > 2:  # else each partition has a bucket of its own
            expect_look(BucketUrl.parse(f"{shared}*").before_glob()[0])
        return find_files(pattern)


def stamped_files(stamps: Stamps) -> list[File]:
    return [BucketFile.recorded(name, own[0]) if in_bucket(name) else Path(name) for name, own in stamps.items()]


def source_path(table: TableSpec, window: Window | None) -> Place:
    """Where the files are expected, for messages."""
    place = place_of(source_pattern(table, window))
    return Path(os.path.normpath(table.file.parent / place)) if isinstance(place, Path) else place


def no_such_file(table: TableSpec, window: Window | None) -> SourceError:
    path = source_path(table, window)
    fix = "Add it, or set `if_absent: empty` if a partition may have none" if window else "Correct `source`"
    return SourceError(f"{shown(table.file)}: no file matches {shown(path)}. {fix}.")


def source_store(table: TableSpec) -> Store:
    """The database of a table source. A relative path in its URL starts at the contract's folder."""
    source = table.contract.source
    assert isinstance(source, TableSource)
    relative = r"^(?!postgres)(\w+:///)(?![/~])"  # postgresql:///name is a database on the local socket
    if not is_outside(url := expanded(source.url, table)):
        url = re.sub(relative, lambda m: f"{m[1]}{table.file.parent}/", url)
    return open_store(url, schema="")


def database_files(database: Store, table: str) -> list[Path]:
    """The files that hold a table, with their write-ahead logs. None are known of a server."""
    places = [Path(f"{path}{log}") for path in database.paths(table) for log in ("", "-wal", ".wal")]
    return [
        file for place in places for file in (sorted(place.iterdir()) if place.is_dir() else [place]) if file.is_file()
    ]


def stamp(files: Sequence[File], known: Mapping[str, list[str]]) -> Stamps:
    stamps = {}
    for file in files:
        try:
            status, (before, digest) = file_status(file), known.get(str(file), ("", ""))
            if status != before and isinstance(file, BucketFile):
                digest = hashlib.sha256("/".join([status, *hive_folders(file)]).encode()).hexdigest()
            elif status != before and isinstance(file, Path):
                settled = time.time() - file.stat().st_ctime > CLOCK_SECONDS
                digest = _remembered(file.absolute(), status) if settled else digest_of(file)
        except OSError as error:
            raise SourceError(f"Cannot read {shown(file)}: {error.strerror}.") from None
        stamps[str(file)] = [status, digest]
    return stamps


def digest_of(file: File, size: int | None = None) -> str:
    """Of the file's first `size` bytes or all, and of the folders such as `region=eu` that give its rows a column."""
    with file.open("rb") as content:
        digest = hashlib.sha256() if size is not None else hashlib.file_digest(content, "sha256")
        while size and (chunk := content.read(min(size - content.tell(), 1 << 20))):
            digest.update(chunk)
    digest.update(os.fsencode("/".join(hive_folders(file))))
    return digest.hexdigest()


@lru_cache(maxsize=4096)
def _remembered(file: Path, status: str) -> str:
    """A build asks twice: to plan, and again once it holds the table's lock."""
    return digest_of(file)


def refuse_if_touched(stamps: Stamps) -> None:
    """A file may be scanned once to audit it and again to publish it, so both must have seen the same bytes."""
    files = stamped_files(stamps)
    remote = [file.url for file in files if isinstance(file, BucketFile)]
    with shared_listings(afresh=True):
        if len(remote) > MAX_LOOKUPS:
            listing(common_folder([url.parent for url in remote]))
        for file, (status, _) in zip(files, stamps.values(), strict=True):
            now = lookup(file.url) if isinstance(file, BucketFile) else file if os.path.exists(file) else None
            if not now or file_status(now) != status:
                raise SourceError(f"{shown(file)} changed while it was being read. Build again when it is complete.")


def file_status(file: File) -> str:
    """A text that changes whenever the file is written. Tools can set mtime back, but not ctime."""
    if isinstance(file, BucketFile):
        return file.status
    found = file.stat()
    return f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}"


def size_of(stamp: list[str]) -> int:
    """The size that a file had when it was stamped."""
    return int(stamp[0].partition("-")[0])


def expanded(text: str, table: TableSpec, key: str = "source") -> str:
    """With each `${NAME}` or `${NAME:-default}` taken from the environment."""

    def value(variable: re.Match[str]) -> str:
        if variable[2] is not None:
            return os.environ.get(variable[1]) or variable[2]
        if variable[1] not in os.environ:
            raise SourceError(f"{shown(table.file)}: `{key}` needs the environment variable {variable[1]}. Set it.")
        return os.environ[variable[1]]

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)

"""Where a lake's files are: a local folder or a prefix in a bucket, with the few operations that both have."""

from __future__ import annotations

import os
import shutil
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from multiprocessing.util import Finalize
from pathlib import Path
from typing import NamedTuple

from quality_pipeline.atomic import put_in_place, sync, writing
from quality_pipeline.buckets.clients import Changed, client, reaching
from quality_pipeline.buckets.listings import listing, shared_listings
from quality_pipeline.buckets.objects import BucketFile, head, upload
from quality_pipeline.buckets.urls import BucketUrl
from quality_pipeline.engines.duckdb.spill import spill_folder, spilling
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.lake.lease import Lease
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.waiting import file_lock

RECORDS = "_quality"


class Content(NamedTuple):
    """A small file's bytes, and the tag by which a conditional write names this version of it."""

    data: bytes
    tag: str


class Storage(ABC):
    """Files by their keys, which are paths below `location`."""

    location: str
    folder: Path | None = None
    bucket: BucketUrl | None = None

    def __init__(self, options: StoreOptions) -> None:
        self.options, self._scratch = options, Path(spill_folder())
        # Unlike `weakref.finalize`, this also runs when a worker process ends, and never in a fork of its own process.
        Finalize(self, shutil.rmtree, (self._scratch, True), exitpriority=0)

    def scratch(self, name: str = "") -> Path:
        """A temporary path, which lasts as long as this object."""
        with spilling():
            self._scratch.mkdir(0o700, exist_ok=True)
        return self._scratch / (name or uuid.uuid4().hex)

    @abstractmethod
    def read(self, key: str) -> Content | None: ...

    @abstractmethod
    def write(self, key: str, data: bytes) -> None:
        """Write a new file, which nothing refers to yet."""

    @abstractmethod
    def swap(self, key: str, data: bytes, seen: Content | None) -> bool:
        """Replace a file at once, if it is still as it was `seen`."""

    @abstractmethod
    def files(self, folder: str) -> list[str]:
        """The keys of the files in a folder, in order, without those of its subfolders."""

    @abstractmethod
    def folders(self) -> list[str]:
        """The names of the folders at the top."""

    @abstractmethod
    def has_files(self, folder: str) -> bool: ...

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """Remove those that are there, in order."""

    @abstractmethod
    def local(self, key: str) -> Path:
        """A data file on this machine. Data files never change, so one is downloaded only once."""

    @abstractmethod
    def staging(self, folder: str, prefix: str) -> Path:
        """A path at which to write a file or folder that is bound for `folder`."""

    @abstractmethod
    def add(self, staged: Path, key: str) -> None:
        """Make a staged file a data file."""

    @abstractmethod
    def lock(self, table: str) -> AbstractContextManager[object]: ...


class FolderStorage(Storage):
    """A lake's files in a local folder."""

    folder: Path

    def __init__(self, folder: Path, options: StoreOptions) -> None:
        super().__init__(options)
        self.folder, self.location = folder, str(folder)

    def read(self, key: str) -> Content | None:
        try:
            return Content((self.folder / key).read_bytes(), "")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StoreError(f"Cannot read {self.folder / key}: {error.strerror}.") from None

    def write(self, key: str, data: bytes) -> None:
        with writing(self.folder):
            (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / key).write_bytes(data)
            sync(self.folder / key)

    def swap(self, key: str, data: bytes, seen: Content | None) -> bool:
        lock = self.folder / RECORDS / "locks" / "_commit"
        with file_lock(lock, f"another run's commit in {self.folder}", self.options), writing(self.folder):
            if self.read(key) != seen:
                return False
            staged = self.folder / f"{key}.next"
            staged.write_bytes(data)
            put_in_place(staged, self.folder / key)
        return True

    def files(self, folder: str) -> list[str]:
        return sorted(f"{folder}/{entry.name}" for entry in self._entries(folder) if entry.is_file())

    def folders(self) -> list[str]:
        return [entry.name for entry in self._entries("") if entry.is_dir()]

    def has_files(self, folder: str) -> bool:
        return any(self._entries(folder))

    def delete(self, keys: Iterable[str]) -> None:
        with writing(self.folder):
            for key in keys:
                (self.folder / key).unlink(missing_ok=True)

    def local(self, key: str) -> Path:
        return self.folder / key

    def staging(self, folder: str, prefix: str) -> Path:
        """On the same disk, so that adding the file is a rename."""
        with writing(self.folder):
            self._staging(folder).mkdir(0o700, parents=True, exist_ok=True)
        return self._staging(folder) / prefix

    def add(self, staged: Path, key: str) -> None:
        with writing(self.folder):
            put_in_place(staged, self.folder / key)

    @contextmanager
    def lock(self, table: str) -> Iterator[None]:
        what = f"another run that is writing {table} in {self.folder}"
        with file_lock(self.folder / RECORDS / "locks" / table, what, self.options):
            try:
                yield
            finally:  # also removes what a killed writer left
                shutil.rmtree(self._staging(table), ignore_errors=True)

    def _staging(self, table: str) -> Path:
        return self.folder / RECORDS / "staging" / table

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(self.folder / folder) as entries:
                yield from entries
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise StoreError(f"Cannot read {self.folder / folder}: {error.strerror}.") from None


class BucketStorage(Storage):
    """A lake's files under a prefix in a bucket."""

    bucket: BucketUrl

    def __init__(self, bucket: BucketUrl, options: StoreOptions) -> None:
        super().__init__(options)
        self.bucket, self.location, self._downloading = bucket, str(bucket), threading.Lock()

    def read(self, key: str) -> Content | None:
        with suppress(FileNotFoundError), reaching(self.bucket):
            answer = client(self.bucket).get((self.bucket / key).key)
            tag = answer.meta["e_tag"]
            return Content(bytes(answer.bytes()), tag)
        return None

    def write(self, key: str, data: bytes) -> None:
        with reaching(self.bucket):
            client(self.bucket).put((self.bucket / key).key, data)

    def swap(self, key: str, data: bytes, seen: Content | None) -> bool:
        with suppress(Changed, FileNotFoundError), reaching(self.bucket):
            client(self.bucket).put((self.bucket / key).key, data, mode={"e_tag": seen.tag} if seen else "create")
            return True
        return False

    def files(self, folder: str) -> list[str]:
        with shared_listings(afresh=True):
            return [f"{folder}/{file.name}" for file in listing(self.bucket / folder, deep=False)]

    def folders(self) -> list[str]:
        with reaching(self.bucket):
            found = client(self.bucket).list_with_delimiter(self.bucket.key or None)["common_prefixes"]
        return [self.bucket.at(key).name for key in found]

    def has_files(self, folder: str) -> bool:
        with reaching(self.bucket):
            return any(client(self.bucket).list((self.bucket / folder).key, chunk_size=1))

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with suppress(FileNotFoundError), reaching(self.bucket):
                client(self.bucket).delete((self.bucket / key).key)
            self._copy(key).unlink(missing_ok=True)

    def local(self, key: str) -> Path:
        with self._downloading:
            if not (copy := self._copy(key)).exists():
                found: BucketFile | None = head(self.bucket / key)
                if found:  # otherwise the query that needs it says that it is missing, as it would in a folder
                    with spilling():
                        found.downloaded(partial := self.scratch())
                        partial.replace(copy)
        return copy

    def staging(self, folder: str, prefix: str) -> Path:
        return self.scratch(prefix)

    def add(self, staged: Path, key: str) -> None:
        with suppress(Changed):  # nobody else has this name, so the library sent the request twice
            upload(staged, self.bucket / key, None, {})
        staged.replace(self._copy(key))

    def lock(self, table: str) -> AbstractContextManager[object]:
        return Lease(self.bucket / RECORDS / "locks" / table, f"{table} in {self.bucket}").held(self.options)

    def _copy(self, key: str) -> Path:
        return self.scratch(key.rpartition("/")[2])

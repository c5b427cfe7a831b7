"""One version of an object in a bucket: asking for it, reading it and replacing it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from io import BufferedRandom, BufferedReader
from pathlib import Path
from typing import IO, Any, Literal

from quality_pipeline.buckets.clients import Changed, client, reaching
from quality_pipeline.buckets.urls import BucketUrl

# The most that one request moves, and so holds in memory.
CHUNK_BYTES = 8 << 20
# The library cannot make an upload in parts conditional, so files up to this size go in one request.
CONDITIONAL_BYTES = 64 << 20


@dataclass(frozen=True, order=True)
class BucketFile:
    """An object as it was listed, with what readers use of a `Path`. Reading it gives that version or fails.

    `modified` is in seconds since 1970. `copy` is where it was downloaded to, if it was.
    """

    url: BucketUrl
    size: int
    etag: str
    modified: float = field(default=0, compare=False)
    copy: Path | None = field(default=None, compare=False)

    @classmethod
    def listed(cls, bucket: BucketUrl, entry: Mapping[str, Any]) -> BucketFile:
        etag = (entry["e_tag"] or "").strip('"')  # Azure quotes it in a header, but not in a listing
        return cls(bucket.at(entry["path"]), entry["size"], etag, entry["last_modified"].timestamp())

    @classmethod
    def recorded(cls, url: str, status: str) -> BucketFile:
        size, _, etag = status.partition("-")
        return cls(BucketUrl.parse(url), int(size), etag)

    def __str__(self) -> str:
        return str(self.url)

    @property
    def status(self) -> str:
        """The version, as a store records it."""
        return f"{self.size}-{self.etag}"

    @property
    def name(self) -> str:
        return self.url.name

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1]

    def open(self, mode: Literal["rb"] = "rb") -> BufferedReader | BufferedRandom:
        if self.copy:
            return self.copy.open(mode)
        file = tempfile.TemporaryFile()
        self._write_to(file)
        file.seek(0)
        return file

    def downloaded(self, copy: Path) -> BucketFile:
        with copy.open("wb") as file:
            self._write_to(file)
        return replace(self, copy=copy)

    def _write_to(self, file: IO[bytes]) -> None:
        try:
            for start in range(0, self.size, CHUNK_BYTES):
                options = {"if_match": f'"{self.etag}"', "range": (start, min(start + CHUNK_BYTES, self.size))}
                with reaching(self.url):
                    answer = client(self.url).get(self.url.key, options=options)
                    if self.listed(self.url, answer.meta) != self:  # a service may ignore the condition
                        raise Changed
                    file.write(answer.bytes())
        except (Changed, FileNotFoundError):
            raise Changed(f"{self} changed while it was being read. Try again when it is complete.") from None


def head(url: BucketUrl) -> BucketFile | None:
    """The object as it is now, if there is one."""
    try:
        with reaching(url):
            return BucketFile.listed(url, client(url).head(url.key)) if url.key else None
    except FileNotFoundError:
        return None


def metadata(file: BucketFile) -> dict[str, str]:
    with reaching(file.url):
        options = {"head": True, "if_match": f'"{file.etag}"'}
        return dict(client(file.url).get(file.url.key, options=options).attributes)


def upload(path: Path, url: BucketUrl, replaces: BucketFile | None, attributes: Mapping[str, str]) -> BucketFile:
    """Put a file in place at once. Raises Changed if what is there is not `replaces`, where None is nothing."""
    size = path.stat().st_size
    mode = {"e_tag": f'"{replaces.etag}"'} if replaces else "create"
    if size > CONDITIONAL_BYTES:
        mode = "overwrite"
        if head(url) != replaces:
            raise Changed(f"{url} was changed by someone else just now. Try again.")
    chunk = max(CHUNK_BYTES, size // 9_000)  # S3 takes 10,000 parts
    with reaching(url):
        put = client(url).put(url.key, path, mode=mode, attributes=attributes, chunk_size=chunk, max_concurrency=4)
    return BucketFile(url, size, put["e_tag"].strip('"'))

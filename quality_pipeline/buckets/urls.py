"""The URLs of buckets, and telling them from paths and from other URLs."""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from quality_pipeline.errors import SourceError, StoreError

SCHEMES = ("s3", "az")

# One letter would be a Windows drive. `Path` makes one slash of the two, so a bucket's scheme counts with one.
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+._-]+)://|\s*(s3|az):[/\\]", re.IGNORECASE)
_SIGNED = re.compile(r"[?&](sig|sv|signature|token|x-amz-[\w-]+)=", re.IGNORECASE)


class BucketError(SourceError, StoreError):
    """A bucket cannot be named, reached, read or written. The message holds no key."""


@dataclass(frozen=True, order=True)
class BucketUrl:
    """A place in a bucket. `key` is as the bucket has it, with no percent-encoding and no slash at either end."""

    scheme: str
    bucket: str
    key: str = ""

    @classmethod
    def parse(cls, url: str) -> BucketUrl:
        """Any other scheme is refused. No message quotes the URL, which may hold a key."""
        if (scheme := scheme_of(url)) not in SCHEMES:
            raise BucketError(
                f"Files cannot be kept at `{scheme}://` URLs. Give a path, s3://bucket/key or az://container/key."
            )
        bucket, _, key = url.partition("://")[2].partition("/")
        if not re.fullmatch(r"[\w$][\w.-]*", bucket) or _SIGNED.search(key):
            raise BucketError(
                f"Write the URL as {scheme}://bucket/key, in text. Keys, tokens and endpoints do not go in it: they "
                "come from the environment."
            )
        parts = [part for part in key.split("/") if part not in ("", ".")]
        if ".." in parts:
            raise BucketError(f"{scheme}://{bucket}/{key}: a bucket has no `..`. Write the key in full.")
        return cls(scheme, bucket, "/".join(parts))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str) -> BucketUrl:
        return self.at(f"{self.key}/{name}".strip("/"))

    def at(self, key: str) -> BucketUrl:
        return BucketUrl(self.scheme, self.bucket, key)

    def before_glob(self) -> tuple[BucketUrl, list[str]]:
        """The place before the first part with a wildcard, and the parts from there on."""
        parts = self.key.split("/")
        fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
        return self.at("/".join(fixed)), parts[len(fixed) :]

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> BucketUrl:
        return self.at(self.key.rpartition("/")[0])

    @property
    def parents(self) -> list[BucketUrl]:
        """The folders above it, the nearest first and the bucket last."""
        return [self.parent, *self.parent.parents] if self.key else []


def common_folder(folders: Collection[BucketUrl]) -> BucketUrl:
    """The nearest folder that holds all of these, within the bucket of the first."""
    return min(folders).at(posixpath.commonpath([folder.key for folder in folders]))


def scheme_of(place: object) -> str | None:
    """The scheme of a URL, in lower case. A path has none."""
    found = _SCHEME.match(str(place))
    return (found[1] or found[2]).lower() if found else None


def in_bucket(place: object) -> bool:
    return scheme_of(place) in SCHEMES

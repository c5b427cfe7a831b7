"""Where an export goes: a file on this machine, or an object in a bucket. Either is replaced at once."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from quality_pipeline.atomic import put_in_place, writing
from quality_pipeline.buckets.objects import BucketFile, head, metadata, upload
from quality_pipeline.buckets.urls import BucketUrl
from quality_pipeline.engines.duckdb.spill import spilling
from quality_pipeline.project.source_files import Stamps, refuse_if_touched, stamp
from quality_pipeline.sources.places import place_of, scratch_folder

# An object carries the digest of its bytes under this name, so that it is known again without a download.
_DIGEST = "quality_pipeline_sha256"


@dataclass(frozen=True)
class FileTarget:
    """An export to files. `name` is the same wherever the pipeline's folder is moved."""

    place: Path
    name: str

    def stamps(self, known: Stamps) -> Stamps:
        """Of what is there now, if anything is."""
        return stamp([self.place] if self.place.exists() else [], known)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Always in the same hidden folder, so that this export removes what a killed one left."""
        folder = self.place.with_name(f".{self.place.name}.partial")
        with writing(self.place):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                yield folder / f"{os.getpid()}.partial"
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def publish(self, staged: Path, content: str, found: Stamps) -> Stamps:
        """Replace what was `found` by the file whose digest is `content`."""
        refuse_if_touched(found)
        if found:
            shutil.copymode(self.place, staged)
        put_in_place(staged, self.place)
        return stamp([self.place], {})


@dataclass(frozen=True)
class BucketTarget:
    """The same for an object. One that someone else wrote has no digest, and is known by its ETag."""

    place: BucketUrl
    name: str

    def stamps(self, known: Stamps) -> Stamps:
        if not (file := head(self.place)):
            return {}
        status, content = known.get(self.name, ("", ""))
        return {self.name: [file.status, content if status == file.status else metadata(file).get(_DIGEST, file.etag)]}

    @contextmanager
    def staged(self) -> Iterator[Path]:
        with scratch_folder() as folder, spilling():
            yield folder / "export"

    def publish(self, staged: Path, content: str, found: Stamps) -> Stamps:
        before = BucketFile.recorded(self.name, found[self.name][0]) if found else None
        return {self.name: [upload(staged, self.place, before, {_DIGEST: content}).status, content]}


Target = FileTarget | BucketTarget


def target_of(path: str, folder: Path) -> Target:
    """A relative path starts at `folder`."""
    if isinstance(place := place_of(os.path.expanduser(path)), BucketUrl):
        return BucketTarget(place, str(place))
    file = Path(os.path.realpath(folder / place))
    return FileTarget(file, os.path.relpath(file, folder))

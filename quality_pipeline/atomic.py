"""Replacing a file so that a reader, or the machine after a crash, finds the whole old one or the whole new one."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quality_pipeline.errors import StoreError


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Give a failure to write under `place` as one clear line."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot write to {place}: {error.strerror or error}.") from None


def sync(file: Path) -> None:
    """Wait until the file's bytes are on the disk."""
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())


def put_in_place(staged: Path, target: Path) -> None:
    sync(staged)
    target.parent.mkdir(parents=True, exist_ok=True)
    staged.replace(target)


@contextmanager
def replacing(target: Path, staging: Path | None = None) -> Iterator[Path]:
    """A path to write, in `staging` or beside `target`, which replaces `target` if the block ends well."""
    folder = staging or target.parent
    staged = folder / f".{uuid.uuid4().hex}.partial"
    with writing(target):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield staged
            put_in_place(staged, target)
        finally:
            staged.unlink(missing_ok=True)

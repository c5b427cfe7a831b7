"""Changing several files of a folder store as one, by a write-ahead journal.

Every new file is written to a staging folder, with a list of where each goes. Renaming that folder into `commits` is
the decision. The files are then renamed into place one after another, by this process or, if it dies, by the next one
that opens the store.
"""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quality_pipeline.atomic import sync, writing
from quality_pipeline.names import folded
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.waiting import file_lock

RECORDS = "_quality"
_JOURNAL = "journal.json"


class FolderCommit:
    """The files of one commit while they are being written. `moves` has each target's staged file, or None."""

    def __init__(self, folder: Path, staging: Path) -> None:
        self._folder, self._staging = folder, staging
        self.moves: dict[str, str | None] = {}
        self.synced: set[Path] = set()

    def replace(self, target: Path) -> Path:
        """The path to write, which will take the place of `target`."""
        name = self.moves[str(target.relative_to(self._folder))] = uuid.uuid4().hex
        return self._staging / name

    def link(self, source: Path, target: Path) -> None:
        """Give a file a second name or, where the file system cannot, a copy with the same mode."""
        staged = self.replace(target)
        try:
            staged.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, staged)
            sync(staged)
            shutil.copymode(source, staged)
        self.synced.add(staged)

    def remove(self, target: Path) -> None:
        self.moves[str(target.relative_to(self._folder))] = None


class FolderCommits:
    """The commits of the store in `folder`."""

    def __init__(self, folder: Path, options: StoreOptions) -> None:
        self.folder, self._options, self._decided = folder, options, folder / RECORDS / "commits"

    @contextmanager
    def preparing(self, table: str) -> Iterator[FolderCommit]:
        """A commit that is made if the block ends well. It is staged under the name of a table that is locked."""
        staging = self._staging(table) / uuid.uuid4().hex
        staging.mkdir(parents=True)
        commit = FolderCommit(self.folder, staging)
        try:
            yield commit
            (staging / _JOURNAL).write_text(json.dumps(commit.moves), "utf-8")
            for file in set(staging.iterdir()) - commit.synced:
                sync(file)
            _move(staging, self._decided / staging.name)
        finally:
            self.discard(table)
        self.finish()

    def finish(self) -> None:
        """Put the files of every decided commit in place."""
        if not any(self._decided.glob("*")):
            return
        lock = self.folder / RECORDS / "locks" / "_commit"
        with file_lock(lock, f"another run's commit in {self.folder}", self._options), writing(self.folder):
            for journal in list(self._decided.glob(f"*/{_JOURNAL}")):
                for target, staged in json.loads(journal.read_bytes()).items():
                    if not staged:
                        (self.folder / target).unlink(missing_ok=True)
                    elif journal.with_name(staged).exists():
                        _move(journal.with_name(staged), self.folder / target)
                journal.unlink()
            for done in (folder for folder in list(self._decided.iterdir()) if not (folder / _JOURNAL).exists()):
                done.rmdir()

    def discard(self, table: str) -> None:
        """Remove what was staged for a table and never decided."""
        shutil.rmtree(self._staging(table), ignore_errors=True)

    def _staging(self, table: str) -> Path:
        return self.folder / RECORDS / "staging" / folded(table)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)

"""Deciding for several tables at once, where a format commits only one: by a conditional write of one small file.

That file, the root, names each table's manifest. A writer claims its tables there, writes its files, and then swaps in
the new manifests if its claim still stands. That is the decision. The format's tables are then switched one after
another, by this process or, if it dies, by the next one that opens the store.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TypeVar

from quality_pipeline.errors import StoreError
from quality_pipeline.names import folded
from quality_pipeline.stores.lake.manifest import DATA_FILE, Manifest, owner_of
from quality_pipeline.stores.lake.storage import RECORDS, Content, Storage
from quality_pipeline.stores.lake.table_format import TableFormat
from quality_pipeline.stores.store import quarantine_name
from quality_pipeline.stores.waiting import CLIENT_SECONDS, Busy, wait_for

T = TypeVar("T")

ROOT, ROOT_FORMAT = f"{RECORDS}/root.json", 1


class LostRace(StoreError):
    """Someone else wrote a table first."""

    def __init__(self, table: str) -> None:
        super().__init__(f"Someone else wrote {table} during this run, whose rows were not published. Run it again.")


class Superseded(StoreError):
    """A file of records is gone, as happens once a newer commit has replaced it."""


@dataclass
class Root:
    """What is decided, and what is under way.

    manifests: the key of each owner's manifest.
    claims:    for an owner, the commit that is writing its files or was cut short.
    pending:   for a table that is yet to be switched, the key of the manifest that decided so.
    recovered: for an owner, when a commit of it that was cut short was last ended.
    """

    manifests: dict[str, str] = field(default_factory=dict)
    claims: dict[str, str] = field(default_factory=dict)
    pending: dict[str, str] = field(default_factory=dict)
    recovered: dict[str, float] = field(default_factory=dict)
    format: int = ROOT_FORMAT


def records_folder(owner: str) -> str:
    return f"{RECORDS}/tables/{owner}"


class Journal:
    """The commits of the lake in `storage`."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self._manifests = storage, dict[str, tuple[str, Manifest]]()

    def root(self) -> Root:
        return self._parse(self.storage.read(ROOT))

    def record(self, key: str) -> bytes:
        if found := self.storage.read(key):
            return found.data
        raise Superseded(f"{self.storage.location}/{key} is missing. Restore it from a backup.")

    def manifest(self, root: Root, owner: str) -> Manifest:
        if not (key := root.manifests.get(owner)):
            return Manifest()
        if not (known := self._manifests.get(owner)) or known[0] != key:
            known = self._manifests[owner] = key, Manifest.load(self.record(key))
        return known[1]

    def reading(self, read: Callable[[Root], T]) -> T:
        """Read what the root leads to, and again if a commit has replaced some of it meanwhile."""
        root = self.root()
        while True:
            try:
                return read(root)
            except Superseded:
                before, root = root, self.root()
                if root.manifests == before.manifests:
                    raise

    def claim(self, commit: str, bases: Mapping[str, str | None]) -> None:
        """Let this commit alone replace these manifests. A claim that stands is ended only by `recover`."""

        def change(root: Root) -> None:
            for owner, base in bases.items():
                if root.manifests.get(owner) != base or (root.claims.get(owner, commit) != commit):
                    raise LostRace(owner)
                root.claims[owner] = commit

        self._update(change)

    def decide(self, commit: str, manifests: Mapping[str, str], switches: Collection[str]) -> None:
        def change(root: Root) -> None:
            for owner, key in manifests.items():
                if root.claims.get(owner) != commit and root.manifests.get(owner) != key:
                    raise LostRace(owner)
            if not manifests.items() <= root.manifests.items():  # else the library sent the request twice
                root.manifests |= manifests
                root.pending |= {name: manifests[owner_of(name)] for name in switches}

        self._update(change)

    def release(self, commit: str, switched: Mapping[str, str]) -> None:
        """End a commit's claims, and record that these tables show what those manifests decided."""

        def change(root: Root) -> None:
            root.claims = {owner: claim for owner, claim in root.claims.items() if claim != commit}
            root.pending = {name: key for name, key in root.pending.items() if switched.get(name) != key}

        self._update(change)

    def switch(self, tables: TableFormat, locked: Collection[str] | None = None) -> dict[str, str]:
        """Make the pending switches of the `locked` owners or, without, all but drops. Returns what to `release`."""
        pending = {name: key for name, key in self.root().pending.items() if locked is None or owner_of(name) in locked}

        def attempt(name: str) -> bool:
            def wanted(root: Root) -> Manifest | None:
                return self.manifest(root, owner_of(name)) if root.pending.get(name) == pending[name] else None

            if not (manifest := self.reading(wanted)):
                return True
            if name not in manifest.tables:
                if locked:  # a drop is not conditional, so it could hit a table that has been built again
                    tables.drop(name)
                return bool(locked)
            # The root is read after the snapshot, so that a later switch makes this one's commit fail.
            base, table = tables.snapshot(name), manifest.tables[name]
            if (base and base.shows(table)) or not self.reading(wanted):
                return True
            if not tables.publish(name, table, base, {"quality-pipeline.manifest": pending[name]}):
                raise Busy(f"others who keep writing {name}")
            return True

        options = replace(self.storage.options, wait=None)
        done = [name for name in pending if wait_for(partial(attempt, name), options, CLIENT_SECONDS)]
        return {name: pending[name] for name in done}

    def recover(self, tables: TableFormat, owner: str, commit: str) -> None:
        """With the owner's lock, take over from a commit that was cut short: finish it, or delete what it wrote."""

        def take_over(root: Root) -> None:
            root.claims[owner], root.recovered[owner] = commit, time.time()

        self._update(take_over)
        self.settle(tables, [owner], commit)

    def settle(self, tables: TableFormat, owners: Collection[str], commit: str) -> None:
        """End a commit that may or may not have been decided, if it still has its claims."""
        owners = [owner for owner in owners if self.root().claims.get(owner) == commit]
        for owner in owners:
            self._sweep(owner, commit)
        self.release(commit, self.switch(tables, owners))

    def _sweep(self, owner: str, commit: str) -> None:
        """The claim is checked after listing, so that no listed file is of a commit that can still be decided."""
        folders = [folder for folder in self.storage.folders() if folded(folder) in (owner, quarantine_name(owner))]
        listed = [key for folder in folders for key in self.storage.files(folder) if DATA_FILE in key]
        listed += self.storage.files(records_folder(owner))
        if (root := self.root()).claims.get(owner) == commit:
            manifest = self.manifest(root, owner)
            needed = {root.manifests.get(owner), *manifest.data, *manifest.records, *manifest.retired}
            self.storage.delete(key for key in listed if key not in needed)

    def _update(self, change: Callable[[Root], None]) -> None:
        def attempt() -> None:
            root = self._parse(seen := self.storage.read(ROOT))
            change(root)
            data = json.dumps(asdict(root)).encode()
            if (not seen or data != seen.data) and not self.storage.swap(ROOT, data, seen):
                raise Busy(f"other runs' commits in {self.storage.location}")

        # However short the user's own waits are, a swap that lost to another table's is worth repeating.
        wait_for(attempt, replace(self.storage.options, wait=None), CLIENT_SECONDS)

    def _parse(self, content: Content | None) -> Root:
        try:
            stored = json.loads(content.data) if content else {}
        except ValueError:
            raise StoreError(f"{self.storage.location}/{ROOT} is damaged. Restore it from a backup.") from None
        if stored.get("format", ROOT_FORMAT) > ROOT_FORMAT:
            raise StoreError(f"A newer quality-pipeline wrote {self.storage.location}. Upgrade quality-pipeline.")
        return Root(**stored)

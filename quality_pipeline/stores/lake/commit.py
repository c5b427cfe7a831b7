"""One commit to a lake: its files and manifests are written, and then come the decision and the switches."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from quality_pipeline.errors import QualityPipelineError, StoreError
from quality_pipeline.names import folded, grouped
from quality_pipeline.stores.lake.journal import LostRace, Superseded, records_folder
from quality_pipeline.stores.lake.manifest import DATA_FILE, Manifest, owner_of
from quality_pipeline.stores.lake.writer import LakeWriter
from quality_pipeline.stores.store import Change, is_hidden

if TYPE_CHECKING:
    from quality_pipeline.stores.lake.session import LakeSession
    from quality_pipeline.stores.lake.store import LakeStore


class LakeCommit:
    """A commit while it is being made."""

    def __init__(self, session: LakeSession, store: LakeStore) -> None:
        self._session, self._store, self._format = session, store, session.format
        self._journal, self._storage, self._id = store.journal, store.storage, uuid.uuid4().hex
        self._writer = writer = LakeWriter(session, store.storage)
        self._manifests, self._switches, self._written = writer.manifests, writer.switches, writer.written

    def make(self, change: Change, tidying: Iterable[str] = ()) -> None:
        """Also delete the retired files that are due, of the changed tables and of those in `tidying`."""
        names = [*(w.table for w in change.writes), *(s.table for s in change.states), *change.drops, *tidying]
        owners = sorted({owner_of(name) for name in (*names, *(row.table_name for row in change.history))})
        root = self._journal.root()
        bases = {owner: self._session.bases.get(owner, root.manifests.get(owner)) for owner in owners}
        self._journal.claim(self._id, bases)
        keys: dict[str, str] = {}
        try:
            before = {owner: self._journal.manifest(root, owner) for owner in owners}
            self._manifests |= {owner: manifest.copy() for owner, manifest in before.items()}
            self._apply(change)
            garbage = [key for owner in owners for key in self._retire(owner, before[owner], change)]
            made = {owner: self._record(owner, "manifest", self._manifests[owner].dump()) for owner in owners}
            change.confirm()
            self._refuse_if_overtaken(owners)
            self._journal.decide(self._id, keys := made, self._switches)
        except BaseException as error:
            with suppress(QualityPipelineError):  # the next writer does it
                if not keys:  # otherwise it may have been decided after all, which `settle` finds out
                    self._storage.delete(self._written)
                self._journal.settle(self._format, owners, self._id)
            if isinstance(error, Superseded):
                self._refuse_if_replaced(bases)
            raise
        try:
            switched = self._journal.switch(self._format, owners)
        except QualityPipelineError as error:
            raise StoreError(f"{error} The commit is decided, and the next build shows it to readers.") from None
        with suppress(QualityPipelineError):  # the claim stays, so the next writer does it
            self._storage.delete([*garbage, *filter(None, bases.values())])
            self._journal.release(self._id, switched)

    def _apply(self, change: Change) -> None:
        for write in change.writes:
            self._writer.write(write)
        for name in change.drops:
            tables = self._manifests[owner_of(name)].tables
            tables.pop(name, None)
            if not is_hidden(name) and (spelling := self._format.spelling(name)):
                self._switches.append(spelling)
        for owner, states in grouped(change.states, lambda state: owner_of(state.table)).items():
            self._store.records.put_states(self._manifests[owner], states, partial(self._record, owner))
        for owner, rows in grouped(change.history, lambda row: owner_of(row.table_name)).items():
            self._store.records.add_history(self._manifests[owner], rows, partial(self._record, owner))

    def _record(self, owner: str, kind: str, content: bytes) -> str:
        self._written.append(key := f"{records_folder(owner)}/{kind}.{uuid.uuid4().hex}")
        self._storage.write(key, content)
        return key

    def _retire(self, owner: str, before: Manifest, change: Change) -> list[str]:
        """Start the wait of the data files that nothing needs now. Returns what to delete after the commit."""
        manifest = self._manifests[owner]
        written = {key for key in self._written if DATA_FILE in key and owner_of(key.partition("/")[0]) == owner}
        manifest.retired |= dict.fromkeys(before.data - manifest.data, time.time())
        if not manifest.tables and any(not is_hidden(name) and owner_of(name) == owner for name in change.drops):
            due = list(manifest.retired)
        else:
            waited = self._store.due(owner) if before.retired else []
            due = list(self._format.release(waited)) if waited else []
        for key in due:
            manifest.retired.pop(key, None)
        return [*due, *(written - manifest.data), *(before.records - manifest.records)]

    def _refuse_if_replaced(self, bases: Mapping[str, str | None]) -> None:
        manifests = self._journal.root().manifests
        if lost := next((owner for owner, base in bases.items() if manifests.get(owner) != base), None):
            raise LostRace(lost) from None

    def _refuse_if_overtaken(self, owners: Iterable[str]) -> None:
        """By a run that took over an expired lease, or by another client of the format, which takes no lock."""
        claims = self._journal.root().claims
        if lost := next((owner for owner in owners if claims.get(owner) != self._id), None):
            raise LostRace(lost)
        for name in self._switches:
            if folded(name) in self._session.versions:
                snapshot = self._format.snapshot(name)
                if (snapshot and snapshot.version) != self._session.versions[folded(name)]:
                    raise LostRace(name)

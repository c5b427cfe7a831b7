"""What the Delta and Iceberg stores share."""

from __future__ import annotations

import os
import re
import time
import uuid
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import QualityPipelineError, StoreError
from quality_pipeline.stores.lake.commit import LakeCommit
from quality_pipeline.stores.lake.journal import Journal
from quality_pipeline.stores.lake.manifest import owner_of
from quality_pipeline.stores.lake.records import LakeRecords
from quality_pipeline.stores.lake.session import LakeSession
from quality_pipeline.stores.lake.storage import Storage
from quality_pipeline.stores.lake.table_format import TableFormat
from quality_pipeline.stores.store import Capabilities, Change, Store

READER_HOURS_VARIABLE, READER_HOURS = "QUALITY_PIPELINE_READER_HOURS", "6"


class LakeStore(Store):
    """Tables of an open format, with their files and the toolkit's records in `storage`."""

    capabilities = Capabilities(keeps_replaced=True, patches=True, shared_relations=True)

    @property
    @abstractmethod
    def storage(self) -> Storage: ...

    @abstractmethod
    def table_format(self) -> TableFormat:
        """A new client of the format."""

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.storage)

    @cached_property
    def records(self) -> LakeRecords:
        return LakeRecords(self.journal)

    def due(self, owner: str) -> list[str]:
        """The retired files that every reader has had the time to finish with.

        After a commit that was cut short, readers may have started on a file long after it was retired.
        """
        hours = os.environ.get(READER_HOURS_VARIABLE) or READER_HOURS
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", hours):
            raise StoreError(f"{READER_HOURS_VARIABLE} is `{hours}`. Set it to a number of hours.")
        root, manifest = self.journal.reading(lambda root: (root, self.journal.manifest(root, owner)))
        latest, recovered = time.time() - float(hours) * 3600, root.recovered.get(owner, 0)
        return [key for key, since in manifest.retired.items() if max(since, recovered) <= latest]

    @contextmanager
    def lock(self, table: str) -> Iterator[None]:
        with self.storage.lock(owner := owner_of(table)):
            root = self.journal.root()
            if owner in root.claims or owner in map(owner_of, root.pending):
                self.journal.recover(self.table_format(), owner, uuid.uuid4().hex)
            if self.due(owner):
                with self.session() as session:
                    LakeCommit(session, self).make(Change(), tidying=[owner])
            yield

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[LakeSession]:
        if read_only and not self.exists():
            raise StoreError(f"{self.url} does not exist. Check the store's URL, or build it first.")
        with DuckDB(timezone) as engine, closing(LakeSession(engine, self)) as session:
            if self.journal.root().pending:
                try:
                    self.journal.release("", self.journal.switch(session.format))
                except QualityPipelineError as error:  # a reader need not be allowed to write
                    self.options.say(
                        f"A commit in {self.url} is decided, but readers do not see all of it yet: {error}"
                    )
            yield session

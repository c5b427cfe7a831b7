"""A published table is a view over snapshots that never change. ALTER VIEW, Spark's one atomic step, switches them.

A snapshot is the rows of one publish, of the whole table or of one partition. It is kept as a partition of a holder, a
`_quality_rows_` table. There is one holder for each set of columns, as other sessions cache a table's columns and would
not see one added. The view's own text says which snapshots are live, so nothing else has to agree with it.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Any

from quality_pipeline.contracts.types import STRING, ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.engines.spark.engine import Spark
from quality_pipeline.names import NameSet
from quality_pipeline.stores.spark.lease import Lease
from quality_pipeline.stores.store import Slice

# A metastore cannot filter on a name that starts with an underscore.
SNAPSHOT = "qp__version"
_RANGE = re.compile(rf"{SNAPSHOT} BETWEEN '([^']+)' AND '([^']+)'")


class SnapshotView:
    """The view of one table, and its snapshots. `listed` has the names in the schema.

    `present` gives each snapshot's holder. A snapshot is named MILLISECONDS_KEY, so they sort by age. `live` starts as
    what the view shows. `put` and `remove` change it, and `switch` gives the statements that show it.
    """

    def __init__(self, engine: Spark, name: str, listed: Collection[str]) -> None:
        self.name, self._engine, self._catalog = name, engine, engine.catalog
        self.holders = {own for own in listed if re.fullmatch(rf"_quality_rows_{re.escape(name)}_[0-9a-f]{{8}}", own)}
        self.present = {
            spec.partition("=")[2]: holder
            for holder in self.holders
            for (spec,) in engine.fetch(f"SHOW PARTITIONS {self._catalog.qualified(holder)}")
        }
        self._described = self._catalog.describe(name) if name in listed else None
        text = re.sub("`[^`]*`", "", (self._described or {}).get("view_text", ""))
        self.exists, self.foreign = bool(self._described), bool(self._described) and SNAPSHOT not in text
        ranges = _RANGE.findall(text)
        self.live = {snapshot for snapshot in self.present if any(low <= snapshot <= high for low, high in ranges)}
        self._shown = set(self.live)

    @cached_property
    def columns(self) -> Mapping[str, ColumnType]:
        return self._engine.relation(self._catalog.qualified(self.name)).columns if self.exists else {}

    def of(self, keys: Collection[str]) -> Relation:
        """The rows of these partitions, and those that are not kept by partition."""
        wanted = {"", *map(_escaped, keys)}
        return Relation(f"({self._query({v for v in self.live if _key(v) in wanted})})", self.columns)

    def put(self, lease: Lease, rows: Relation, key: str = "") -> None:
        """Write the next snapshot of a partition, or of the table. No reader sees it yet."""
        kept = self.columns if key else {}
        self.columns = {**kept, **{name: rows.columns[name] for name in NameSet(rows.columns) - NameSet(kept)}}
        self.live = {snapshot for snapshot in self.live if key and _key(snapshot) != _escaped(key)}
        self.live.add(self._write(lease, self._engine.pick(rows, self.columns), key))

    def add(self, lease: Lease, rows: Relation) -> None:
        """Write a snapshot that is shown beside the others."""
        self.live.add(self._write(lease, self._engine.pick(rows, self.columns), ""))

    def keep(self, lease: Lease, part: Slice | None) -> tuple[set[str], str]:
        """The snapshots that have the rows of a partition or of the table, named as in `retired`, and a query of them.

        Only rows that share a snapshot with others, or are in none, are copied.
        """
        own = {snapshot for snapshot in self.live if not part or _key(snapshot) == _escaped(part.key)}
        if self.foreign or (part and not all(map(_key, self.live))):
            rows = self._engine.relation(self._catalog.qualified(self.name))
            own = {self._write(lease, rows.where(part.condition(SPARK)) if part else rows, "")}
        return {f"{self.present[snapshot]}/{snapshot}" for snapshot in own}, self._query(own)

    def remove(self, lease: Lease, key: str, condition: str) -> None:
        """Take out a partition, even from rows that were adopted or published whole."""
        self.live = {snapshot for snapshot in self.live if _key(snapshot) != _escaped(key)}
        whole = {snapshot for snapshot in self.live if not _key(snapshot)}
        if whole or self.foreign:
            rows = self._engine.relation(self._catalog.qualified(self.name)) if self.foreign else self.of([])
            if self.foreign or self._engine.count(rows.where(condition)):
                self.live -= whole
                self.live.add(self._write(lease, rows.where(f"NOT coalesce({condition}, FALSE)"), ""))

    def switch(self, only: str = "TRUE") -> list[str]:
        """Statements that make the view show the live snapshots: of their rows, `only` those that meet a condition."""
        if self.live == self._shown and not self.foreign and only == "TRUE":
            return []
        view, query = self._catalog.qualified(self.name), self._query(self.live, only)
        described, self._described = self._described, {"type": "VIEW"}
        if described and described["type"] == "VIEW":
            return [f"ALTER VIEW {view} AS {query}"]
        # Nothing turns a table into a view. Its rows are kept, under another name.
        adopted = self._catalog.qualified(f"_quality_adopted_{self.name}_{max(self.present, default='')[:13]}")
        freeing = rename_in_place(self._engine, view, described, adopted) if described else []
        return [*freeing, f"CREATE VIEW {view} AS {query}"]

    def comment(self, text: str) -> list[str]:
        """Statements that give the view this comment, once it is switched. Spark takes none on a view's columns."""
        described, view = self._described or {}, self._catalog.qualified(self.name)
        if described.get("type") != "VIEW":
            return []
        if text:
            return [f"ALTER VIEW {view} SET TBLPROPERTIES ('comment' = {SPARK.text(text)})"]
        return [f"ALTER VIEW {view} UNSET TBLPROPERTIES IF EXISTS ('comment')"]

    def drop(self) -> Iterator[str]:
        if self._described:
            kind = "VIEW" if self._described["type"] == "VIEW" else "TABLE"
            yield f"DROP {kind} {self._catalog.qualified(self.name)}"
        yield from (f"DROP TABLE {self._catalog.qualified(holder)}" for holder in self.holders)

    def retired(self) -> list[str]:
        """What `live` leaves out: replaced snapshots, and those of writers that were killed."""
        return [f"{holder}/{snapshot}" for snapshot, holder in self.present.items() if snapshot not in self.live]

    def sweep(self, expired: Collection[str]) -> Iterator[str]:
        """Statements that delete those of the `retired` that have expired."""
        for holder in self.holders:
            own = [snapshot for snapshot, its in self.present.items() if its == holder]
            gone = [snapshot for snapshot in own if snapshot not in self.live and f"{holder}/{snapshot}" in expired]
            if len(gone) == len(own):
                yield f"DROP TABLE {self._catalog.qualified(holder)}"
            elif gone:
                yield f"ALTER TABLE {self._catalog.qualified(holder)} DROP {', '.join(map(_partition, gone))}"

    def _write(self, lease: Lease, rows: Relation, key: str) -> str:
        definitions = ", ".join(f"{SPARK.name(name)} {SPARK.type(kind)}" for name, kind in rows.columns.items())
        holder = f"_quality_rows_{self.name}_{zlib.crc32(definitions.encode()):08x}"
        table, snapshot = self._catalog.qualified(holder), self._next(self._engine.connection.now(), key)
        create = f"CREATE TABLE {table} ({definitions}, {SNAPSHOT} STRING) USING parquet PARTITIONED BY ({SNAPSHOT})"
        add = f"ALTER TABLE {table} ADD {_partition(snapshot)}"
        lease.guard(self._engine.connection, *([] if holder in self.holders else [create]), add)
        self.holders.add(holder)
        self.present[snapshot] = holder
        # Not INSERT INTO: its jobs share a temporary folder, and a killed writer's job may still be running.
        location = SPARK.text((self._catalog.describe(holder, _partition(snapshot)) or {})["location"])
        typed = {name: (SPARK.cast(SPARK.name(name), kind), kind) for name, kind in rows.columns.items()}
        query = f"SELECT * FROM {self._engine.select(rows.sql, typed).sql} AS t"
        self._engine.fetch(f"INSERT OVERWRITE DIRECTORY {location} USING parquet {query}")
        return snapshot

    def _next(self, now: datetime, key: str) -> str:
        newest = int(max(self.present, default="0").partition("_")[0])
        return f"{max(int(now.timestamp() * 1000), newest + 1):013}_{_escaped(key)}"

    def _query(self, snapshots: Collection[str], only: str = "TRUE") -> str:
        # Ranges keep the text short, which metastores insist on, however many partitions there are.
        runs = [list(run) for wanted, run in groupby(sorted(self.present), snapshots.__contains__) if wanted]
        ranges = " OR ".join(f"{SNAPSHOT} BETWEEN '{run[0]}' AND '{run[-1]}'" for run in runs) or "FALSE"
        columns = {**self.columns, SNAPSHOT: STRING}
        holders = [self._catalog.qualified(holder) for holder in sorted({self.present[v] for v in snapshots})]
        if len(holders) == 1 and self._engine.relation(holders[0]).columns.keys() == columns.keys():
            source = holders[0]
        else:
            parts = [self._engine.relation(holder) for holder in holders] or [Relation("(SELECT 1)", {})]
            source = f"({' UNION ALL '.join(self._engine.pick(part, columns).sql for part in parts)})"
        return f"SELECT * EXCEPT ({SNAPSHOT}) FROM {source} AS t WHERE ({ranges}) AND {only}"


def _escaped(key: str) -> str:
    return re.sub("[^0-9-]", lambda match: f"x{ord(match[0]):x}", key)


def _key(snapshot: str) -> str:
    return snapshot.partition("_")[2]


def _partition(snapshot: str) -> str:
    return f"PARTITION ({SNAPSHOT} = {SPARK.text(snapshot)})"


def rename_in_place(engine: Spark, table: str, described: Mapping[str, Any], new_name: str) -> list[str]:
    """Statements that rename a table and leave its files where they are. Both names are qualified.

    The metastore moves a managed table's folder with its name, unless the table is located elsewhere. So for the moment
    of the rename it is located at a copy, which is made here and swept like any scratch table that was left behind.
    """
    rename = f"ALTER TABLE {table} RENAME TO {new_name}"
    if described["type"] != "MANAGED":
        return [rename]
    name = engine.scratch_name()
    copy = engine.catalog.qualified(name)
    engine.fetch(f"CREATE TABLE {copy} LIKE {table}")
    engine.fetch("SET hive.exec.dynamic.partition.mode = nonstrict")
    engine.fetch(f"INSERT INTO {copy} SELECT * FROM {table}")
    elsewhere = (engine.catalog.describe(name) or {})["location"]
    return [
        f"ALTER TABLE {table} SET LOCATION {SPARK.text(elsewhere)}",
        rename,
        f"ALTER TABLE {new_name} SET LOCATION {SPARK.text(described['location'])}",
    ]

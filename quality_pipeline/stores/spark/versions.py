"""A published table is a view over versions that never change. ALTER VIEW, Spark's one atomic step, switches them.

A version is the whole table or one partition of it, kept as a partition of a `_quality_rows_` table. There is one such
holder for each set of columns, as other sessions cache a table's columns and would not see one added. The view's own
text says which versions are live, so nothing else has to agree with it.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import groupby

from quality_pipeline.contracts.types import STRING, ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.engines.spark.engine import Spark
from quality_pipeline.stores.spark.adoption import rename_in_place
from quality_pipeline.stores.spark.lease import Lease

# A metastore cannot filter on a name that starts with an underscore.
VERSION = "qp__version"
_RANGE = re.compile(rf"{VERSION} BETWEEN '([^']+)' AND '([^']+)'")


class Versions:
    """`present` gives each version's holder. A version is named MILLISECONDS_KEY, so they sort by age.

    `live` starts as what the view shows. `put` and `remove` change it, and `switch` gives the statements that show it.
    """

    def __init__(self, engine: Spark, name: str, listed: Collection[str]) -> None:
        """`listed` has the names in the schema."""
        self.name, self._engine, self._catalog = name, engine, engine.catalog
        self.holders = [own for own in listed if re.fullmatch(rf"_quality_rows_{re.escape(name)}_[0-9a-f]{{8}}", own)]
        self.present = {
            spec.partition("=")[2]: holder
            for holder in self.holders
            for (spec,) in engine.fetch(f"SHOW PARTITIONS {self._catalog.qualified(holder)}")
        }
        self._described = self._catalog.describe(name) if name in listed else None
        text = re.sub("`[^`]*`", "", (self._described or {}).get("view_text", ""))
        self.exists, self.foreign = bool(self._described), bool(self._described) and VERSION not in text
        ranges = _RANGE.findall(text)
        self.live = {version for version in self.present if any(low <= version <= high for low, high in ranges)}
        self._shown = set(self.live)
        self._known: Mapping[str, ColumnType] | None = None

    @property
    def columns(self) -> Mapping[str, ColumnType]:
        if self._known is None:
            self._known = self._engine.relation(self._catalog.qualified(self.name)).columns if self.exists else {}
        return self._known

    def of(self, keys: Collection[str]) -> Relation:
        """The rows of these partitions, and those that are not kept by partition."""
        wanted = {"", *map(_spelt, keys)}
        return Relation(f"({self._query({v for v in self.live if _key(v) in wanted})})", self.columns)

    def put(self, lease: Lease, rows: Relation, key: str = "") -> None:
        """Write the next version of a partition, or of the table. No reader sees it yet."""
        if key:
            have = {name.lower() for name in self.columns}
            columns = {**self.columns, **{n: kind for n, kind in rows.columns.items() if n.lower() not in have}}
            self.live = {version for version in self.live if _key(version) != _spelt(key)}
        else:
            columns, self.live = dict(rows.columns), set()
        self._known = columns
        self.live.add(self._write(lease, self._engine.pick(rows, columns), key))

    def remove(self, lease: Lease, key: str, condition: str) -> None:
        """Take out a partition, even from rows that were adopted or published whole."""
        self.live = {version for version in self.live if _key(version) != _spelt(key)}
        whole = {version for version in self.live if not _key(version)}
        if whole or self.foreign:
            rows = self._engine.relation(self._catalog.qualified(self.name)) if self.foreign else self.of([])
            if self.foreign or self._engine.count(rows.where(condition)):
                self.live -= whole
                self.live.add(self._write(lease, rows.where(f"NOT coalesce({condition}, FALSE)"), ""))

    def switch(self, only: str = "TRUE") -> list[str]:
        """`only` is a condition on the rows."""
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

    def drop(self) -> Iterator[str]:
        if self._described:
            kind = "VIEW" if self._described["type"] == "VIEW" else "TABLE"
            yield f"DROP {kind} {self._catalog.qualified(self.name)}"
        yield from (f"DROP TABLE {self._catalog.qualified(holder)}" for holder in self.holders)

    def retired(self) -> list[str]:
        """What `live` leaves out: replaced versions, and those of writers that were killed."""
        return [f"{holder}/{version}" for version, holder in self.present.items() if version not in self.live]

    def sweep(self, expired: Collection[str]) -> Iterator[str]:
        """Statements that delete those of the `retired` that have expired."""
        for holder in self.holders:
            own = [version for version, its in self.present.items() if its == holder]
            gone = [version for version in own if version not in self.live and f"{holder}/{version}" in expired]
            if len(gone) == len(own):
                yield f"DROP TABLE {self._catalog.qualified(holder)}"
            elif gone:
                yield f"ALTER TABLE {self._catalog.qualified(holder)} DROP {', '.join(map(_partition, gone))}"

    def _write(self, lease: Lease, rows: Relation, key: str) -> str:
        definitions = ", ".join(f"{SPARK.name(name)} {SPARK.type(kind)}" for name, kind in rows.columns.items())
        holder = f"_quality_rows_{self.name}_{zlib.crc32(definitions.encode()):08x}"
        table, version = self._catalog.qualified(holder), self._next(self._engine.connection.now(), key)
        create = f"CREATE TABLE {table} ({definitions}, {VERSION} STRING) USING parquet PARTITIONED BY ({VERSION})"
        add = f"ALTER TABLE {table} ADD {_partition(version)}"
        lease.guard(self._engine.connection, *([] if holder in self.holders else [create]), add)
        self.holders = list({*self.holders, holder})
        self.present[version] = holder
        # Not INSERT INTO: its jobs share a temporary folder, and a killed writer's job may still be running.
        location = SPARK.text((self._catalog.describe(holder, _partition(version)) or {})["location"])
        typed = {name: (SPARK.cast(SPARK.name(name), kind), kind) for name, kind in rows.columns.items()}
        query = f"SELECT * FROM {self._engine.select(rows.sql, typed).sql} AS t"
        self._engine.fetch(f"INSERT OVERWRITE DIRECTORY {location} USING parquet {query}")
        return version

    def _next(self, now: datetime, key: str) -> str:
        newest = int(max(self.present, default="0").partition("_")[0])
        return f"{max(int(now.timestamp() * 1000), newest + 1):013}_{_spelt(key)}"

    def _query(self, versions: Collection[str], only: str = "TRUE") -> str:
        # Ranges keep the text short, which metastores insist on, however many partitions there are.
        runs = [list(run) for wanted, run in groupby(sorted(self.present), versions.__contains__) if wanted]
        ranges = " OR ".join(f"{VERSION} BETWEEN '{run[0]}' AND '{run[-1]}'" for run in runs) or "FALSE"
        columns = {**self.columns, VERSION: STRING}
        holders = [self._catalog.qualified(holder) for holder in sorted({self.present[v] for v in versions})]
        if len(holders) == 1 and self._engine.relation(holders[0]).columns.keys() == columns.keys():
            source = holders[0]
        else:
            parts = [self._engine.relation(holder) for holder in holders] or [Relation("(SELECT 1)", {})]
            source = f"({' UNION ALL '.join(self._engine.pick(part, columns).sql for part in parts)})"
        return f"SELECT * EXCEPT ({VERSION}) FROM {source} AS t WHERE ({ranges}) AND {only}"


def _spelt(key: str) -> str:
    return re.sub("[^0-9-]", lambda match: f"x{ord(match[0]):x}", key)


def _key(version: str) -> str:
    return version.partition("_")[2]


def _partition(version: str) -> str:
    return f"PARTITION ({VERSION} = {SPARK.text(version)})"

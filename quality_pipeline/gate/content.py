"""What a table holds, in a few numbers: to stop a cascade at identical rows, and to notice rows that others changed."""

from __future__ import annotations

import hashlib
import json
from typing import Any, NamedTuple

from quality_pipeline.contracts.types import INTEGER
from quality_pipeline.engines.engine import Engine, Relation


class Content(NamedTuple):
    """A digest of some rows. `checksum` ignores their order and adds up over partitions; `order` depends on it."""

    rows: int
    checksum: int
    order: int | None = None

    @classmethod
    def of(cls, engine: Engine, rows: Relation, *, ordered: bool = False) -> Content:
        dialect, source = engine.dialect, rows.sql
        values = {f"t.{dialect.name(name)}": kind for name, kind in rows.columns.items()}
        sums = [dialect.checksum(values)]
        if ordered:
            source = f"(SELECT t.*, {dialect.row_number()} AS _qp_place FROM {source} AS t)"
            sums.append(dialect.checksum(values | {"t._qp_place": INTEGER}))
        return cls(
            *(int(value or 0) for value in engine.fetch(f"SELECT count(*), {', '.join(sums)} FROM {source} AS t")[0])
        )

    def name(self, rows: Relation) -> str:
        """Equal for equal columns and rows."""
        return digest([(name, str(kind)) for name, kind in rows.columns.items()], self.rows, self.checksum)


class ListDigest:
    """The `digest` of a list, to which items can be added without reading the earlier ones again."""

    def __init__(self) -> None:
        self._hash, self._separator = hashlib.sha256(b"[["), ""

    def add(self, item: Any) -> None:
        self._hash.update((self._separator + json.dumps(item, sort_keys=True)).encode())
        self._separator = ", "

    def __str__(self) -> str:
        closed = self._hash.copy()
        closed.update(b"]]")
        return closed.hexdigest()[:32]


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

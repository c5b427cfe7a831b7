"""Reading a table back before the commit, where something in the database may have changed the rows on their way in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.postgres.dialect import POSTGRES
from quality_pipeline.engines.postgres.engine import Postgres


class Checksum(NamedTuple):
    """The number of some rows, and a hash of their values as text, in any order."""

    rows: int
    digest: object


def checksum(engine: Postgres, source: str, values: Sequence[str], condition: str = "TRUE") -> Checksum:
    query = f"SELECT count(*), {POSTGRES.digest(values)} FROM {source} AS t WHERE {condition}"
    return Checksum(*engine.fetch(query)[0])


def difference(engine: Postgres, table: str, condition: str, audited: Relation | None) -> str | None:
    """How the table's rows that meet the condition differ from the audited ones, in words that quote no value."""
    names = list(audited.columns) if audited else []

    def checksums(columns: Sequence[str]) -> tuple[Checksum, Checksum]:
        values = [POSTGRES.name(name) for name in columns]
        wanted = checksum(engine, audited.sql, values) if audited else Checksum(0, None)
        return checksum(engine, table, values, condition), wanted

    found, wanted = checksums(names)
    if found == wanted:
        return None
    if found.rows != wanted.rows:
        return f"it would hold {found.rows:,} rows in place of the {wanted.rows:,} that were audited"
    changed = [f"`{name}`" for name in names if len(set(checksums([name]))) > 1]
    return f"it would hold other values of {', '.join(changed) or 'some columns'} than were audited"

"""A table that is already in a store, as raw rows."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.contracts.model import Contract
from quality_pipeline.names import NameMap
from quality_pipeline.sources.files import read_files
from quality_pipeline.sources.rows import LOCATORS, Rows
from quality_pipeline.stores.marks import StoreMarks
from quality_pipeline.stores.store import Bounds, Session


def read_marked_table(session: Session, name: str, contract: Contract, bounds: Bounds | None = None) -> Rows:
    """`read_table`, with the columns that the store records as sensitive."""
    marks, rows = StoreMarks(session).of_table(name), read_table(session, name, contract, bounds)
    return replace(rows, sensitive=[c for c in marks.among(rows.relation.columns) if c not in LOCATORS])


def read_table(session: Session, name: str, contract: Contract, bounds: Bounds | None = None) -> Rows:
    """Read in place, in the session's engine. Rows beyond `bounds` may stay. A missing table is a StoreError."""
    typed = NameMap((spec.name, spec.type) for spec in contract.columns.values() if spec.type)
    found = session.outside_within(name, typed, bounds) if bounds else session.outside(name, typed)
    if not found.relation:
        return read_files(session.engine.local, found.files, contract)
    return Rows(session.engine, found.relation, text=found.text, origin=None if found.copied else found.relation.sql)

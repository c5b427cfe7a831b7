"""Naming what a table holds, so that identical rows stop a cascade, without one more pass over a large table."""

from __future__ import annotations

from pathlib import Path

from quality_pipeline.audit.audit import Audit
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.gate.inputs import Reader, TableInput, content_of, digest
from quality_pipeline.gate.request import CHECKS, ROW_RULES, Decision, Request
from quality_pipeline.sources.rows import LOCATORS, Rows

# Below this, hashing and writing the rows take no time to speak of.
LARGE_ROWS = 500_000


def content(request: Request, decision: Decision, found: Audit, reader: Reader) -> str:
    """Equal only for equal rows, and the published version's if they are its rows.

    A large table that is all of its files is named by their bytes. Its rows are hashed only when their number says
    that they may be the published ones.
    """
    if not _is_its_files(request, found):
        return content_of(found.engine, found.accepted)
    made_from = {part: value for part, value in decision.fingerprint.items() if part not in (ROW_RULES, CHECKS)}
    before = decision.state.version
    if not before or not before.content or before.rows != found.rows:
        return digest(made_from)
    if not before.quarantined and made_from.items() <= before.fingerprint.items():
        return before.content
    if not reader.exists(request.table.name, decision.state.partition):
        return digest(made_from)
    published = reader.rows(TableInput.of(request.table, request.window))
    same = content_of(found.engine, found.accepted) == content_of(found.engine, published)
    return before.content if same else digest(made_from)


def verbatim_file(request: Request, decision: Decision, rows: Rows, found: Audit) -> Path | None:
    """The one Parquet file that holds exactly the accepted rows, if there is one and copying it would save time."""
    if not _is_its_files(request, found) or not rows.columnar or len(decision.stamps) != 1:
        return None
    came = [(name, kind) for name, kind in rows.relation.columns.items() if name not in LOCATORS]
    if came != list(found.accepted.columns.items()) or request.table.contract.read.parse:
        return None
    return Path(next(iter(decision.stamps)))


def _is_its_files(request: Request, found: Audit) -> bool:
    whole = not found.quarantined and not request.override and not request.limit
    return whole and isinstance(request.table.contract.source, FileSource) and found.rows >= LARGE_ROWS

"""What an attempt leaves in the store: its states and history, and the writes of an accepted candidate."""

from __future__ import annotations

from dataclasses import replace
from math import isfinite
from pathlib import Path

from quality_pipeline.audit.audit import Audit
from quality_pipeline.contracts.steady import Steady
from quality_pipeline.contracts.types import STRING
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.judging import slice_of
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.results import TableResult
from quality_pipeline.stores.records import FORMAT, HistoryRow, State, Version
from quality_pipeline.stores.store import QUARANTINE_PARTITION, Slice, Write, quarantine_name


def attempted(request: Request, before: State, result: TableResult, version: Version | None) -> State:
    read = [request.project.tables[name] for name in request.table.inputs] if result.own_fault else []
    errors_redacted = any(table.contract.sensitive for table in (request.table, *read)) or bool(
        version and version.sensitive
    )
    now = request.now.isoformat()
    return replace(
        before,
        attempt=result,
        attempted_at=now,
        run_id=request.run_id,
        version=version,
        errors_redacted=errors_redacted,
    )


def new_version(request: Request, decision: Decision, found: Audit, content: str, sensitive: frozenset[str]) -> Version:
    before, columns = decision.state.version or Version(), found.accepted.columns
    secret = sensitive | request.table.contract.sensitive
    return Version(
        content=content,
        fingerprint=decision.fingerprint,
        files=decision.stamps,
        columns={name: str(kind) for name, kind in columns.items()},
        sensitive=sorted(secret & {name.lower() for name in columns}),
        rows=found.rows - found.quarantined,
        quarantined=found.quarantined,
        owns_quarantine=bool(
            found.quarantined or request.flags.adopt or (before.columns and before.may_own_quarantine)
        ),
        published_at=request.now.isoformat(),
    )


def whole_table(request: Request, reader: Reader, part: Version) -> State:
    """A partitioned table's own state, with the columns of all its partitions."""
    table, partitions = request.table, request.table.contract.partitions
    assert partitions
    state = reader.state(table.name)
    before = state.version or Version()
    columns = before.columns if reader.exists(table.name) else {}
    known = {name.lower() for name in columns}
    version = Version(
        content="partitioned",
        columns=columns | {name: kind for name, kind in part.columns.items() if name.lower() not in known},
        sensitive=sorted(
            {*part.sensitive, *(name for name in before.sensitive if name not in map(str.lower, part.columns))}
        ),
        layout=partitions.layout,
        owns_quarantine=part.owns_quarantine or bool(state.version and before.may_own_quarantine),
        published_at=part.published_at,
    )
    return State(table=table.name, version=version)


def writes_of(request: Request, found: Audit, file: Path | None) -> list[Write]:
    """The table's rows and its quarantine's. `file` is a Parquet file that holds exactly the former."""
    name, part = request.table.name, slice_of(request, found.accepted)
    quarantine, dialect = found.quarantine, found.engine.dialect
    if part and quarantine:
        # Partitions share one quarantine table, and text is the one type that all their originals can take.
        columns = {column: (dialect.cast(dialect.name(column), STRING), STRING) for column in quarantine.columns}
        columns[QUARANTINE_PARTITION] = dialect.text(part.key), STRING
        quarantine = found.engine.select(quarantine.sql, columns)
    aside = part and Slice(part.key, QUARANTINE_PARTITION, part.key)
    return [Write(name, found.accepted, part, file), Write(quarantine_name(name), quarantine, aside)]


def history_of(
    request: Request, result: TableResult, found: Audit | None, *, new_rows: bool = False
) -> list[HistoryRow]:
    """`new_rows`: the rows differ from those that were published before."""

    def row(
        kind: str, name: str, value: float | None, status: str | None = None, failed: int | None = None
    ) -> HistoryRow:
        table = result.table.lower()
        return HistoryRow(
            FORMAT, table, result.partition, request.now, result.outcome, kind, name, status, failed, value
        )

    rows = [row("rows", "rows", None if result.rows is None else float(result.rows))]
    rows.append(row("quarantined", "quarantined", float(result.quarantined)))
    if found:
        rows += [row("check", c.name, found.measures.get(c.name), c.status, c.failed_rows) for c in found.checks]
        rows += [row("missing_share", name, count / found.rows) for name, count in found.missing.items() if found.rows]
    if found and result.ok and (new_rows or result.partition or request.table.contract.external):
        steady = [rule for rule in request.table.rules if isinstance(rule, Steady) and rule.name in found.measures]
        rows += [
            row("steady", rule.series, found.measures[rule.name], result.check(rule.name).status)
            for rule in steady
            if isfinite(found.measures[rule.name])
        ]
    return rows

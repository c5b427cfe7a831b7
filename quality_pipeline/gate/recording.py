"""What an attempt leaves in the store: its states and history, and the writes of an accepted candidate."""

from __future__ import annotations

from dataclasses import replace
from math import isfinite
from pathlib import Path

from quality_pipeline.audit.audit import Audit
from quality_pipeline.buckets.urls import in_bucket
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.steady import Steady
from quality_pipeline.contracts.types import STRING
from quality_pipeline.engines.engine import ParquetFiles
from quality_pipeline.gate.auditing import slice_of
from quality_pipeline.gate.content import Content
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import OTHER_PARTITIONS, Decision, Request
from quality_pipeline.gate.row_order import order_matters
from quality_pipeline.names import NameSet, folded
from quality_pipeline.results import TableResult
from quality_pipeline.sources.rows import LOCATORS, Rows
from quality_pipeline.stores.records import FORMAT, HistoryRow, State, Version
from quality_pipeline.stores.store import QUARANTINE_PARTITION, Slice, Write, quarantine_name

# Below this, writing the rows takes no time to speak of.
LARGE_ROWS = 500_000


def attempted(
    request: Request, before: State, result: TableResult, version: Version | None, redactor: Redactor
) -> State:
    now = request.now.isoformat()
    return replace(
        before,
        attempt=result,
        attempted_at=now,
        run_id=request.run_id,
        version=version,
        errors_redacted=redactor.withholds_errors,
    )


def new_version(request: Request, decision: Decision, found: Audit) -> Version:
    before, columns = decision.state.version or Version(), found.accepted.columns
    ordered = order_matters(request.project, request.table) and not found.engine.distributed
    content = Content.of(found.engine, found.accepted, ordered=ordered)
    recorded = {name: str(kind) for name, kind in columns.items()}
    progress = decision.earlier.version.progress if decision.earlier else None
    # Format 1 named the same rows otherwise.
    same = (before.checksum, before.rows, [*before.columns.items()]) == (
        content.checksum,
        content.rows,
        [*recorded.items()],
    )
    return Version(
        content=before.content if same and before.content else content.name(found.accepted),
        order=str(content.order) if ordered else "" if found.engine.distributed else request.now.isoformat(),
        checksum=content.checksum,
        pipeline=request.table.pipeline,
        fingerprint=decision.fingerprint,
        # A table that grows takes these files for loaded, which they need not be in an earlier version.
        files={} if decision.earlier and request.table.contract.write and not progress else decision.stamps,
        progress=progress,
        columns=recorded,
        sensitive=found.redactor.marks(columns),
        format_1_sensitive=before.format_1_sensitive,
        rows=found.rows - found.quarantined,
        quarantined=found.quarantined,
        owns_quarantine=bool(
            found.quarantined or request.flags.adopt or (before.columns and before.may_own_quarantine)
        ),
        published_at=request.now.isoformat(),
    )


def confirmed(request: Request, decision: Decision, reader: Reader) -> Version:
    """The published version, now known to be up to date. Altered rows that have passed again are accepted."""
    version = decision.state.version
    assert version
    if decision.altered or version.checksum is None:
        rows = reader.rows(TableInput.of(request.table, request.window))
        rows = rows if decision.altered else reader.engine.pick(rows, version.types)
        content = Content.of(reader.engine, rows)
        version = replace(version, checksum=content.checksum)
        if decision.altered:
            columns = {name: str(kind) for name, kind in rows.columns.items()}
            version = replace(version, content=content.name(rows), rows=content.rows, columns=columns)
    return replace(
        version,
        fingerprint=decision.fingerprint,
        fingerprint_format=FORMAT,
        files=decision.stamps,
        pipeline=request.table.pipeline,
    )


def with_whole_table(request: Request, reader: Reader, state: State) -> list[State]:
    """A partition's new state, after that of its table, which has the columns of all its partitions."""
    table, partitions, part = request.table, request.table.contract.partitions, state.version
    if not partitions or not request.window or not part or not state.holds_rows or state.failed:
        return [state]
    whole, earlier = reader.state(table.name), reader.state(state.table, state.partition)
    replaces = bool(earlier.holds_rows and earlier.version and earlier.version.content != part.content)
    before = whole.version or Version()
    columns = before.columns if reader.exists(table.name) else {}
    known = NameSet(columns)
    version = Version(
        content="partitioned",
        columns=columns | {name: kind for name, kind in part.columns.items() if name not in known},
        sensitive=sorted({*part.sensitive, *before.sensitive}),
        layout=partitions.layout,
        pipeline=table.pipeline,
        replacements=before.replacements + replaces,
        owns_quarantine=part.owns_quarantine or bool(whole.version and before.may_own_quarantine),
        published_at=max(part.published_at, before.published_at),
    )
    part = replace(part, fingerprint=part.fingerprint | {OTHER_PARTITIONS: str(version.replacements)})
    return [State(table=table.name, version=version, log=whole.log), replace(state, version=part)]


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
    mode = request.table.contract.write
    return [
        Write(name, found.accepted, part, file, appendable=bool(mode and not mode.key)),
        Write(quarantine_name(name), quarantine, aside, appendable=bool(mode)),
    ]


def history_of(
    request: Request, result: TableResult, found: Audit | None, *, new_rows: bool = False
) -> list[HistoryRow]:
    """`new_rows`: the rows differ from those that were published before."""

    def row(
        kind: str, name: str, value: float | None, status: str | None = None, failed: int | None = None
    ) -> HistoryRow:
        table = folded(result.table)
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
        rows += [
            row("steady", rule.series + seen.group, seen.value, "warned" if seen.flagged else "passed")
            for rule in request.table.rules
            if isinstance(rule, Steady)
            for seen in found.group_measures.get(rule.name, ())
            if isfinite(seen.value)
        ]
    return rows


def verbatim_file(request: Request, decision: Decision, rows: Rows, found: Audit) -> Path | None:
    """The one Parquet file that holds exactly the accepted rows, if there is one and copying it would save time."""
    contract = request.table.contract
    if (
        found.quarantined
        or found.rows < LARGE_ROWS
        or not isinstance(rows.relation, ParquetFiles)
        or not rows.origin  # its path adds columns, or some were converted
        or len(decision.stamps) != 1
        or in_bucket(*decision.stamps)
    ):
        return None
    came = [(name, kind) for name, kind in rows.relation.columns.items() if name not in LOCATORS]
    as_read = came == list(found.accepted.columns.items()) and not contract.read.parse and not request.override
    return Path(next(iter(decision.stamps))) if as_read and isinstance(contract.source, FileSource) else None

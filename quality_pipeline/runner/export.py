"""Writing a published table to a CSV or Parquet file.

The store keeps a digest of the file, by which a later run knows it for its own, and for up to date.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from pathlib import Path

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.rule import check_name
from quality_pipeline.engines.formulas import guard_formulas
from quality_pipeline.errors import QualityPipelineError, QueryError, StoreError
from quality_pipeline.gate.content import digest
from quality_pipeline.gate.inputs import Reader, TableInput, reading
from quality_pipeline.gate.request import Decision, Flags, Request
from quality_pipeline.gate.targets import refuse_unsafe_export
from quality_pipeline.names import folded
from quality_pipeline.planning.blocking import PlannedStates
from quality_pipeline.planning.decision import decide
from quality_pipeline.project.model import Project, TableSpec, shown
from quality_pipeline.project.source_files import expanded, stamp
from quality_pipeline.results import TableResult
from quality_pipeline.runner.export_targets import Target, target_of
from quality_pipeline.stores.csv_store import write_csv
from quality_pipeline.stores.parquet_store import write_parquet
from quality_pipeline.stores.records import State, Version
from quality_pipeline.stores.store import Change, Store
from quality_pipeline.stores.transaction import Transaction

_WRITERS = {".csv": write_csv, ".parquet": write_parquet}
# In the record of an export that may not be in place yet: the digest of the file that it replaces.
_REPLACES = "replaces"


@dataclass(frozen=True)
class Export:
    """One file that a table is written to. `path` and `verbatim` are as the contract has them."""

    name: str
    table: TableSpec
    path: str
    verbatim: bool

    @property
    def label(self) -> str:
        return f"export/{self.name}"

    @property
    def suffix(self) -> str:
        return Path(self.path).suffix.lower()

    @property
    def guards_formulas(self) -> bool:
        return self.suffix == ".csv" and not self.verbatim


def exports_of(table: TableSpec) -> list[Export]:
    exports: dict[str, Export] = {}
    for file in table.contract.exports:
        name = check_name(f"{table.name}_{Path(file.path).suffix[1:].lower()}", exports)
        exports[name] = Export(name, table, file.path, file.verbatim)
    return list(exports.values())


def run_export(project: Project, export: Export, store: Store, flags: Flags) -> TableResult:
    """No failure is raised: the result tells."""
    table, start = export.table, time.perf_counter()
    result = TableResult(table=export.label, outcome="crashed", file=shown(table.file))
    try:
        request, target = _request(project, export, store, flags)
        with Transaction(store, [table.name, request.table.name], table.contract.timezone) as transaction:
            result = _export(request, export, target, Reader(transaction), result)
    except QualityPipelineError as error:
        result = replace(result, error=error.without_values if isinstance(error, QueryError) else str(error))
    return replace(result, seconds=time.perf_counter() - start)


def plan_export(project: Project, export: Export, store: Store, planned: PlannedStates) -> Decision:
    """What `run_export` would do after a build that has `planned`. The state has the export's label."""
    never = State(table=export.label)
    try:
        request, target = _request(project, export, store, Flags())
        if not store.exists():
            return Decision("build", f"{shown(target.place)} is not there", never)
        with reading(store) as reader:
            decision = _decide(request, export, target, reader, planned)
    except QualityPipelineError as error:  # the export itself will meet it, and report it
        return Decision("build", str(error), never)
    return replace(decision, state=replace(decision.state, table=export.label))


def _request(project: Project, export: Export, store: Store, flags: Flags) -> tuple[Request, Target]:
    """To the gate, the file is a table that reads the exported one. No user's table can start with `_`."""
    table, folder = export.table, export.table.contract_file.parent
    target = target_of(expanded(export.path, table, "export"), folder)
    refuse_unsafe_export(project, store, target.place)
    name = f"_export_{digest(folded(table.name), target.name)}"
    reading_it = TableSpec(name=name, contract=Contract(), file=table.file, inputs=(table.name,))
    return Request(project, reading_it, None, flags), target


def _decide(request: Request, export: Export, target: Target, reader: Reader, planned: PlannedStates) -> Decision:
    decision, table = decide(request, reader, planned), export.table
    if decision.action == "block":
        return decision
    before = decision.state.version or Version()
    fingerprint = {"rows": digest(reader.content(TableInput(table)), table.contract.timezone)}
    fingerprint |= {"formulas": "guarded"} if export.guards_formulas else {}
    stamps = target.stamps(before.files)
    if not stamps:
        why = "is not there"
    elif stamps[str(target.place)][1] != before.content:
        why = "is not as it was exported"
    elif fingerprint != before.fingerprint or request.flags.force:
        why = f"is behind {table.name}"
    elif "pending" in planned.get(table.name, {}).values():
        why = f"follows {table.name}, which may change"
    else:
        return Decision("skip", f"{shown(target.place)} is up to date", decision.state)
    return Decision("build", f"{shown(target.place)} {why}", decision.state, fingerprint, stamps)


def _export(request: Request, export: Export, target: Target, reader: Reader, result: TableResult) -> TableResult:
    decision, source = _decide(request, export, target, reader, {}), TableInput(export.table)
    before, fingerprint, stamps = decision.state.version or Version(), decision.fingerprint, decision.stamps
    if decision.action == "block":
        return replace(result, outcome="blocked", reason=decision.reason)
    if decision.action == "skip":
        return replace(result, outcome="unchanged", rows=before.rows, reason=decision.reason)
    found = stamps[str(target.place)][1] if stamps else None

    def record(version: Version) -> None:
        reader.session.commit(Change(states=[State(table=request.table.name, version=version)]))

    rows = reader.local.bring(reader.engine, reader.rows(source))
    with target.staged() as staged:
        _WRITERS[export.suffix](
            reader.local, guard_formulas(reader.local, rows) if export.guards_formulas else rows, staged
        )
        written = Version(content=stamp([staged], {})[str(staged)][1], rows=reader.local.count(rows))
        ours = (None, written.content, before.content, before.fingerprint.get(_REPLACES))
        if found not in ours and not request.flags.adopt:
            raise StoreError(
                f"{shown(target.place)} was not exported from this store, or was edited since. Move it away, or pass "
                "--adopt (in Dagster, the run tag quality_pipeline/adopt=true) to replace it."
            )
        record(replace(written, fingerprint={_REPLACES: found or ""}))
        files = target.publish(staged, written.content, stamps)
    record(replace(written, fingerprint=fingerprint, files=files, published_at=request.now.isoformat()))
    return replace(result, outcome="published", rows=written.rows, reason=f"wrote {shown(target.place)}")

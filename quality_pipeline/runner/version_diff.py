"""The diff of two versions of a table."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.diff.compare import compare, key_of
from quality_pipeline.diff.model import Diff
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.gate.earlier_rows import rows_at, versions_of
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline.results import CheckResult
from quality_pipeline.stores.marks import Marks
from quality_pipeline.stores.records import HistoryFilter
from quality_pipeline.stores.versions import Part


class VersionDiff(NamedTuple):
    """How version `new` of a table, or of one partition, differs from version `old`. That is None for its first."""

    partition: str | None
    old: int | None
    new: int
    diff: Diff


def diff_versions(
    reader: Reader,
    project: Project,
    table: TableSpec,
    partition: str | None = None,
    old: int | None = None,
    new: int | None = None,
) -> VersionDiff:
    """By default the current version against the one before. What was sensitive in either, or is now, is masked."""
    versions = versions_of(reader, table, partition)
    listed = [each.version for each in versions.listed()]
    old = versions.previous() if old is None and new is None else old
    new = listed[0] if new is None else new
    after = rows_at(reader, table, new, partition)
    if old is None and (old := next((number for number in listed if number < new), None)) is None:
        raise StoreError(f"{versions.label} keeps no version before {new}. Name the other one with --from.")
    before = rows_at(reader, table, old, partition)

    def redactor(marks: Marks) -> Redactor:
        return Sensitivity(project, lambda each: marks if each is table else reader.marks(each)).redactor(table)

    redactors = redactor(before.marks), redactor(after.marks)
    try:
        diff = compare(reader.engine, before.rows, after.rows, key_of(table.contract))
    except QueryError as error:
        raise QueryError(min((each.error(error) for each in redactors), key=len)) from None
    pairs = zip(versions.parts(old), versions.parts(new), strict=True)
    differing = [part for pair in pairs if pair[0].content != pair[1].content for part in pair]
    for each in redactors:
        diff = diff.redacted(each, warnings_of(reader, table, differing) if each.holds_sensitive else ())
    return VersionDiff(partition, old, new, diff)


def warnings_of(reader: Reader, table: TableSpec, parts: Iterable[Part]) -> list[CheckResult]:
    """The rules that these versions were published in spite of, by the history. Their cells may be swapped."""
    times = {(part.state.partition, part.version.published_at) for part in parts if part.version}
    audits = {(key, datetime.fromisoformat(time)) for key, time in times if time}
    history = reader.session.history(table.name, HistoryFilter(kind="check", keys=[key for key, _ in audits]))
    broken = {row.name for row in history if row.failed_rows and (row.partition_key, row.audited_at) in audits}
    return [
        CheckResult(name=rule.name, rule=rule.key, column=rule.column, status="warned", failed_rows=1)
        for rule in table.contract.rules
        if rule.name in broken and rule.on_failure != "quarantine"
    ]

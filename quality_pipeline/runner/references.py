"""What a commit would do to rows that are already published: orphan a child's, or collide with another partition's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

from quality_pipeline.audit.scope import Columns
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.partitions import Partitions
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError
from quality_pipeline.gate.auditing import audit_table, compares_partitions, slice_of
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Request
from quality_pipeline.names import NameMap, grouped, same_name
from quality_pipeline.project.model import Project, TableSpec, shown
from quality_pipeline.results import MASK, CheckResult
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.store import PartitionRange
from quality_pipeline.stores.transaction import Transaction


@dataclass(frozen=True)
class Orphans:
    """Rows of `child` whose parent row would be gone. `keys` are the partitions that they lie in, or [None]."""

    parent: TableSpec
    child: TableSpec
    keys: Sequence[str | None]
    check: CheckResult


@lru_cache(maxsize=4096)
def children_of(project: Project, parent: TableSpec) -> list[tuple[TableSpec, References]]:
    """The rules that hold other rows to this table's keys. One that merely warns does not."""
    return [
        (child, rule)
        for child in project.tables.values()
        if parent.name in child.parents or (child.name == parent.name and child.contract.partitions)
        for rule in child.contract.rules
        if isinstance(rule, References) and rule.on_failure != "warn" and same_name(rule.table, parent.name)
    ]


def locked_with(request: Request) -> list[str]:
    """The table and its children, whose locks keep their rows from coming to refer to a key that is being removed."""
    return [request.table.name, *(child.name for child, _ in children_of(request.project, request.table))]


def orphans(attempts: Sequence[Attempt], transaction: Transaction) -> Iterator[Orphans]:
    """The references that would break if the staged attempts were committed."""
    replacing = [attempt for attempt in attempts if attempt.replaces_rows and not attempt.request.is_fixture]
    for own in grouped(replacing, lambda attempt: attempt.request.table.name).values():
        request = own[0].request
        for child, rule in children_of(request.project, request.table):
            transaction.next_table(child.contract.timezone)
            reader = Reader(transaction)
            if not reader.exists(child.name) or (not child.contract.external and reader.other_owner(child)):
                continue
            if (replaced := _replaced_rows(own, reader)) and _loses_keys(replaced, request.table, rule, reader):
                yield from _orphans(request, replaced, child, rule, transaction)


def key_holders(attempt: Attempt, reader: Reader) -> list[str]:
    """The other partitions that hold a `unique` key for which the attempt was rejected."""
    request, found, engine = attempt.request, attempt.audit, reader.engine
    partitions, failed = request.table.contract.partitions, {check.name for check in attempt.result.failures}
    rules = [rule for rule in compares_partitions(request.table) if isinstance(rule, Unique) and rule.name in failed]
    if not partitions or not rules or not found or not (own := slice_of(request, found.accepted)):
        return []
    keys: set[str] = set()
    for rule in rules:
        with suppress(QueryError):  # the rejection stands
            others = reader.rows(TableInput(request.table)).where(f"NOT {own.condition(engine.dialect)}")
            theirs, ours = (_with_key(engine, rows, rule) for rows in (others, found.accepted))
            names = [name for name in ours.columns if name not in found.accepted.columns]
            held = theirs.where(_has_match(engine, theirs, names, ours, names))
            keys.update(_partitions_of(engine, held, partitions))
    return sorted(keys - {own.key})


def _replaced_rows(attempts: Sequence[Attempt], reader: Reader) -> Relation | None:
    """The published rows that the attempts at one table take away. None if they cannot be read."""
    table, keys = attempts[0].request.table, [attempt.request.key for attempt in attempts if attempt.request.key]
    with suppress(QueryError):
        rows = reader.session.table(table.name, PartitionRange(keys) if keys else None)
        if not rows or not keys:
            return rows
        slices = filter(None, (slice_of(attempt.request, rows) for attempt in attempts))
        return rows.where(" OR ".join(part.condition(reader.engine.dialect) for part in slices) or "FALSE")
    return None


def _loses_keys(replaced: Relation, parent: TableSpec, rule: References, reader: Reader) -> bool:
    """Most publishes only gain keys, and then no child is read."""
    try:
        stays = _has_match(reader.engine, replaced, rule.to, reader.rows(TableInput(parent)), rule.to)
        return bool(reader.engine.fetch(f"SELECT 1 FROM {replaced.sql} AS t WHERE NOT {stays} LIMIT 1"))
    except QueryError:  # the key was retyped or dropped
        return True


def _orphans(
    request: Request, replaced: Relation, child: TableSpec, rule: References, transaction: Transaction
) -> Iterator[Orphans]:
    """The child's own rule decides. Rows that had no parent before are not this commit's doing."""
    parent, partitions = request.table, child.contract.partitions
    whole = replace(child, contract=child.contract.replacing(partitions=None, source=None, reads=None), checks=())
    asked, reader = Request(request.project, whole, now=request.now), Reader(transaction)
    rows = reader.rows(TableInput(child))
    redactor, rules = reader.redactor(request.project, child), [rule.without_quarantine()]
    after = audit_table(asked, reader, Rows(reader.engine, rows), redactor, rules=rules)
    check, count = after.checks[0], after.checks[0].failed_rows or 0
    if count and child.name != parent.name:
        with suppress(QueryError):
            lenient = _WithOldRows(transaction, parent, replaced)
            count -= (
                audit_table(asked, lenient, Rows(reader.engine, rows), redactor, rules=rules).checks[0].failed_rows or 0
            )
    if not check.blocks or (check.failed_rows and not count):
        return
    columns = ", ".join(rule.parts)
    finding = f"{count:,} published rows of {child.name} would have no parent for their {columns}"
    if check.status == "error":
        finding = f"the published rows of {child.name} could no longer be held to it: {check.message}"
    sample = [
        {to: NameMap(row).get(part, MASK) for part, to in zip(rule.parts, rule.to, strict=True)} for row in check.sample
    ]
    failure = CheckResult(
        name=f"{child.name}_{rule.name}",
        rule="orphans",
        status="failed",
        failed_rows=count,
        message=f"{finding}. Keep those keys, or build {child.name} without them in the same run",
        sample=[row for index, row in enumerate(sample) if row not in sample[:index]],
        file=shown(child.contract_file),
    )
    keys: Sequence[str | None] = [None]
    if partitions:
        keys = _partitions_of(reader.engine, after.failing_rows() if check.failed_rows else rows, partitions)
    yield Orphans(parent, child, keys, failure)


class _WithOldRows(Reader):
    """A reader for which a table has its replaced rows beside the new ones."""

    def __init__(self, transaction: Transaction, table: TableSpec, replaced: Relation) -> None:
        super().__init__(transaction)
        self._table, self._replaced = table, replaced

    def rows(self, source: TableInput) -> Relation:
        rows = super().rows(source)
        return self.engine.union([rows, self._replaced]) if source.table is self._table else rows


def _with_key(engine: Engine, rows: Relation, rule: Unique) -> Relation:
    """The rows with a further column for each part of the rule's key, which may be an expression."""
    columns = Columns.of(engine.dialect, rows)
    values = rule.given(columns.bindings).key_values(columns)
    outputs = ", ".join(f"{value} AS _qp_key_{index}" for index, value in enumerate(values))
    return engine.relation(f"(SELECT t.*, {outputs} FROM {rows.sql} AS t)")


def _has_match(engine: Engine, rows: Relation, columns: Sequence[str], other: Relation, theirs: Sequence[str]) -> str:
    """A condition on `rows`, as `t`: `other` has a row with the same key."""
    pairs = [(rows.find(own) or own, other.find(their) or their) for own, their in zip(columns, theirs, strict=True)]
    equal = " AND ".join(f"t.{engine.dialect.name(own)} = o.{engine.dialect.name(their)}" for own, their in pairs)
    return f"EXISTS (SELECT 1 FROM {other.sql} AS o WHERE {equal})"


def _partitions_of(engine: Engine, rows: Relation, partitions: Partitions) -> list[str]:
    """The keys from the first to the last partition in which one of the rows lies."""
    column, zone = engine.dialect.name(rows.find(partitions.column) or partitions.column), ZoneInfo(partitions.timezone)
    ((first, last),) = engine.fetch(f"SELECT min(t.{column}), max(t.{column}) FROM {rows.sql} AS t")

    def instant(value: date) -> datetime:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)

    if first is None:
        return []
    return [window.key for window in partitions.between(instant(first), partitions.containing(instant(last)).end)]

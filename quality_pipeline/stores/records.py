"""The toolkit's own records in a store: what each table is, and what every audit found."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from quality_pipeline.condition import CLOSED, UNBUILT, Condition
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.types import FLOAT, INTEGER, STRING, TIMESTAMPTZ, ColumnType
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.names import folded
from quality_pipeline.results import TableResult

# The version of the records' stored form, which record_format.py defines.
FORMAT = 2
RETENTION = timedelta(days=400)
VERSION_RETENTION = timedelta(days=30)
STATE_TABLE = "_quality_state"
HISTORY_TABLE = "_quality_history"
# Among a state's `comments`, the key of the table's own.
TABLE_COMMENT = ""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a growing table has come, in one of its versions.

    layout:  how its rows were written, as `WriteMode.layout` gives it.
    serials: the ranges of serial numbers whose quarantined rows, files and events belong to this version.
    files, events: how many of those it has. Events count from the serial number `events_from`.
    cursor:  the greatest value of `cursor_column` so far. `cursor_code` is a digest of what wrote the rows with it.
    batch:   the content of its last batch, where the table's own depends on the time of the run.
    """

    layout: list[str] = field(default_factory=list)
    serials: list[list[int]] = field(default_factory=list)
    files: int = 0
    events: int = 0
    events_from: int = 0
    cursor: str = ""
    cursor_column: str = ""
    cursor_code: str = ""
    batch: str = ""

    def through(self, first: int, last: int) -> Progress:
        """With these serial numbers too."""
        if self.serials and self.serials[-1][1] == first - 1:
            return replace(self, serials=[*self.serials[:-1], [self.serials[-1][0], last]])
        return replace(self, serials=[*self.serials, [first, last]]) if first <= last else self

    def covers(self, serial: str) -> str:
        """A SQL condition that a value is among its serial numbers."""
        return f"({' OR '.join(f'{serial} BETWEEN {first} AND {last}' for first, last in self.serials) or 'FALSE'})"


@dataclass(frozen=True, kw_only=True)
class Version:
    """What is published of a table or partition.

    content:      equal for equal rows. `order` is equal only if their order is too.
    checksum:     of the rows as they were audited, by which a change to them is noticed.
    fingerprint:  what they were built from. `files` has the stamps of their source files.
    pipeline:     the name of the pipeline that the table belongs to.
    replacements: of a partitioned table, how often a published partition has been given other rows.
    """

    content: str = ""
    order: str = ""
    checksum: int | None = None
    pipeline: str = ""
    replacements: int = 0
    fingerprint: dict[str, str] = field(default_factory=dict)
    fingerprint_format: int = FORMAT
    files: dict[str, list[str]] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    sensitive: list[str] = field(default_factory=list)
    format_1_sensitive: list[str] = field(default_factory=list)  # the marks that such fingerprints of others hold
    layout: str | None = None
    rows: int = 0
    quarantined: int = 0
    absent: bool = False
    owns_quarantine: bool = False
    published_at: str = ""
    progress: Progress | None = None

    @property
    def may_own_quarantine(self) -> bool:
        """A publish that was cut short may have left one."""
        return self.owns_quarantine or not self.content

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: ColumnType.recorded(kind) for name, kind in self.columns.items()}


# The version of a closed partition.
ABSENT = Version(content="absent", absent=True)


@dataclass(frozen=True, kw_only=True)
class Publish:
    """The publish that made a numbered version: when, why, and for a rollback or a waiver on whose word.

    What was published before versions had numbers is version 1.
    """

    number: int = 1
    at: str = ""
    cause: str = ""
    reason: str = ""
    user: str = ""


@dataclass(frozen=True, kw_only=True)
class EarlierVersion:
    """What a table or partition held until the version `replaced_by`, and the hidden tables that have its rows.

    If it was `patched`, `rows_in` has only the rows that the next version added and removed.
    """

    publish: Publish
    version: Version
    replaced_by: int
    replaced_at: str
    rows_in: str | None = None
    quarantine_in: str | None = None
    patched: bool = False

    @property
    def tables(self) -> list[str]:
        return [name for name in (self.rows_in, self.quarantine_in) if name]

    def has_expired(self, now: datetime) -> bool:
        return now - datetime.fromisoformat(self.replaced_at) >= VERSION_RETENTION


@dataclass(frozen=True, kw_only=True)
class VersionLog:
    """The versions of a table or partition: the publish of the current one, and the `earlier` ones, newest first.

    first:      before this version it had no rows. None if it never had any, or has had them since version 1.
    last:       of a table, the highest number that it or a partition has used.
    kept_since: of a table, no later than when the oldest earlier version of it or of a partition was replaced.
    """

    current: Publish | None = None
    earlier: list[EarlierVersion] = field(default_factory=list)
    first: int | None = None
    last: int = 0
    kept_since: str = ""


@dataclass(frozen=True, kw_only=True)
class Rollback:
    """A rollback that still stands: builds do not publish rows that have one of the `contents`."""

    to: int
    contents: list[str]
    reason: str
    user: str
    at: str

    def __str__(self) -> str:
        return f"rolled back to version {self.to} by {self.user} on {self.at[:10]}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class Waiver:
    """Leave for the rows that have this `content` to fail one check, in up to `failed_rows` rows."""

    check: str
    content: str
    failed_rows: int | None
    reason: str
    user: str
    at: str

    def __str__(self) -> str:
        return f"waived by {self.user} on {self.at[:10]}: {self.reason}"


class StateSummary(NamedTuple):
    """What differs between partitions that fared alike. `verdicts` is equal for those: it has each check's status,
    any error, and the condition.
    """

    partition: str | None
    verdicts: str
    attempted_at: str
    rows_in: int | None
    rows: int
    quarantined: int
    published_at: str


@dataclass(frozen=True, kw_only=True)
class State:
    """The latest attempt at a table or partition, and its last good version.

    A partitioned table also has one state with no partition, whose version gives its columns and layout.
    `errors_redacted`: the attempt knew of sensitive columns, so its error texts quote no value.
    `rejected_content`: that of the rows that the attempt rejected, if they could be waived.
    `serial`: the last serial number that a growing table has used, in any version.
    `comments`: by column, what a commit of this state gives the table in a database. An empty one is removed.
    """

    table: str
    partition: str | None = None
    attempt: TableResult | None = None
    attempted_at: str = ""
    run_id: str | None = None
    version: Version | None = None
    errors_redacted: bool = False
    log: VersionLog = field(default_factory=VersionLog)
    rollback: Rollback | None = None
    rejected_content: str = ""
    serial: int = 0
    waivers: list[Waiver] = field(default_factory=list)
    comments: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.table}[{self.partition}]" if self.partition else self.table

    @property
    def failed(self) -> bool:
        return self.attempt is not None and self.attempt.outcome in ("rejected", "crashed")

    def redacted(self, redactor: Redactor) -> State:
        """Without what is sensitive now, which may have been marked since the attempt."""
        if not self.attempt:
            return self
        attempt = redactor.result(self.attempt, errors_redacted=self.errors_redacted)
        return replace(self, attempt=attempt, errors_redacted=self.errors_redacted or redactor.withholds_errors)

    def unsettled(self) -> State:
        """Marks the table as the toolkit's, and as never up to date: for while a publish is half done."""
        return replace(self, version=replace(self.version or Version(), content="", fingerprint={}))

    @property
    def holds_rows(self) -> bool:
        return self.version is not None and not self.version.absent

    @property
    def publish(self) -> Publish | None:
        """That of the current version."""
        unnumbered = self.version and self.holds_rows and Publish(at=self.version.published_at)
        return (self.version and self.log.current) or unnumbered or None

    @property
    def last_number(self) -> int:
        """Of a table, the highest version number that it has used."""
        return self.log.last or int(self.holds_rows)

    @property
    def overrides(self) -> list[str]:
        """In words: the rollback that stands, and the waivers of the published rows or of the rejected ones."""
        contents = {self.version and self.version.content, self.failed and self.rejected_content}
        waivers = [f"{waiver.check} {waiver}" for waiver in self.waivers if waiver.content in contents]
        return [*([str(self.rollback)] if self.rollback else []), *waivers]

    @property
    def result(self) -> TableResult | None:
        """The latest attempt, with the rollback or the waivers that the published rows stand under."""
        content = self.version and self.version.content
        waived = "; ".join(f"{waiver.check} {waiver}" for waiver in self.waivers if waiver.content == content)
        override = Condition("waived", waived) if waived else None
        override = Condition("rolled_back", str(self.rollback)) if self.rollback else override
        return replace(self.attempt, override=override) if self.attempt and override else self.attempt

    @property
    def condition(self) -> Condition:
        """As the latest attempt left it."""
        if self.version and self.version.absent and not self.failed and not self.rollback:
            return CLOSED
        return result.condition if (result := self.result) else UNBUILT

    def unpublished(self) -> State:
        """For when the table is found gone: nothing is published, and a rejection still stands."""
        return replace(self, version=None, attempt=self.attempt if self.failed else None)

    @property
    def summary(self) -> StateSummary:
        attempt, version = self.attempt, self.version or Version()
        statuses = attempt and [(check.name, check.status) for check in attempt.checks]
        checks = attempt and (attempt.outcome, statuses, attempt.error, self.condition)
        verdicts = hashlib.sha256(repr((checks, self.version and version.absent)).encode()).hexdigest()[:16]
        counts = (attempt.rows if attempt else None, version.rows, version.quarantined)
        return StateSummary(self.partition, verdicts, self.attempted_at, *counts, version.published_at)


class HistoryRow(NamedTuple):
    """One check or measure of one audit. `kind` is `check`, `rows`, `quarantined`, `missing_share` or `steady`.

    `table_name` is in lower case. A `steady` row is a published value that such a rule may learn from.
    A row of the kind `rollback` or `waiver` has in its `status` who made it and why.
    """

    format: int
    table_name: str
    partition_key: str | None
    audited_at: datetime
    outcome: str
    kind: str
    name: str
    status: str | None
    failed_rows: int | None
    value: float | None


@dataclass(frozen=True, kw_only=True)
class HistoryFilter:
    """Some of the history. `notable` leaves out what `steady` learns from, checks that found nothing, and zeros."""

    tables: Sequence[str] = ()
    kind: str | None = None
    name: str | None = None
    keys: Sequence[str | None] | None = None
    notable: bool = False
    last: int | None = None

    def followed_by(self, stored: list[HistoryRow], new: Iterable[HistoryRow]) -> list[HistoryRow]:
        """What a `query` gave, and then those of a table's uncommitted rows that have the kind, name and key."""
        keys = None if self.keys is None else set(self.keys)
        new = (row for row in new if self.kind in (None, row.kind) and self.name in (None, row.name))
        new = (row for row in new if keys is None or row.partition_key in keys)
        rows = stored + sorted(new, key=lambda row: (row.audited_at, row.partition_key or "", row.kind, row.name))
        return rows[-self.last :] if self.last else rows

    def query(self, dialect: Dialect, source: str, *conditions: str) -> str:
        """The wanted rows of `source`, oldest first."""
        equal = {"kind": self.kind, "name": self.name}
        wanted = [*conditions, *(f"{column} = {dialect.text(text)}" for column, text in equal.items() if text)]
        if self.tables:
            wanted.append(f"table_name IN ({', '.join(dialect.text(folded(name)) for name in self.tables)})")
        if self.keys is not None:
            keys = ", ".join(dialect.text(key or "") for key in self.keys)
            wanted.append(f"coalesce(partition_key, '') IN ({keys})" if keys else "FALSE")
        if self.notable:
            wanted.append("kind <> 'steady'")
            always = "kind IN ('rows', 'rollback', 'waiver')"
            wanted.append(f"({always} OR value <> 0 OR failed_rows > 0 OR (kind = 'check' AND value = 0))")
        columns = ", ".join(map(dialect.name, HISTORY_COLUMNS))
        rows = f"SELECT {columns} FROM {source} AS t WHERE {' AND '.join(wanted) or 'TRUE'}"
        rows = f"SELECT * FROM ({rows} ORDER BY audited_at DESC LIMIT {self.last}) AS t" if self.last else rows
        return f"{rows} ORDER BY audited_at, table_name, partition_key, kind, name"


EVERYTHING = HistoryFilter()
HISTORY_COLUMNS = dict.fromkeys(HistoryRow._fields, STRING) | {
    "format": INTEGER,
    "audited_at": TIMESTAMPTZ,
    "failed_rows": INTEGER,
    "value": FLOAT,
}

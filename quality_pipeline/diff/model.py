"""What a diff found, and its JSON form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from quality_pipeline.audit.samples import SAMPLE_ROWS
from quality_pipeline.contracts.redaction import Redactor, Row
from quality_pipeline.results import CheckResult


@dataclass(frozen=True)
class ColumnChange:
    """A column's type before and after. `old` is None for an added column, and `new` for a removed one."""

    column: str
    old: str | None
    new: str | None

    @property
    def change(self) -> Literal["added", "removed", "retyped"]:
        return "added" if self.old is None else "removed" if self.new is None else "retyped"


@dataclass(frozen=True)
class ChangedRow:
    """A row's key, with the old and new values of the columns that differ."""

    key: Row
    old: Row
    new: Row


@dataclass(frozen=True)
class Samples:
    """A few rows of each kind, as JSON values."""

    added: list[Row] = field(default_factory=list)
    removed: list[Row] = field(default_factory=list)
    changed: list[ChangedRow] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Diff:
    """How a table's new rows differ from its old ones, in the columns that both have.

    key:     the columns by which rows were matched. Without any they were matched whole, and none is `changed`.
    columns: in how many of the changed rows each column differs. Those that differ in none are left out.
    """

    key: list[str] = field(default_factory=list)
    old_rows: int = 0
    new_rows: int = 0
    added: int = 0
    removed: int = 0
    changed: int = 0
    columns: dict[str, int] = field(default_factory=dict)
    changed_columns: list[ColumnChange] = field(default_factory=list)
    samples: Samples = field(default_factory=Samples)

    @property
    def is_empty(self) -> bool:
        return not (self.added or self.removed or self.changed or self.changed_columns)

    def redacted(self, redactor: Redactor, checks: Sequence[CheckResult] = ()) -> Diff:
        """Without what may not be shown. `checks` are the results of the rows' audit."""
        samples = Samples(
            redactor.rows(self.samples.added, checks),
            redactor.rows(self.samples.removed, checks),
            [ChangedRow(*redactor.rows((row.key, row.old, row.new), checks)) for row in self.samples.changed],
        )
        changes = redactor.named({change.column: change for change in self.changed_columns})
        return replace(self, columns=redactor.named(self.columns), changed_columns=[*changes.values()], samples=samples)

    @classmethod
    def total(cls, diffs: Sequence[Diff]) -> Diff:
        """Those of a table's partitions as one."""
        columns: Counter[str] = Counter()
        for diff in diffs:
            columns.update(diff.columns)
        counts = ("old_rows", "new_rows", "added", "removed", "changed")
        kinds = ("added", "removed", "changed")
        return cls(
            key=next((diff.key for diff in diffs if diff.key), []),
            **{name: sum(getattr(diff, name) for diff in diffs) for name in counts},
            columns=dict(columns),
            changed_columns=list(dict.fromkeys(change for diff in diffs for change in diff.changed_columns)),
            samples=Samples(
                *([row for d in diffs for row in getattr(d.samples, kind)][:SAMPLE_ROWS] for kind in kinds)
            ),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"changed_columns": [asdict(c) | {"change": c.change} for c in self.changed_columns]}

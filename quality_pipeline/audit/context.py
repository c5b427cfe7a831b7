"""What an audit needs to know beyond the rows and their contract."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.rule import History
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.sources.rows import Rows


@dataclass(frozen=True, kw_only=True)
class AuditContext:
    """Where an audit runs, and the tables and records that its rules may consult.

    engine:        where the rules run; by default where the rows are.
    parents:       the table that `references` names, given a contract for its key. Raises QueryError if there is none.
    redactor:      what may be shown of the table; by default its contract decides.
    others:        the published rows that stay beside these, in `engine`; `known_types` are their types.
    size:          the number of rows, if it is known.
    closed:        the partition may be empty, and then has no row-count, `fresh` or `metric` verdict.
    count_missing: also count each column's missing values.
    history:       the earlier values of a rule's measure.
    counterparts:  the table that a metric's `equals` names; by default as `parents` gives it.
    published:     the rows that `drift` compares with, in `engine`, if there are any.
    """

    table: str
    engine: Engine | None = None
    parents: Callable[[str, Contract], Rows]
    redactor: Redactor | None = None
    now: datetime | None = None
    window: Window | None = None
    others: Relation | None = None
    known_types: Mapping[str, ColumnType] | None = None
    size: int | None = None
    closed: bool = False
    count_missing: bool = False
    history: History | None = None
    counterparts: Callable[[str, Contract], Rows] | None = None
    published: Callable[[], Relation | None] = lambda: None

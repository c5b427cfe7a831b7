"""The verdict of a table-wide rule that counts: groups that miss a bound, gaps, or rows that are out of order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from quality_pipeline.audit.samples import json_value
from quality_pipeline.audit.scope import Columns, all_of
from quality_pipeline.audit.verdicts import of_count
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.engines.engine import Engine
from quality_pipeline.engines.scanner import SAMPLE_ROWS
from quality_pipeline.results import CheckResult


@dataclass(frozen=True)
class TableViolation:
    """What fails a table-wide rule: the rows of `source`, as `t`, that meet `condition`. A row may be a whole group.

    `evidence` has the SQL of a sample's values, by their names. A name that is no column starts with `_`.
    """

    source: str
    condition: str
    evidence: Mapping[str, str]

    def query(self, dialect: Dialect) -> str:
        outputs = ", ".join(f"{sql} AS {dialect.name(name)}" for name, sql in self.evidence.items())
        return f"SELECT {outputs} FROM {self.source} AS t WHERE {self.condition}"


def count_violations(rule: TableRule, engine: Engine, violation: TableViolation, sql: str | None = None) -> CheckResult:
    counts = f"SELECT {engine.dialect.count_if(violation.condition)}, count(*) FROM {violation.source} AS t"
    ((failing, judged),) = engine.fetch(counts)
    order = ", ".join(f"{place + 1} NULLS LAST" for place in range(len(violation.evidence)))
    rows = engine.fetch(f"{violation.query(engine.dialect)} ORDER BY {order} LIMIT {SAMPLE_ROWS}") if failing else []
    sample = [dict(zip(violation.evidence, map(json_value, row), strict=True)) for row in rows]
    return of_count(rule, rule.violation_phrase, failing, judged, rule.unit, sample=sample, sql=sql)


def judged_rows(rule: TableRule, columns: Columns, typed: Iterable[str] = (), present: Iterable[str] = ()) -> str:
    """The condition on the rows that a rule judges. A value of the wrong type in what selects them leaves one out."""
    read = dict.fromkeys((*rule.by, *(rule.where.columns if rule.where else ()), *typed))
    where = [columns.expression(rule.where)] if rule.where else []
    return all_of([*columns.well_typed(read), *where, *map(columns.present, present)])


def group_keys(by: Sequence[str], columns: Columns) -> list[str]:
    """Outputs for a SELECT, named as `key_names`. Every form of missing is one group."""
    return [f"{columns.or_null(column)} AS {name}" for column, name in zip(by, key_names(by), strict=True)]


def key_names(by: Sequence[str]) -> list[str]:
    return [f"_qp_by_{index}" for index in range(len(by))]


def key_evidence(by: Sequence[str]) -> dict[str, str]:
    return {column: f"t.{name}" for column, name in zip(by, key_names(by), strict=True)}

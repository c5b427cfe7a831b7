"""Measures with `by`: one value for each group of rows, judged against bounds or against the group's own history."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from quality_pipeline.audit.samples import json_value
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.table_violations import TableViolation, group_keys, judged_rows, key_evidence, key_names
from quality_pipeline.audit.verdicts import of_count, of_measure
from quality_pipeline.contracts.row_rules import BOUNDS
from quality_pipeline.contracts.rule import Observation
from quality_pipeline.contracts.steady import MAX_GROUPS, Steady
from quality_pipeline.contracts.table_rules import MeasureRule
from quality_pipeline.contracts.types import FLOAT, ColumnType
from quality_pipeline.contracts.usual_range import MIN_VALUES
from quality_pipeline.engines.engine import Engine
from quality_pipeline.engines.scanner import SAMPLE_ROWS
from quality_pipeline.errors import QueryError
from quality_pipeline.results import CheckResult


def measured(rule: MeasureRule, columns: Columns, source: str) -> str:
    """A query of the rule's groups, with each one's measure as `m`. Without `by`, all rows are one group."""
    outputs = ", ".join([*group_keys(rule.by, columns), f"{rule.measure(columns, columns.time)} AS m"])
    groups = f" GROUP BY {', '.join(str(place + 1) for place in range(len(rule.by)))}" if rule.by else ""
    return f"(SELECT {outputs} FROM {source} AS t WHERE {judged_rows(rule, columns)}{groups})"


def out_of_bounds(rule: MeasureRule, columns: Columns, groups: str, kind: ColumnType) -> TableViolation:
    """`groups` is a query from `measured`, whose measure is of type `kind`."""
    dialect = columns.dialect
    faults = ["t.m IS NULL", *([dialect.is_nan("t.m")] if kind == FLOAT else ())]
    faults += [f"t.m {BOUNDS[key][0]} {dialect.literal(bound)}" for key, bound in rule.limits(kind, columns.time)]
    return TableViolation(groups, f"({' OR '.join(faults)})", key_evidence(rule.by) | {"_value": "t.m"})


def judge_steady_groups(
    rule: Steady, engine: Engine, columns: Columns, source: str
) -> tuple[CheckResult, list[Observation]]:
    """The verdict, and each group's value for the history. A group is known there by its keys, as JSON."""
    time, names = columns.time, key_names(rule.by)
    if not time.history:
        return of_measure(rule, True, "not judged, as only a build has its history"), []
    order = ", ".join(f"t.{name} NULLS LAST" for name in names)
    rows = engine.fetch(f"SELECT * FROM {measured(rule, columns, source)} AS t ORDER BY {order} LIMIT {MAX_GROUPS + 1}")
    if len(rows) > MAX_GROUPS:
        raise QueryError(f"`steady` keeps the history of {MAX_GROUPS:,} groups at most. Group by fewer values.")
    values: dict[str, Any] = {json.dumps([*map(json_value, keys)], ensure_ascii=False): value for *keys, value in rows}
    history = time.history(rule)
    earlier: dict[str, list[Observation]] = {}
    for seen in history:
        earlier.setdefault(seen.group, []).append(seen)
    values |= {group: None for group in _regular(history) if group not in values}
    sample, observations = [], []
    for group, value in values.items():
        passed, message = rule.judge_by(earlier.get(group, []), value, time)
        if not passed:
            keys = dict(zip(rule.by, json.loads(group), strict=True))
            sample.append(keys | {"_value": json_value(value), "_finding": message})
        if value is not None:
            observations.append(Observation(time.now, float(value), not passed, group))
    result = of_count(rule, rule.violation_phrase, len(sample), len(values), rule.unit, sample=sample[:SAMPLE_ROWS])
    return result, observations


def _regular(history: Sequence[Observation]) -> list[str]:
    """The groups that were there each of the last few times, and so are missed when they are not."""
    recent = [{seen.group for seen in own} for _, own in groupby(history, lambda seen: seen.when)][-MIN_VALUES:]
    return sorted(set.intersection(*recent)) if recent else []

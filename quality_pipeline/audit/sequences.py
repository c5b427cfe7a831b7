"""`no_gaps`, `increasing` and `no_overlap` as window queries, which are the same on every engine."""

from __future__ import annotations

from datetime import timedelta

from quality_pipeline.audit.casts import same_kind
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.table_violations import TableViolation, group_keys, judged_rows, key_evidence, key_names
from quality_pipeline.contracts.sequence_rules import Increasing, NoGaps, NoOverlap, SequenceRule, Step
from quality_pipeline.contracts.types import DATE, FLOAT, NULL, ORDERED, TIMESTAMPTZ, ColumnType
from quality_pipeline.engines.dialect import DUCKDB, Dialect
from quality_pipeline.errors import QueryError

_EARLIER = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"


def out_of_sequence(rule: SequenceRule, columns: Columns, source: str) -> TableViolation:
    for name in rule.subjects:
        if columns.type(name).kind not in (*ORDERED, "null"):
            raise QueryError(
                f"`{rule.key}` needs numbers, dates or times, and {name} holds {columns.type(name)}. Give it a `type`."
            )
    if isinstance(rule, NoGaps):
        return _gaps(rule, columns, source)
    if isinstance(rule, Increasing):
        return _falls(rule, columns, source)
    assert isinstance(rule, NoOverlap)
    return _overlaps(rule, columns, source)


def _gaps(rule: NoGaps, columns: Columns, source: str) -> TableViolation:
    outputs = ", ".join([*group_keys(rule.by, columns), f"{columns.value(rule.column)} AS v"])
    values = f"(SELECT DISTINCT {outputs} FROM {source} AS t WHERE {judged_rows(rule, columns, (), rule.subjects)})"
    pairs = f"(SELECT t.*, lag(t.v) OVER ({_window(rule, 't.v')}) AS p FROM {values} AS t)"
    return TableViolation(
        f"(SELECT * FROM {pairs} AS t WHERE t.p IS NOT NULL)",
        _too_far(rule.step, columns.type(rule.column), columns.dialect),
        key_evidence(rule.by) | {"_previous": "t.p", rule.column: "t.v"},
    )


def _too_far(step: Step, kind: ColumnType, dialect: Dialect) -> str:
    """Whether `t.v` is more than a step after `t.p`."""
    if kind == NULL:
        return "FALSE"
    try:
        step.refuse_unfit(kind)
    except ValueError as error:
        raise QueryError(f"In `no_gaps`, {error}") from None
    if step.number and kind == FLOAT:
        noise = f"greatest(abs(t.v), {dialect.literal(float(step.number))}) * {dialect.literal(1e-15)}"
        return f"t.v - t.p > {dialect.literal(float(step.number))} + {noise}"
    if step.number:
        return f"t.v - {dialect.literal(step.number)} > t.p"
    if step.duration:
        # The change of the clocks is no gap. An instant's shorter steps are told by the time that passed alone.
        span = step.duration // timedelta(microseconds=1)
        wall, passed = (f"epoch_us(v::{to}) - epoch_us(p::{to}) > {span}" for to in ("TIMESTAMP", "TIMESTAMPTZ"))
        exact = kind == TIMESTAMPTZ and step.duration % timedelta(days=1)
        text = wall if kind == DATE else passed if exact else f"{wall} AND {passed}"
    else:
        text = f"(year(v) - year(p)) * 12 + month(v) - month(p) > {step.months}"
    from quality_pipeline.contracts.expressions import Expression

    return dialect.expression(Expression.parse(text), lambda name: (f"t.{name}", DUCKDB.type(kind)))


def _falls(rule: Increasing, columns: Columns, source: str) -> TableViolation:
    outputs = [*group_keys(rule.by, columns), f"{columns.value(rule.along)} AS a", f"{columns.value(rule.column)} AS v"]
    rows = f"(SELECT {', '.join(outputs)} FROM {source} AS t WHERE {judged_rows(rule, columns, (), rule.subjects)})"
    return TableViolation(
        f"(SELECT t.*, lag(t.v) OVER ({_window(rule, 't.a, t.v')}) AS p FROM {rows} AS t)",
        f"t.v {'<=' if rule.strict else '<'} t.p",
        key_evidence(rule.by) | {rule.along: "t.a", rule.column: "t.v", "_previous": "t.p"},
    )


def _overlaps(rule: NoOverlap, columns: Columns, source: str) -> TableViolation:
    kinds = [columns.type(name) for name in rule.subjects]
    if NULL not in kinds and not same_kind(*kinds):
        raise QueryError(f"{rule.start} holds {kinds[0]}, and {rule.end} {kinds[1]}. Give them the same `type`.")
    start = columns.value(rule.start)
    end = columns.dialect.cast("NULL", kinds[0]) if NULL in kinds else columns.or_null(rule.end)
    outputs = ", ".join([*group_keys(rule.by, columns), f"{start} AS s", f"{end} AS e"])
    rows = f"(SELECT {outputs} FROM {source} AS t WHERE {judged_rows(rule, columns, [rule.end], [rule.start])})"
    earlier = f"OVER ({_window(rule, 't.s, t.e NULLS LAST')} {_EARLIER})"
    marks = f"max(t.e) {earlier} AS p, max(CASE WHEN t.e IS NULL THEN 1 ELSE 0 END) {earlier} AS unended"
    return TableViolation(
        f"(SELECT t.*, {marks} FROM {rows} AS t)",
        "(t.e < t.s OR ((t.unended = 1 OR t.s < t.p) AND (t.e IS NULL OR t.e > t.s)))",
        key_evidence(rule.by)
        | {rule.start: "t.s", rule.end: "t.e", "_previous_end": "CASE WHEN t.unended = 0 THEN t.p END"},
    )


def _window(rule: SequenceRule, order: str) -> str:
    groups = ", ".join(f"t.{name}" for name in key_names(rule.by))
    return f"PARTITION BY {groups} ORDER BY {order}" if groups else f"ORDER BY {order}"

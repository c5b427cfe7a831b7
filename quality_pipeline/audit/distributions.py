"""`drift` in SQL: how far the shares of a column's values have moved from those in the published rows.

For numbers and times, that is the share of values up to a point, at the point where it differs most (the
Kolmogorov-Smirnov distance). For other types it is the share of one value, or that of all new values together.
"""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.audit.casts import same_kind
from quality_pipeline.audit.samples import json_value
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.table_violations import judged_rows
from quality_pipeline.audit.verdicts import of_measure
from quality_pipeline.contracts.table_rules import Drift
from quality_pipeline.contracts.types import FLOAT, ORDERED
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError
from quality_pipeline.results import CheckResult


def judge_drift(rule: Drift, engine: Engine, columns: Columns, source: str, published: Relation | None) -> CheckResult:
    dialect, kind = engine.dialect, columns.type(rule.column)
    if kind.kind == "other":
        raise QueryError(f"`drift` does not apply to {rule.column}, which holds {kind}.")
    stored = Columns.of(dialect, published) if published else None
    alike = stored and all(n in stored.bindings and same_kind(stored.type(n), columns.type(n)) for n in rule.columns)
    if not published or not stored or not alike:
        return of_measure(rule, True, f"not judged, as no {rule.column} is published to compare with")
    sides = [
        f"SELECT {own.value(rule.column)} AS v, {flags} FROM {rows} AS t "
        f"WHERE {judged_rows(rule, own, present=rule.subjects)}"
        for own, rows, flags in ((columns, source, "1 AS a, 0 AS b"), (stored, published.sql, "0 AS a, 1 AS b"))
    ]
    counted = f"(SELECT v, sum(a) AS a, sum(b) AS b FROM ({' UNION ALL '.join(sides)}) AS t GROUP BY v)"
    counts = engine.stage(engine.relation(counted)).sql
    totals = f"sum(a), sum(b), sum(CASE WHEN b = 0 THEN a END), {dialect.count_if('b = 1')}"
    now, before, new, singles = (int(n or 0) for n in engine.fetch(f"SELECT {totals} FROM {counts} AS t")[0])
    if not now or not before:
        return of_measure(
            rule, True, f"not judged, as {rule.column} has no {'published ' * bool(now)}values to compare"
        )

    ordered = kind.kind in ORDERED
    running = " OVER (ORDER BY v ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"
    a, b = (dialect.cast(f"sum({side}){running}" if ordered else side, FLOAT) for side in "ab")
    shares = f"(SELECT v, {a} / {now} AS a, {b} / {before} AS b FROM {counts} AS t)"
    ((value, share, usual),) = engine.fetch(f"SELECT v, a, b FROM {shares} AS t ORDER BY abs(a - b) DESC, v LIMIT 1")
    what = "the values up to a point" if ordered else "one value"
    evidence = {rule.column: json_value(value)}
    # The share of the published values that occur once estimates how many new ones to expect (Good and Turing).
    if not ordered and new / now - singles / before > abs(share - usual):
        what, evidence, share, usual = "new values", {}, new / now, singles / before
    limit = rule.limit(now, before)
    passed = abs(share - usual) <= limit + 1e-12
    message = f"in {rule.column}, the share of {what} is {share:.1%}; expected {usual:.1%}, give or take {limit:.1%}"
    sample = [evidence | {"_share": round(share, 4), "_expected": round(usual, 4)}]
    return replace(of_measure(rule, passed, message), sample=[] if passed else sample)

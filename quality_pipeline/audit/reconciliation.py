"""`equals`: a metric against that of another table, as a whole or group by group."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.audit.casts import same_kind
from quality_pipeline.audit.conform import conform, is_present
from quality_pipeline.audit.groups import measured
from quality_pipeline.audit.parents import narrowed
from quality_pipeline.audit.parsing import Parser
from quality_pipeline.audit.scope import Columns
from quality_pipeline.audit.table_violations import TableViolation, count_violations, key_evidence, key_names
from quality_pipeline.audit.verdicts import of_measure
from quality_pipeline.contracts.metric import MOST_NOISE, RELATIVE_NOISE, Counterpart, Metric
from quality_pipeline.contracts.model import ColumnSpec, Contract
from quality_pipeline.contracts.types import (
    DATE,
    FLOAT,
    INTEGER,
    NULL,
    NUMBERS,
    STRING,
    TIMESTAMP,
    TIMESTAMPTZ,
    ColumnType,
)
from quality_pipeline.engines.dialect import DUCKDB, Dialect
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError
from quality_pipeline.names import NameMap
from quality_pipeline.results import CheckResult
from quality_pipeline.sources.rows import Rows

# What a text file's column is taken for when no contract says: the first of these that all of its values fit.
_LIKELY = (INTEGER, ColumnType("decimal", 18, 2), ColumnType("decimal", 30, 9), FLOAT, DATE, TIMESTAMP, TIMESTAMPTZ)


def reconcile(
    rule: Metric, engine: Engine, columns: Columns, source: str, other: Rows, contract: Contract
) -> tuple[CheckResult, object]:
    """The verdict and, without `by`, the table's own measure. `other` has the rows of the table that `equals` names."""
    counterpart = rule.equals
    assert counterpart
    their_columns, their_source = _conformed(rule, counterpart, other, columns, contract, engine)
    their_rule = replace(rule, aggregate=counterpart.aggregate, where=counterpart.where, by=counterpart.by)
    ours = engine.relation(measured(rule, columns, source))
    theirs = engine.relation(measured(their_rule, their_columns, their_source))
    pairs, kind = _paired(rule, engine, ours, theirs)
    differs = _differs(counterpart, kind, engine.dialect)
    if rule.by:
        evidence = key_evidence(rule.by) | {"_value": "t.a", "_expected": "t.b"}
        return count_violations(rule, engine, TableViolation(pairs, differs, evidence)), None
    ((value, expected, failed),) = engine.fetch(f"SELECT t.a, t.b, {differs} FROM {pairs} AS t")
    message = f"{rule.label} is {rule.shown(value)}; expected {rule.shown(expected)}{counterpart.margin}"
    return of_measure(rule, not failed, f"{message}, which is {counterpart.label}"), value


def _paired(rule: Metric, engine: Engine, ours: Relation, theirs: Relation) -> tuple[str, ColumnType]:
    """A query of each group of either side, with the two measures as `a` and `b`; and the type to compare them as."""
    dialect, kinds = engine.dialect, [side.columns["m"] for side in (ours, theirs)]
    if not same_kind(*kinds) and NULL not in kinds:
        raise QueryError(f"{rule.label} is of type {kinds[0]}, and what it should equal of type {kinds[1]}.")
    a, b = (f"CASE WHEN NOT {dialect.is_nan('t.m')} THEN t.m END" if kind == FLOAT else "t.m" for kind in kinds)
    # A union, as a full join of keys that may be missing does not run on every engine.
    sides = [
        engine.select(side.sql, {name: (name, side.columns[name]) for name in key_names(rule.by)} | measure)
        for side, measure in ((ours, {"a": (a, kinds[0])}), (theirs, {"b": (b, kinds[1])}))
    ]
    keys = ", ".join(key_names(rule.by))
    query = f"SELECT {keys + ', ' if keys else ''}max(t.a) AS a, max(t.b) AS b FROM {engine.union(sides).sql} AS t"
    return f"({query}{' GROUP BY ' + keys if keys else ''})", FLOAT if FLOAT in kinds else kinds[0]


def _differs(counterpart: Counterpart, kind: ColumnType, dialect: Dialect) -> str:
    """Two sides that both have nothing to measure agree."""
    if counterpart.within and kind.kind not in (*NUMBERS, "null"):
        raise QueryError(f"`within` needs a metric that is a number, not a {kind}. Remove it.")
    apart = "t.a <> t.b"
    if kind.kind in NUMBERS:
        margin = dialect.literal(counterpart.within / 100 if counterpart.percent else counterpart.within)
        margin += " * abs(t.b)" if counterpart.percent else ""
        if kind == FLOAT:
            margin += f" + least(abs(t.b) * {dialect.literal(RELATIVE_NOISE)}, {dialect.literal(MOST_NOISE)})"
        apart += f" AND abs(t.a - t.b) > {margin}"
    return f"coalesce({apart}, t.a IS NOT NULL OR t.b IS NOT NULL)"


def _conformed(
    rule: Metric, counterpart: Counterpart, rows: Rows, own: Columns, contract: Contract, engine: Engine
) -> tuple[Columns, str]:
    """The other table's columns in `engine`, with those that it is grouped by under the types of this table's."""
    rows = narrowed(rows, counterpart.table, counterpart.columns)
    rows = replace(rows, relation=rows.engine.stage(rows.relation), once=False) if rows.once else rows
    specs = NameMap[ColumnSpec]()
    for ours, name in zip(rule.by, counterpart.by, strict=True):
        binding = own.binding(ours)
        spelling = binding.format if rows.relation.find(name) in rows.text else None
        specs[name] = ColumnSpec(name, binding.type if binding.type != NULL else None, spelling)
    for name in (name for name in rows.relation.columns if name in rows.text and name not in specs):
        specs[name] = _spec_of_text(rows, name, own, contract)
    table = conform(rows, specs, contract.read, contract.timezone, engine=engine)
    columns = Columns(engine.dialect, table.bindings, table.unusable, time=own.time)
    scanner = engine.scanner(table.relation)
    for name, spec in specs.items():
        if name in table.unusable or scanner.count(columns.mistyped(name)):
            raise QueryError(f"In {counterpart.table}, {name} has values that are not of type {spec.type}.")
    return columns, table.relation.sql


def _spec_of_text(rows: Rows, name: str, own: Columns, contract: Contract) -> ColumnSpec:
    """A column of a text file is read as its namesake in this table is, or else as what its values look like."""
    namesake = own.bindings.get(name)
    spelling, unit = (namesake.spec.format, namesake.spec.unit) if namesake and namesake.spec else (None, None)
    if namesake and namesake.type == STRING:
        return ColumnSpec(name)
    parser, value = Parser(contract.read, rows.delimiters, rows.iso_dates, bool(contract.timezone)), DUCKDB.name(name)
    for kind in [namesake.type, *_LIKELY] if namesake and namesake.type != NULL else _LIKELY:
        came = is_present(DUCKDB, value, STRING, parser.gaps(kind))
        misfits = rows.relation.where(f"{came} AND {parser.parse(value, kind, spelling, unit)} IS NULL")
        if not rows.engine.has_rows(misfits):
            return ColumnSpec(name, kind, spelling, unit=unit)
    return ColumnSpec(name)

"""A few offending rows as evidence: JSON values as they came in. They are not yet redacted."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

from quality_pipeline.audit.conform import Binding, Conformed
from quality_pipeline.audit.scan import measure
from quality_pipeline.contracts.types import STRING
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError

SAMPLE_ROWS = 5
# A table this narrow is sampled whole. Of a wider one, only the columns that name a row or break the rule.
NARROW = 8
MAX_TEXT = 300

_Row = dict[str, Any]


def json_value(value: Any) -> Any:
    if value is None or isinstance(value, bool | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "..."


def first_rows(engine: Engine, relation: Relation, limit: int = SAMPLE_ROWS) -> list[dict[str, Any]]:
    """The first rows of any relation."""
    rows = engine.fetch(f"SELECT {engine.names(relation.columns)} FROM {relation.sql} AS t LIMIT {limit}")
    return [{name: json_value(value) for name, value in zip(relation.columns, row, strict=True)} for row in rows]


def offending_rows(table: Conformed, relation: Relation, condition: str, wanted: Iterable[str]) -> list[dict[str, Any]]:
    """From a relation in the input's order."""
    return _first(table, relation, condition, wanted, "0", sort=table.engine.dialect.reorders(condition))[1]


def counted_rows(
    table: Conformed, relation: Relation, condition: str, wanted: Iterable[str], count: int | None
) -> tuple[int, list[dict[str, Any]]]:
    """From a join or window, which is costly and loses the order. Unless `count` is known, the same query finds it."""
    return _first(table, relation, condition, wanted, "count(*) OVER ()" if count is None else str(count), sort=True)


def _first(
    table: Conformed, relation: Relation, condition: str, wanted: Iterable[str], count: str, *, sort: bool
) -> tuple[int, list[dict[str, Any]]]:
    engine, bindings = table.engine, _shown(table, wanted)
    names = _names(table, bindings)
    order = f" ORDER BY {engine.names(table.locators)}" if sort and table.locators else ""
    rows = engine.fetch(
        f"SELECT {count}, {engine.names(names)} FROM {relation.sql} AS t WHERE {condition}{order} LIMIT {SAMPLE_ROWS}"
    )
    sample = [_evidence(table, bindings, dict(zip(names, values, strict=True))) for _, *values in rows]
    return int(rows[0][0]) if rows else 0, sample


def offending_rows_of_each(
    table: Conformed, relation: Relation, asked: Sequence[tuple[str, Iterable[str]]]
) -> list[list[dict[str, Any]]]:
    """`offending_rows` for each condition and its wanted columns, without a query for each."""
    shown = [_shown(table, wanted) for _, wanted in asked]
    names = _names(table, [binding for bindings in shown for binding in bindings])
    find = _looked_up if isinstance(table.engine, DuckDB) else _ranked
    samples = find(table, relation, [condition for condition, _ in asked], names)
    return [[_evidence(table, bindings, row) for row in rows] for bindings, rows in zip(shown, samples, strict=True)]


def located_rows(
    table: Conformed, relation: Relation, condition: str, wanted: Iterable[str]
) -> tuple[int, list[dict[str, Any]]]:
    """`counted_rows` for a large table in DuckDB: the join or window carries no column that only the sample needs."""
    bindings = _shown(table, wanted)
    ((count, places),) = table.engine.fetch(
        f"SELECT count(*), min({_place(table)}, {SAMPLE_ROWS}) FROM {relation.sql} AS t WHERE {condition}"
    )
    rows = _rows_at(table, [places], _names(table, bindings))[0] if count else []
    return count, [_evidence(table, bindings, row) for row in rows]


def _looked_up(table: Conformed, relation: Relation, conditions: list[str], names: list[str]) -> list[list[_Row]]:
    """One scan finds where each condition's first rows are, and another fetches them."""
    firsts = [f"min(CASE WHEN {condition} THEN {_place(table)} END, {SAMPLE_ROWS})" for condition in conditions]
    found = measure(table.engine, relation, firsts, columnar=table.columnar)
    for error in (value for value in found.values() if isinstance(value, QueryError)):
        raise error
    return _rows_at(table, [found[first] for first in firsts], names)


def _place(table: Conformed) -> str:
    return f"({table.engine.names(table.locators)})"


def _rows_at(table: Conformed, lists: Iterable[Sequence[Any] | None], names: list[str]) -> list[list[_Row]]:
    """The rows of each list of places. Bounds and a limit let the scan skip and stop, which a long IN would not."""
    engine, literal = table.engine, table.engine.dialect.literal
    places = [[each if table.locators[1:] else (each,) for each in some or ()] for some in lists]
    every = {each for some in places for each in some}
    listed = ", ".join(f"({', '.join(map(literal, each))})" for each in every)
    numbers = [each[-1] for each in every]
    near = f"{table.locators[-1]} BETWEEN {min(numbers)} AND {max(numbers)}"
    found = engine.fetch(
        f"SELECT {engine.names(names)} FROM {table.relation.sql} AS t "
        f"WHERE {near} AND {_place(table)} IN ({listed}) LIMIT {len(every)}"
    )
    rows = {row[: len(table.locators)]: dict(zip(names, row, strict=True)) for row in found}
    return [[rows[each] for each in some] for some in places]


def _ranked(table: Conformed, relation: Relation, conditions: list[str], names: list[str]) -> list[list[_Row]]:
    engine = table.engine
    numbers = ", ".join(f"({index})" for index in range(len(conditions)))
    met = " ".join(f"WHEN {index} THEN {condition}" for index, condition in enumerate(conditions))
    place = f"row_number() OVER (PARTITION BY _qp_rule ORDER BY {engine.names(table.locators) or '_qp_rule'})"
    rows = engine.fetch(
        f"SELECT * FROM (SELECT _qp_rule, {place} AS _qp_place, {engine.names(names)} FROM {relation.sql} AS t "
        f"JOIN (VALUES {numbers}) AS r (_qp_rule) ON CASE _qp_rule {met} END) AS t WHERE _qp_place <= {SAMPLE_ROWS}"
    )
    samples: list[list[_Row]] = [[] for _ in conditions]
    for index, _, *values in sorted(rows, key=lambda row: row[1]):
        samples[index].append(dict(zip(names, values, strict=True)))
    return samples


def _shown(table: Conformed, wanted: Iterable[str]) -> list[Binding]:
    if len(table.bindings) <= NARROW:
        return list(table.bindings.values())
    keys = {name.lower() for name in wanted} | {next(iter(table.bindings))}
    return [binding for key, binding in table.bindings.items() if key in keys]


def _names(table: Conformed, bindings: Iterable[Binding]) -> list[str]:
    own = (name for binding in bindings for name in (binding.name, binding.original) if name)
    return [*table.locators, *dict.fromkeys(own)]


def _evidence(table: Conformed, bindings: Iterable[Binding], row: dict[str, Any]) -> dict[str, Any]:
    place = {name.removeprefix("_qp"): row[name] for name in table.locators}
    return place | {binding.name: _as_typed(binding, row) for binding in bindings}


def _as_typed(binding: Binding, row: dict[str, Any]) -> Any:
    """Text that reads the same as its value (7, 2.5) is shown as that value; other text (007, 2,5) as it is."""
    value = json_value(row[binding.name])
    if not binding.original:
        return value
    original = json_value(row[binding.original])
    if binding.found == STRING:
        return value if value is not None and str(value) == original else original
    return original if value is None else value

"""A few offending rows as evidence: JSON values as they came in, with sensitive ones masked."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

from quality_pipeline.audit.conform import Binding, Conformed
from quality_pipeline.contracts.types import STRING
from quality_pipeline.results import MASK
from quality_pipeline.stores.engine import Engine, Relation

SAMPLE_ROWS = 5
# A table this narrow is sampled whole. Of a wider one, only the columns that name a row or break the rule.
NARROW = 8
MAX_TEXT = 300


def json_value(value: Any) -> Any:
    if value is None or isinstance(value, bool | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "..."


def first_rows(
    engine: Engine, relation: Relation, sensitive: Collection[str] = (), limit: int = SAMPLE_ROWS
) -> list[dict[str, Any]]:
    """The first rows of any relation. `sensitive` has lower-case names."""
    rows = engine.fetch(f"SELECT {engine.names(relation.columns)} FROM {relation.sql} AS t LIMIT {limit}")
    return [
        {
            name: MASK if name.lower() in sensitive else json_value(value)
            for name, value in zip(relation.columns, row, strict=True)
        }
        for row in rows
    ]


def offending_rows(
    table: Conformed, relation: Relation, condition: str, wanted: Iterable[str], *, shuffled: bool
) -> list[dict[str, Any]]:
    """Unmasked. `shuffled`: the relation has lost the input's order."""
    engine, bindings = table.engine, _shown(table, wanted)
    names = _names(table, bindings)
    order = f" ORDER BY {engine.names(table.locators)}" if shuffled and table.locators else ""
    rows = engine.fetch(
        f"SELECT {engine.names(names)} FROM {relation.sql} AS t WHERE {condition}{order} LIMIT {SAMPLE_ROWS}"
    )
    return [_evidence(table, bindings, dict(zip(names, values, strict=True))) for values in rows]


def offending_rows_of_each(
    table: Conformed, relation: Relation, asked: Sequence[tuple[str, Iterable[str]]]
) -> list[list[dict[str, Any]]]:
    """`offending_rows` for each condition and its wanted columns, from one query."""
    engine, shown = table.engine, [_shown(table, wanted) for _, wanted in asked]
    names = _names(table, [binding for bindings in shown for binding in bindings])
    numbers = ", ".join(f"({index})" for index in range(len(asked)))
    met = " ".join(f"WHEN {index} THEN {condition}" for index, (condition, _) in enumerate(asked))
    place = f"row_number() OVER (PARTITION BY _qp_rule ORDER BY {engine.names(table.locators) or '_qp_rule'})"
    rows = engine.fetch(
        f"SELECT * FROM (SELECT _qp_rule, {place} AS _qp_place, {engine.names(names)} FROM {relation.sql} AS t "
        f"JOIN (VALUES {numbers}) AS r (_qp_rule) ON CASE _qp_rule {met} END) AS t WHERE _qp_place <= {SAMPLE_ROWS}"
    )
    samples: list[list[dict[str, Any]]] = [[] for _ in asked]
    for index, _, *values in sorted(rows, key=lambda row: row[1]):
        samples[index].append(_evidence(table, shown[index], dict(zip(names, values, strict=True))))
    return samples


def _shown(table: Conformed, wanted: Iterable[str]) -> list[Binding]:
    keys = {name.lower() for name in wanted}
    return [
        binding
        for index, (key, binding) in enumerate(table.bindings.items())
        if len(table.bindings) <= NARROW or index == 0 or key in keys
    ]


def _names(table: Conformed, bindings: Iterable[Binding]) -> list[str]:
    own = (name for binding in bindings for name in (binding.name, binding.original) if name)
    return [*table.locators, *dict.fromkeys(own)]


def _evidence(table: Conformed, bindings: Iterable[Binding], row: dict[str, Any]) -> dict[str, Any]:
    place = {name.removeprefix("_qp"): row[name] for name in table.locators}
    return place | {binding.name: _as_typed(binding, row) for binding in bindings}


def masked(rows: list[dict[str, Any]], sensitive: Collection[str]) -> list[dict[str, Any]]:
    return [{name: MASK if name.lower() in sensitive else value for name, value in row.items()} for row in rows]


def _as_typed(binding: Binding, row: dict[str, Any]) -> Any:
    """Text that reads the same as its value (7, 2.5) is shown as that value; other text (007, 2,5) as it is."""
    value = json_value(row[binding.name])
    if not binding.original:
        return value
    original = json_value(row[binding.original])
    if binding.found == STRING:
        return value if value is not None and str(value) == original else original
    return original if value is None else value

"""Samples: a few rows as evidence, in JSON values as they came in. They are not yet redacted."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from typing import Any

from quality_pipeline.audit.conform import Binding, Conformed
from quality_pipeline.contracts.key_rules import Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.types import STRING
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.scanner import SAMPLE_ROWS, Row
from quality_pipeline.names import NameMap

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


def first_rows(engine: Engine, relation: Relation, limit: int = SAMPLE_ROWS) -> list[dict[str, Any]]:
    """The first rows of any relation."""
    rows = engine.fetch(f"SELECT {engine.names(relation.columns)} FROM {relation.sql} AS t LIMIT {limit}")
    return [{name: json_value(value) for name, value in zip(relation.columns, row, strict=True)} for row in rows]


class SampleFormat:
    """Which columns the sample of a rule's failing rows has, and how their values are spelt."""

    def __init__(self, table: Conformed, contract: Contract) -> None:
        self._locators, self._bindings = table.locators, list(table.bindings.values())
        self._indexes = NameMap((binding.name, index) for index, binding in enumerate(self._bindings))
        key = next((rule.parts for rule in contract.rules if isinstance(rule, Unique)), ())
        self._naming = [*key, *([contract.partitions.column] if contract.partitions else [])]

    def columns(self, rule: Rule) -> list[str]:
        """What to fetch for the rule's sample."""
        return [*self._locators, *(name for b in self._of(rule) for name in (b.name, b.original) if name)]

    def shown(self, rule: Rule, rows: Iterable[Row]) -> list[Row]:
        bindings = self._of(rule)
        return [
            {name.removeprefix("_qp"): row[name] for name in self._locators}
            | {binding.name: _as_typed(binding, row) for binding in bindings}
            for row in rows
        ]

    def _of(self, rule: Rule) -> list[Binding]:
        if len(self._bindings) <= NARROW:
            return self._bindings
        indexes = {self._indexes.get(name, 0) for name in (*self._naming, *rule.columns)}
        return [self._bindings[index] for index in sorted({0, *indexes})]


def _as_typed(binding: Binding, row: dict[str, Any]) -> Any:
    """Text that reads the same as its value (7, 2.5) is shown as that value; other text (007, 2,5) as it is."""
    value = json_value(row[binding.name])
    if not binding.original:
        return value
    original = json_value(row[binding.original])
    if binding.found == STRING:
        return value if value is not None and str(value) == original else original
    return original if value is None else value

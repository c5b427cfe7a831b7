"""Which tables depend on the order of their inputs' rows, as a function that calls `drop_duplicates` does."""

from __future__ import annotations

from functools import lru_cache

from quality_pipeline.contracts.key_rules import Unique
from quality_pipeline.project.model import Project, TableSpec


def reads_order(table: TableSpec) -> bool:
    keeps_first = any(isinstance(rule, Unique) and rule.keep_first for rule in table.contract.rules)
    return table.body is not None and (keeps_first or table.body.reads_order)


def order_matters(project: Project, table: TableSpec) -> bool:
    """Whether anything downstream reads this table's order, which any table in between may pass on."""
    return table.name in _ordered(project)


@lru_cache(maxsize=8)
def _ordered(project: Project) -> set[str]:
    names: set[str] = set()
    for table in reversed(list(project.tables.values())):
        if table.name in names or reads_order(table):
            names.update(table.inputs)
        names.update(
            name
            for check in table.checks
            if check.body.reads_order
            for name in check.tables.values()
            if name != table.name
        )
    return names

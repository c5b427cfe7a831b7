"""The keys that a `references` rule looks in, under the types of the child's columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from quality_pipeline.audit.conform import conform
from quality_pipeline.audit.scope import Columns
from quality_pipeline.contracts.key_rules import References
from quality_pipeline.contracts.model import ColumnSpec, Contract
from quality_pipeline.contracts.types import NULL
from quality_pipeline.engines.engine import Engine
from quality_pipeline.errors import QueryError
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.sources.rows import LOCATORS, Rows


def narrowed(rows: Rows, table: str, columns: Sequence[str]) -> Rows:
    """Another table with only these columns, which it must have, and its locators."""
    if absent := [name for name in columns if not rows.relation.find(name)]:
        raise QueryError(f"{table} has no column `{absent[0]}`.")
    wanted = NameSet((*columns, *LOCATORS))
    narrow = {name: kind for name, kind in rows.relation.columns.items() if name in wanted}
    return replace(rows, relation=rows.engine.pick(rows.relation, narrow)) if narrow else rows


def reading_of(columns: Iterable[str], contract: Contract) -> Contract:
    """Another table that is a file is read as the contract's own is, but for the settings that belong to one file."""
    read = {
        k: v for k, v in (contract.declaration.get("read") or {}).items() if k not in ("header_row", "sheet", "records")
    }
    read |= {"header_rows": 1, "footer_rows": 0}  # no setting could answer a doubt about a parent's rows
    return Contract(columns={name: {} for name in NameSet(columns)}, read=read)


def parent_keys(rule: References, parent: Rows, child: Columns, contract: Contract, engine: Engine) -> tuple[str, str]:
    """The key parts as k0, k1, ...: in `engine`, and over the parent's origin for a user to run."""
    specs = {}
    for part, name in zip(rule.parts, rule.to, strict=True):
        binding = child.binding(part)
        specs[name] = ColumnSpec(name, binding.type if binding.type != NULL else None, binding.format)
    table = conform(narrowed(parent, rule.table, rule.to), specs, contract.read, contract.timezone, engine=engine)
    for name in table.unusable:
        fault = f"{name} holds {table.bindings[name].found}, not {NameMap(specs)[name].type}."
        raise QueryError(f"In {rule.table}, {fault} Give both sides of the reference the same `type`.")

    def keys(source: str, columns: Columns) -> str:
        values = [
            "NULL" if child.type(part) == NULL else columns.value(name)
            for part, name in zip(rule.parts, rule.to, strict=True)
        ]
        return f"(SELECT {', '.join(f'{value} AS k{index}' for index, value in enumerate(values))} FROM {source} AS t)"

    dialect = parent.engine.dialect
    return (
        keys(table.relation.sql, Columns(engine.dialect, table.bindings, table.unusable)),
        keys(
            parent.origin or dialect.name(rule.table), Columns(dialect, table.bindings, table.unusable, over_input=True)
        ),
    )

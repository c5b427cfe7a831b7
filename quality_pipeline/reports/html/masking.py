"""Hiding what is sensitive now, in records that may have been made before it was marked so."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from quality_pipeline.audit.counting import FAILED_CHECKS
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Check, Table
from quality_pipeline.results import MASK, CheckResult
from quality_pipeline.stores.records import State, Version
from quality_pipeline.stores.store import QUARANTINE_PARTITION

HIDDEN = "The details are left out, as they may quote sensitive values."
_OWN_COLUMNS = {"_file", "_line", "_row", FAILED_CHECKS, QUARANTINE_PARTITION}


@dataclass(frozen=True)
class Mask:
    """Of a table's known `columns`, those that are `sensitive`, all in lower case.

    `wary`: it or a table that it reads has some. A column that is not known may then be one of them, renamed.
    """

    table: Table
    columns: tuple[str, ...]
    sensitive: frozenset[str]
    wary: bool

    @classmethod
    def of(cls, table: Table, version: Version | None, earlier: Mapping[str, Mask]) -> Mask:
        """`earlier` has the masks of the tables that it depends on."""
        version, inputs = version or Version(), [earlier[name] for name in table.inputs]
        declared = [name.lower() for name in table.contract.columns]
        published = [name.lower() for name in version.columns]
        columns = tuple(dict.fromkeys(published + declared))
        sensitive = table.contract.sensitive | frozenset(version.sensitive)
        if table.contract.sensitive - set(published):  # it may have come under another name
            sensitive |= set(published) - set(declared)
        if isinstance(table.body, Function):
            sensitive = sensitive.union(*(mask.sensitive for mask in inputs))
        elif any(mask.sensitive for mask in inputs):
            sensitive |= set(columns) - _traced_harmless(table, published, inputs)
        return cls(table, columns, sensitive, bool(sensitive) or any(mask.wary for mask in inputs))

    def hides(self, column: str) -> bool:
        name = column.lower()
        return name in self.sensitive or (self.wary and name not in self.columns and name not in _OWN_COLUMNS)

    def hides_measure(self, rule: Rule | None) -> bool:
        """A rule that is gone may have measured anything."""
        return any(map(self.hides, rule.reveals)) if isinstance(rule, TableRule) else self.wary and not rule

    def rows(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{name: MASK if self.hides(name) else value for name, value in row.items()} for row in rows]

    def state(self, state: State, masks: Mapping[str, Mask]) -> State:
        rules = {rule.name: rule for rule in self.table.rules}
        if not state.attempt or not (self.wary or any(masks[name].wary for name in self.table.witnesses)):
            return state
        checks = [self._check(check, rules.get(check.name), state.discreet, masks) for check in state.attempt.checks]
        error = state.attempt.error and (state.attempt.error if state.discreet or not self.wary else HIDDEN)
        return replace(state, attempt=replace(state.attempt, checks=checks, error=error))

    def _check(self, check: CheckResult, rule: Rule | None, discreet: bool, masks: Mapping[str, Mask]) -> CheckResult:
        if check.rule in ("sql", "python"):  # these can return anything that they read
            if isinstance(rule, Check) and not any(masks[name].wary for name in rule.tables.values()):
                return check
            counted = check.failed_rows is not None or check.status == "passed"
            return replace(check, sample=[], message=check.message if counted or discreet else HIDDEN)
        quotes = check.status == "error" and not discreet
        if quotes or (check.status != "error" and check.failed_rows is None and self.hides_measure(rule)):
            return replace(check, message=HIDDEN)
        return replace(check, sample=self.rows(check.sample)) if check.sample else check


def _traced_harmless(table: Table, published: list[str], inputs: list[Mask]) -> set[str]:
    """The columns that a SQL table's query makes without any sensitive one. Its SQL may be newer than its rows."""
    from sqlglot import exp

    from quality_pipeline.project.lineage import sensitive_outputs

    query = table.body
    assert query and not isinstance(query, Function)
    named = [name.lower() for name in query.tree.named_selects] if isinstance(query.tree, exp.Query) else []
    outputs = published if "*" in named or "" in named else named
    columns = {mask.table.name.lower(): mask.columns for mask in inputs}
    secrets = {mask.table.name.lower(): mask.sensitive for mask in inputs}
    # By name as well as by place, in case an input's columns have moved since a `*` was last expanded.
    return set(outputs) - sensitive_outputs(query, outputs, columns, secrets) - _same_names(outputs, named, inputs)


def _same_names(outputs: list[str], named: list[str], inputs: list[Mask]) -> set[str]:
    return {name for name in outputs if name not in named and any(name in mask.sensitive for mask in inputs)}

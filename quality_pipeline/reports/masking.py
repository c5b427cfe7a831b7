"""Hiding what is sensitive now, in records that may have been made before it was marked so."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from quality_pipeline.audit.rule_evaluator import FAILED_CHECKS
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Check, Project, TableSpec
from quality_pipeline.results import MASK, CheckResult
from quality_pipeline.stores.records import State, Version
from quality_pipeline.stores.store import QUARANTINE_PARTITION, Store

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query

HIDDEN = "The details are left out, as they may quote sensitive values."
_OWN_COLUMNS = {"_file", "_line", "_row", FAILED_CHECKS, QUARANTINE_PARTITION}


@dataclass(frozen=True)
class Mask:
    """Of a table's known `columns`, those that are `sensitive`; `upstream` are its inputs'. All are in lower case."""

    table: TableSpec
    columns: tuple[str, ...]
    sensitive: frozenset[str]
    upstream: frozenset[str]

    @classmethod
    def of(cls, table: TableSpec, version: Version | None, earlier: Mapping[str, Mask]) -> Mask:
        """`earlier` has the masks of the tables that it depends on."""
        version, inputs = version or Version(), [earlier[name] for name in table.inputs]
        declared = [name.lower() for name in table.contract.columns]
        published = [name.lower() for name in version.columns]
        columns, upstream = published + declared, frozenset(name for mask in inputs for name in mask.sensitive)
        sensitive = table.contract.sensitive | frozenset(version.sensitive)
        if table.contract.sensitive - set(published):  # it may have come under another name
            sensitive |= set(published) - set(declared)
        if isinstance(table.body, Function):
            sensitive |= upstream & set(columns)
        elif table.body and upstream:
            outputs, harmless = _traced(table.body, published, inputs)
            columns += outputs
            sensitive |= set(columns) - harmless
        return cls(table, tuple(dict.fromkeys(columns)), sensitive, upstream)

    @property
    def wary(self) -> bool:
        return bool(self.sensitive or self.upstream)

    def hides(self, column: str) -> bool:
        """A rejected candidate may have had further columns, and one of them may be a sensitive one renamed."""
        name = column.lower()
        if name in self.columns or name in _OWN_COLUMNS:
            return name in self.sensitive
        return bool(self.sensitive) or name in self.upstream if self.table.kind == "python" else self.wary

    def hides_measure(self, rule: Rule | None) -> bool:
        """A rule that is gone may have measured anything."""
        return any(map(self.hides, rule.reveals)) if isinstance(rule, TableRule) else self.wary and not rule

    def rows(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{name: MASK if self.hides(name) else value for name, value in row.items()} for row in rows]

    def state(self, state: State, masks: Mapping[str, Mask]) -> State:
        if not state.attempt or not (self.wary or any(masks[name].sensitive for name in self.table.check_inputs)):
            return state
        rules = {rule.name: rule for rule in self.table.rules}
        checks = [self._check(check, rules.get(check.name), state, masks) for check in state.attempt.checks]
        error = state.attempt.error and (HIDDEN if self.wary and not state.errors_redacted else state.attempt.error)
        return replace(state, attempt=replace(state.attempt, checks=checks, error=error))

    def _check(self, check: CheckResult, rule: Rule | None, state: State, masks: Mapping[str, Mask]) -> CheckResult:
        secret, counted = bool(self.sensitive) or (self.wary and state.failed), check.failed_rows is not None
        if check.rule in ("sql", "python"):  # these can return anything that they read
            if isinstance(rule, Check) and not secret and not any(masks[n].sensitive for n in rule.tables.values()):
                return check
            plain = counted or check.status == "passed" or state.errors_redacted
            return replace(check, sample=[], message=check.message if plain else HIDDEN)
        if check.status == "error":
            return replace(check, message=HIDDEN) if secret and not state.errors_redacted else check
        if not counted and self.hides_measure(rule):
            broken = f"not true: {rule.promise}. " if rule and check.status != "passed" else ""
            return replace(check, message=broken + HIDDEN)
        return replace(check, sample=self.rows(check.sample)) if check.sample else check


def masks_of(project: Project, store: Store) -> dict[str, Mask]:
    masks: dict[str, Mask] = {}
    with store.session(read_only=True) as session:
        for name, table in project.tables.items():
            whole = session.states(name, [None]).get(None)
            masks[name] = Mask.of(table, whole.version if whole else None, masks)
    return masks


def _traced(query: Query, published: list[str], inputs: list[Mask]) -> tuple[list[str], set[str]]:
    """A query's columns, and those that it makes without any sensitive one. It may be newer than its rows."""
    from sqlglot import exp

    from quality_pipeline.project.lineage import sensitive_outputs

    named = [name.lower() for name in query.tree.named_selects] if isinstance(query.tree, exp.Query) else []
    outputs = published if "*" in named or "" in named else named
    columns = {mask.table.name.lower(): mask.columns for mask in inputs}
    secrets = {mask.table.name.lower(): mask.sensitive for mask in inputs}
    # By name as well as by place, in case an input's columns have moved since a `*` was last expanded.
    starred = {name for mask in inputs for name in mask.sensitive if name not in named}
    return outputs, set(outputs) - sensitive_outputs(query, outputs, columns, secrets) - starred

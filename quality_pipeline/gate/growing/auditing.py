"""The gate's rules for a batch. Each judges the fewest rows that give its verdict on the table as it would be."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from quality_pipeline.audit.audit import Audit
from quality_pipeline.audit.verdicts import of_measure
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.row_rules import RowRule
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.contracts.writing import VALIDITY
from quality_pipeline.engines.engine import Relation
from quality_pipeline.gate.auditing import audit_table
from quality_pipeline.gate.growing.published import Published
from quality_pipeline.gate.request import PARENTS, ROW_RULES, Decision, Request
from quality_pipeline.names import NameSet, same_name
from quality_pipeline.results import CheckResult
from quality_pipeline.sources.rows import Rows


class Judge:
    """The three audits of a batch: of its own rows, of those that it adds, and of the whole table.

    A key rule that lets no violation through holds for the published rows, so only the new ones need be judged by it.
    """

    def __init__(self, request: Request, decision: Decision, published: Published, redactor: Redactor) -> None:
        self._request, self._published, self._redactor, self._altered = request, published, redactor, decision.altered
        before = published.version.fingerprint
        self._changed = {
            part for part, now in decision.fingerprint.items() if published.exists and before.get(part) != now
        }
        self._of_batch: list[Rule] = []
        self._of_added: list[Rule] = []
        self._of_table: list[Rule] = []
        for rule in request.table.contract.rules:
            self._place(rule).append(rule)

    def batch(self, rows: Rows) -> Audit:
        published, revised = self._published, not self._changed.isdisjoint(("code", "configuration", "contract"))
        # What other code makes of a published row is no tie with it.
        others = None if revised and published.mode.key else published.given
        known = published.given.columns if published.given else None
        return self._judge(rows, self._of_batch, others=others, known_types=known, count_missing=True, checks=False)

    def added(self, rows: Relation, rest: Relation, *, may_quarantine: bool) -> Audit | None:
        rules = self._of_added if may_quarantine else [rule.without_quarantine() for rule in self._of_added]
        return self._judge(self._rows(rows), rules, others=rest, checks=False) if rules else None

    def table(self, rows: Relation, size: int, *, has_batch: bool) -> Audit:
        """With the rules that the published rows are not known to pass.

        They cannot be set aside, and a row rule is about a batch, so one that is new to them only warns.
        """
        again: list[Rule] = []
        for rule in (*self._of_batch, *self._of_added):
            if isinstance(rule, References | Unique) and self._is_in_doubt(rule, has_batch):
                again.append(rule)
            elif isinstance(rule, RowRule) and (self._altered or ROW_RULES in self._changed):
                again.append(rule if self._altered else replace(rule, on_failure="warn"))
        return self._judge(self._rows(rows), [r.without_quarantine() for r in (*again, *self._of_table)], size=size)

    def without_table(self, batch: Audit) -> list[Audit]:
        """For a batch whose columns do not fit: the other rules' verdicts on it alone."""
        rules = [rule.without_quarantine() for rule in (*self._of_added, *self._of_table)]
        return [self._judge(self._rows(batch.accepted), rules)]

    def together(self, batch: Audit, others: Sequence[Audit], quarantined: int) -> Audit:
        """One verdict for each rule: of several, the gravest. The last audit is that of the table."""
        table, checks = self._request.table, dict[str, CheckResult]()
        for check in (check for found in (batch, *others) for check in found.checks):
            checks[check.name] = max(checks.get(check.name, check), check, key=_gravity)
        for rule in (rule for rule in table.rules if rule.key == "max_quarantined"):
            ceiling = table.contract.max_quarantined
            message = f"{quarantined:,} of {batch.rows:,} rows are quarantined; the ceiling is {ceiling}"
            within = self._request.replay is not None or ceiling.covers(quarantined, batch.rows)
            checks[rule.name] = replace(of_measure(rule, within, message), file=checks[rule.name].file)
        return replace(
            others[-1],
            checks=[checks[rule.name] for rule in table.rules],
            rows=batch.rows,
            quarantined=quarantined,
            quarantine=batch.quarantine,
            failing_rows=batch.failing_rows,
            missing=batch.missing,
        )

    def _place(self, rule: Rule) -> list[Rule]:
        mode = self._published.mode
        compares = isinstance(rule, Unique | References)
        own = isinstance(rule, References) and same_name(rule.table, self._published.name)
        if isinstance(rule, TableRule) or own or (compares and (rule.tolerance or rule.on_failure == "warn")):
            return self._of_table
        if mode.kind == "history" and not NameSet(VALIDITY).isdisjoint(rule.columns):
            return self._of_added
        # Of a key's rows in a batch only the last is published, but any that is set aside makes way for another.
        sets_aside = isinstance(rule, References) and rule.on_failure == "quarantine"
        return self._of_added if compares and mode.key and not sets_aside else self._of_batch

    def _is_in_doubt(self, rule: References | Unique, has_batch: bool) -> bool:
        """A parent's commit does not orphan rows, but nothing holds an external one to that."""
        if self._altered or ROW_RULES in self._changed:
            return True
        if not isinstance(rule, References) or PARENTS not in self._changed:
            return False
        return not has_batch or self._request.project.table(rule.table).contract.external

    def _rows(self, relation: Relation) -> Rows:
        return Rows(self._published.reader.engine, relation, origin=relation.sql)

    def _judge(self, rows: Rows, rules: list[Rule], *, count_missing: bool = False, **options: Any) -> Audit:
        request = self._request
        if not count_missing:  # the table keeps the columns that its contract no longer has
            contract = copy(request.table.contract)
            contract.extra_columns = "keep"
            request = replace(request, table=replace(request.table, contract=contract))
        reader = self._published.reader
        return audit_table(request, reader, rows, self._redactor, rules=rules, count_missing=count_missing, **options)


def _gravity(check: CheckResult) -> tuple[bool, bool]:
    return check.blocks, check.status != "passed"

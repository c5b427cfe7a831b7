"""Redaction: every row, result and error of a table passes through its `Redactor` before it is shown or recorded."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from quality_pipeline.contracts.key_rules import References
from quality_pipeline.contracts.metric import Metric
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.row_rules import Allowed, Bound, Expect, Pattern, RowRule
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.rules import COMMON_OPTIONS
from quality_pipeline.contracts.table_rules import AggregateRule, TableRule
from quality_pipeline.errors import QueryError
from quality_pipeline.names import NameSet, folded, same_name
from quality_pipeline.results import MASK, CheckResult, TableResult

WITHHELD = "The details are withheld, as they may quote sensitive values."
_LOCATORS = ("_file", "_line", "_row")
_OWN_COLUMNS = NameSet((*_LOCATORS, "_failed_checks", "_partition"))

Row = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Redactor:
    """Decides which of one table's values may be shown, and takes the others out of rows, results and errors.

    `Redactor()` hides nothing. project/sensitivity.py makes those of a pipeline's tables.

    shown:           the allow-list of columns. None for a table that neither holds nor reads a sensitive value.
    sensitive:       the columns that are known not to be on it.
    cleared:         the columns that say `sensitive: false`.
    holds_sensitive: some column, perhaps one that is not known yet, is sensitive.
    shown_names:     the columns that may be named, where a PIVOT made names of sensitive values. None if all.
    shown_checks:    the SQL and Python checks that read no sensitive value. None if all of them.
    hidden_counterparts: the rules whose `equals` reads a sensitive column of another table.
    """

    rules: Mapping[str, Rule] = field(default_factory=dict)
    shown: NameSet | None = None
    sensitive: NameSet = field(default_factory=NameSet)
    cleared: NameSet = field(default_factory=NameSet)
    holds_sensitive: bool = False
    shown_names: NameSet | None = None
    shown_checks: frozenset[str] | None = None
    hidden_counterparts: frozenset[str] = frozenset()

    @classmethod
    def of(cls, contract: Contract, marked: Iterable[str] = ()) -> Redactor:
        """For a table outside a pipeline. `marked` are sensitive columns that its contract does not mark."""
        sensitive = NameSet(name for name in (*contract.sensitive, *marked) if name not in contract.cleared)
        if not sensitive:
            return cls()
        for rule in contract.rules:
            if isinstance(rule, References) and same_name(rule.table, contract.name or ""):
                linked = (pair for pair in zip(rule.parts, rule.to, strict=True) if not sensitive.isdisjoint(pair))
                sensitive = NameSet((*sensitive, *(n for pair in linked for n in pair if n not in contract.cleared)))
        return cls(
            rules={rule.name: rule for rule in contract.rules},
            shown=NameSet(name for name in contract.columns if name not in sensitive),
            sensitive=sensitive,
            cleared=contract.cleared,
            holds_sensitive=True,
            shown_checks=frozenset(),
        )

    def given(self, columns: Collection[str]) -> Redactor:
        """For rows that came in with these columns: those beside the sensitive ones may be shown too.

        Unless a sensitive column is absent, as it may then have come under another name.
        """
        if self.shown is None or not self.sensitive or not self.sensitive <= NameSet(columns):
            return self
        return replace(self, shown=NameSet((*self.shown, *(name for name in columns if name not in self.sensitive))))

    def for_check(self, name: str) -> Redactor:
        """For a SQL or Python check, which can return anything that it reads under any name."""
        return Redactor() if self.shown_checks is None or name in self.shown_checks else HIDE_ALL

    def hides(self, column: str) -> bool:
        if self.shown is None or column in self.shown:
            return False
        return column in self.sensitive or column not in _OWN_COLUMNS

    def marks(self, columns: Iterable[str]) -> list[str]:
        """Those of the columns that are sensitive, as a store records them."""
        return sorted(folded(name) for name in columns if name in self.sensitive)

    def named(self, columns: Mapping[str, T]) -> dict[str, T]:
        """Without the columns whose very names may be sensitive values."""
        names = self.shown_names
        return {name: item for name, item in columns.items() if names is None or name in names or name in _OWN_COLUMNS}

    def hides_text(self, column: str) -> bool:
        """Whether the column's text is hidden in a row that failed one of the `suspicious` checks."""
        return self.hides(column) or (column not in self.cleared and column not in _OWN_COLUMNS)

    def suspicious(self, checks: Iterable[CheckResult]) -> list[CheckResult]:
        """The checks whose failing rows may have their cells swapped, with a sensitive value in another column.

        The signs are a value of the wrong type anywhere, and a sensitive column that breaks a row rule.
        """

        def is_sign(check: CheckResult) -> bool:
            rule = self.rules.get(check.name)
            on_cell = check.column is not None and (rule is None or isinstance(rule, RowRule))
            return check.rule == "type" or (on_cell and self.hides(check.column or ""))

        return [check for check in checks if check.failed_rows and is_sign(check)] if self.holds_sensitive else []

    def rows(self, rows: Iterable[Row], checks: Iterable[CheckResult] = ()) -> list[Row]:
        """The rows with `***` for what may not be shown. `checks` are the results of the audit that they come from."""
        if self.shown is None:
            return list(rows)
        signs = self.suspicious(checks)
        mistyped = NameSet(check.column for check in signs if check.rule == "type" and check.column)
        places = {_place(row) for check in signs for row in check.sample}
        unlocated = () in places or any(len(check.sample) != check.failed_rows for check in signs)

        def redacted(row: Row) -> Row:
            suspect = bool(signs) and (unlocated or not _place(row) or _place(row) in places)
            return {name: MASK if is_hidden(name, value, suspect) else value for name, value in row.items()}

        def is_hidden(name: str, value: Any, suspect: bool) -> bool:
            return (
                self.hides_text(name) if suspect and (isinstance(value, str) or name in mistyped) else self.hides(name)
            )

        return [redacted(self.named(row)) for row in rows]

    def quarantined(self, row: Row) -> Row:
        """A row of the quarantine, which names the checks that it failed."""
        checks = []
        for name in str(row.get("_failed_checks")).split(","):
            rule = self.rules.get(name)
            key, column = (rule.key, rule.column) if rule else ("type", None)  # a rule that is gone: assume the worst
            checks.append(CheckResult(name=name, rule=key, column=column, status="warned", failed_rows=1))
        return self.rows([row], checks)[0]

    def hides_counterpart(self, rule: Rule | None) -> bool:
        """Whether the rule's `equals` may give away a value of the table that it names, which may be this one."""
        if not isinstance(rule, Metric) or not rule.equals:
            return False
        return rule.name in self.hidden_counterparts or not self.sensitive.isdisjoint(rule.equals.columns)

    def hides_measure(self, rule: Rule | None) -> bool:
        """Whether a table-wide rule's number may give a value away. A rule that is gone may have measured anything."""
        if self.hides_counterpart(rule):
            return True
        if isinstance(rule, AggregateRule) and _reads_unnamed_columns(rule):
            return self.holds_sensitive
        if isinstance(rule, TableRule):
            return self.holds_sensitive and any(map(self.hides, rule.reveals))
        return self.holds_sensitive and rule is None

    def hides_terms(self, rule: Rule) -> bool:
        """Whether the rule spells out values of a sensitive column: a list, a bound, a pattern or a condition."""
        if self.hides_counterpart(rule):
            return True
        spelt = rule.columns if isinstance(rule, Allowed | Bound | Pattern | Expect | Metric) else ()
        return self.holds_sensitive and any(map(self.hides, (*spelt, *(rule.where.columns if rule.where else ()))))

    def describe(self, rule: Rule) -> str:
        """What the rule promises."""
        return rule.description or f"{_title(rule)} holds" if self.hides_terms(rule) else rule.describe()

    def declaration(self, contract: Contract) -> dict[str, Any]:
        """The contract's keys, with `***` for the terms of the rules that `hides_terms`."""
        hidden = [rule for rule in contract.rules if self.hides_terms(rule)]
        keys = {(rule.column, rule.key) for rule in hidden}
        declared = dict(contract.declaration)
        if hidden and (columns := declared.get("columns")):
            declared["columns"] = {
                name: {key: MASK if (name, key) in keys else value for key, value in (column or {}).items()}
                for name, column in columns.items()
            }
        if hidden and (checks := declared.get("checks")):
            kinds = {rule.key for rule in hidden}
            declared["checks"] = [
                {key: value if key in COMMON_OPTIONS else MASK for key, value in check.items()}
                if kinds & check.keys()
                else check
                for check in checks
            ]
        return declared

    def checks(self, checks: Sequence[CheckResult], *, errors_redacted: bool = True) -> list[CheckResult]:
        """The results of one audit. Without `errors_redacted`, error texts did not pass through `error` either."""
        if self.shown is None and self.shown_checks is None and not self.hidden_counterparts:
            return list(checks)
        signs = self.suspicious(checks)
        # The SQL of a `unique` rule repeats the conditions of the rules that quarantined before it.
        repeats = any(rule.on_failure == "quarantine" and self.hides_terms(rule) for rule in self.rules.values())
        checks = [replace(check, sql=None) if repeats and check.rule == "unique" else check for check in checks]
        return [self._check(check, signs, errors_redacted) for check in checks]

    def result(self, result: TableResult, *, errors_redacted: bool) -> TableResult:
        """A recorded result, which may be older than the marks."""
        error = WITHHELD if result.error and self.withholds_errors and not errors_redacted else result.error
        return replace(result, checks=self.checks(result.checks, errors_redacted=errors_redacted), error=error)

    def _check(self, check: CheckResult, signs: list[CheckResult], errors_redacted: bool) -> CheckResult:
        rule, counted = self.rules.get(check.name), check.failed_rows is not None
        if check.rule in ("sql", "python"):
            if not self.for_check(check.name).withholds_errors:
                return check
            plain = counted or check.status == "passed" or errors_redacted
            return replace(check, sample=[], message=check.message if plain else WITHHELD)
        if check.status == "error":
            return replace(check, message=WITHHELD) if self.withholds_errors and not errors_redacted else check
        if check.rule == "schema" and check.status != "passed" and self.shown_names is not None:
            return replace(check, message=f"The columns are not as declared. {WITHHELD}")
        if self.hides_counterpart(rule):
            check = replace(check, sample=[])
        elif isinstance(rule, TableRule):
            check = replace(check, sample=[self._evidence(rule, row, signs) for row in check.sample])
        elif check.sample:
            check = replace(check, sample=self.rows(check.sample, signs))
        if not counted and self.hides_measure(rule):
            promise = f"{'' if check.status == 'passed' else 'not true: '}{self.describe(rule)} " if rule else ""
            return replace(check, message=f"{promise}(the measure is sensitive)")
        if counted and rule is None and self.holds_sensitive:
            return replace(check, message=WITHHELD, sql=None)
        if counted and rule and self.hides_terms(rule):
            held = "; they are quarantined" if rule.on_failure == "quarantine" else ""
            note = f"; the tolerance is {rule.tolerance}" if rule.tolerance else held
            unit = rule.unit if isinstance(rule, TableRule) else "rows"
            broken = f"{check.failed_rows:,} of the {unit} break {_title(rule)}"
            return replace(check, message=broken + note if check.failed_rows else self.describe(rule), sql=None)
        return check

    def _evidence(self, rule: TableRule, row: Row, signs: list[CheckResult]) -> Row:
        """A failing row of a table-wide rule: values of columns, and under names with `_` what is derived from them."""
        derived = {name for name in row if name.startswith("_") and name not in rule.columns}
        (own,) = self.rows([{name: value for name, value in row.items() if name not in derived}], signs)
        own |= {name: MASK if self.hides_measure(rule) else row[name] for name in derived}
        return {name: own[name] for name in row if name in own}

    @property
    def withholds_errors(self) -> bool:
        """Whether texts that may quote a value are left out: those of engines, and of the user's own code."""
        return self.shown is not None

    def error(self, error: Exception) -> str:
        """The text of one of the toolkit's errors. Only an engine's can quote a value."""
        return error.without_values if self.withholds_errors and isinstance(error, QueryError) else str(error)


HIDE_ALL = Redactor(shown=NameSet(), holds_sensitive=True, shown_checks=frozenset())


def _place(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in _LOCATORS if name in row)


def _reads_unnamed_columns(rule: AggregateRule) -> bool:
    """As `max(COLUMNS('s.*'))` and `max(#2)` do."""
    return any(node.key in ("columns", "positionalcolumn") for node in rule.aggregate.tree.walk())


def _title(rule: Rule) -> str:
    return f"the `{rule.key}` rule on {', '.join(rule.subjects) or 'the table'}"

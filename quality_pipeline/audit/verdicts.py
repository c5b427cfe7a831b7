"""From a count or a measure to a check's status and message."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from quality_pipeline.contracts.redaction import HIDE_ALL, Redactor
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.errors import QueryError
from quality_pipeline.results import CheckResult, Status


class Verdicts(dict[str, CheckResult]):
    """An audit's results so far, by check name."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def add(self, result: CheckResult) -> None:
        self[result.name] = result

    @contextmanager
    def catching(self, rule: Rule) -> Iterator[None]:
        """A rule that cannot be evaluated is an `error` of its own, and the audit goes on."""
        try:
            yield
        except QueryError as error:
            redactor = HIDE_ALL if self._redactor.hides_counterpart(rule) else self._redactor
            self.add(verdict(rule, "error", redactor.error(error)))


def verdict(rule: Rule, status: Status, message: str, **evidence: Any) -> CheckResult:
    return CheckResult(name=rule.name, column=rule.column, rule=rule.key, status=status, message=message, **evidence)


def of_measure(rule: Rule, passed: bool, message: str) -> CheckResult:
    return verdict(rule, "passed" if passed else "warned" if rule.on_failure == "warn" else "failed", message)


def of_count(
    rule: Rule, phrase: str, failing: int, judged: int | None, unit: str | None = "rows", **evidence: Any
) -> CheckResult:
    """`judged` is None where only the number of failing rows is known."""
    rows = f"{failing:,} {unit}" if judged is None else f"{failing:,} of {judged:,} {unit}"
    return _counted(rule, f"{rows} {phrase}", failing, judged, evidence)


def of_query(rule: Rule, file: str, returned: int, judged: int | None, **evidence: Any) -> CheckResult:
    """A SQL check's rows need not be rows of the table, whose size matters only to a tolerance."""
    return _counted(rule, f"{file} returns {returned:,} row{'s' * (returned != 1)}", returned, judged, evidence)


def _counted(rule: Rule, message: str, failing: int, judged: int | None, evidence: dict[str, Any]) -> CheckResult:
    if not failing:
        return verdict(rule, "passed", rule.describe(), failed_rows=0)
    status: Status = "failed" if rule.on_failure == "block" else "warned"
    note = "; they are quarantined" if rule.on_failure == "quarantine" else ""
    if rule.tolerance:
        tolerated = rule.tolerance.covers(failing, judged or 0)
        status = "passed" if tolerated else status
        note = f", {'within' if tolerated else 'over'} the tolerance of {rule.tolerance}"
    return verdict(rule, status, message + note, failed_rows=failing, **evidence)

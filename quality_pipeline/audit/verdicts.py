"""From a count or a measure to a check's status and message."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from quality_pipeline.contracts.rule import Rule
from quality_pipeline.results import CheckResult, Status


def verdict(rule: Rule, status: Status, message: str, **evidence: Any) -> CheckResult:
    return CheckResult(name=rule.name, column=rule.column, rule=rule.key, status=status, message=message, **evidence)


def of_measure(rule: Rule, passed: bool, message: str) -> CheckResult:
    return verdict(rule, "passed" if passed else "warned" if rule.on_failure == "warn" else "failed", message)


def of_count(rule: Rule, complaint: str, offenders: int, judged: int | None, **evidence: Any) -> CheckResult:
    """`judged` is None where only the offenders are known."""
    if not offenders:
        return verdict(rule, "passed", rule.describe(), failed_rows=0)
    rows = f"{offenders:,} rows" if judged is None else f"{offenders:,} of {judged:,} rows"
    status: Status = "failed" if rule.on_failure == "block" else "warned"
    note = "; they are quarantined" if rule.on_failure == "quarantine" else ""
    if rule.tolerance:
        tolerated = rule.tolerance.covers(offenders, judged or 0)
        status = "passed" if tolerated else status
        note = f", {'within' if tolerated else 'over'} the tolerance of {rule.tolerance}"
    return verdict(rule, status, f"{rows} {complaint}{note}", failed_rows=offenders, **evidence)


def of_query(rule: Rule, file: str, returned: int, judged: int | None, **evidence: Any) -> CheckResult:
    """A SQL check's rows need not be rows of the table, whose size matters only to a tolerance."""
    result = of_count(rule, "", returned, judged, **evidence)
    note = result.message.partition(" rows ")[2]
    message = f"{file} returns {returned:,} row{'s' * (returned != 1)}{note}"
    return replace(result, message=message) if returned else result

"""Waivers in the gate: a check that someone has waived for exactly these rows only warns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from quality_pipeline.audit.audit import Audit
from quality_pipeline.errors import QueryError
from quality_pipeline.gate.content import Content
from quality_pipeline.results import CheckResult
from quality_pipeline.stores.records import Waiver

# By rule: why rows that fail it cannot be published on anyone's word.
UNWAIVABLE = {
    "schema": "the columns are not those that readers expect",
    "type": "a value that does not fit its type cannot be stored",
    "partition": "rows outside the partition would never be replaced with it",
    "write_key": "a row without its key cannot be written",
    "write_tie": "nothing says which of the rows is right",
    "cursor": "a row without a cursor value would come again in every batch",
    "orphans": "it protects the rows of another table",
}


def obstacle_to_waiving(check: CheckResult) -> str | None:
    return "it could not be evaluated" if check.status == "error" else UNWAIVABLE.get(check.rule)


def content_of(found: Audit) -> str:
    """What a waiver or a rollback knows the audited rows by. Empty if they could not be stored."""
    if any(check.blocks and check.rule in ("schema", "type") for check in found.checks):
        return ""
    try:
        return Content.of(found.engine, found.accepted).name(found.accepted)
    except QueryError:
        return ""


def with_waivers(found: Audit, waivers: Sequence[Waiver], content: str = "") -> Audit:
    """A waiver does not cover more failing rows than it was given for, as when a parent has since lost keys."""
    if found.passed or not waivers:
        return found
    content = content or content_of(found)
    given = {waiver.check: waiver for waiver in waivers if waiver.content == content}

    def verdict(check: CheckResult) -> CheckResult:
        waiver = given.get(check.name)
        if not waiver or check.status != "failed" or (check.failed_rows or 0) > (waiver.failed_rows or 0):
            return check
        return replace(check, status="warned", message=f"{check.message} ({waiver})")

    return replace(found, checks=[*map(verdict, found.checks)])

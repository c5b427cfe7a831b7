"""What an audit or a build found, and its JSON form."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from quality_pipeline.condition import HEALTHY, Condition, lapsed, listed
from quality_pipeline.errors import DataQualityError

Status = Literal["passed", "warned", "failed", "error"]
Outcome = Literal["published", "unchanged", "rejected", "crashed", "blocked", "checked"]
# Worst first.
STATUSES: tuple[Status, ...] = ("failed", "error", "warned", "passed")
Audited = Literal["candidate", "published"]

MASK = "***"


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """One check's verdict. `sample` holds JSON values, sensitive ones masked; `sql` selects every failing row."""

    name: str
    column: str | None = None
    rule: str
    status: Status
    failed_rows: int | None = None
    message: str = ""
    sample: list[dict[str, Any]] = field(default_factory=list)
    sql: str | None = None
    file: str | None = None

    @property
    def blocks(self) -> bool:
        return self.status in ("failed", "error")


@dataclass(frozen=True, kw_only=True)
class TableResult:
    """What became of one table, or one partition of it. `rows` counts the rows that came in.

    `error` is why a table crashed: the traceback of its own code or, with `own_fault` false, what could not be
    read or written.
    `audited` says whose verdicts the checks are: a `candidate`'s, or those of the `published` rows that readers see.
    `standing` are the checks that the published rows failed, before a candidate was held back too.
    `override` is the rollback or the waiver that is in force.
    """

    table: str
    partition: str | None = None
    outcome: Outcome
    reason: str = ""
    rows: int | None = None
    quarantined: int = 0
    seconds: float = 0.0
    checks: list[CheckResult] = field(default_factory=list)
    file: str | None = None
    error: str | None = None
    own_fault: bool = False
    audited: Audited = "candidate"
    standing: list[str] = field(default_factory=list)
    override: Condition | None = None

    def __post_init__(self) -> None:
        if self.outcome in ("unchanged", "checked"):
            object.__setattr__(self, "audited", "published")

    @property
    def label(self) -> str:
        return f"{self.table}[{self.partition}]" if self.partition else self.table

    @property
    def failures(self) -> list[CheckResult]:
        return [check for check in self.checks if check.blocks]

    @property
    def ok(self) -> bool:
        return self.outcome not in ("rejected", "crashed", "blocked") and not self.failures

    @property
    def condition(self) -> Condition:
        """How this left the table or partition."""
        if self.outcome == "blocked":
            return Condition("waiting", self.reason)
        if self.outcome == "crashed":
            cause = "its own code raised an error" if self.own_fault else "it could not be read or written"
            return Condition("crashed", cause)
        if not self.ok:
            return self._failure
        warned = [check.name for check in self.checks if check.status == "warned"]
        return self.override or (Condition("warned", listed(warned)) if warned else HEALTHY)

    @property
    def _failure(self) -> Condition:
        names = listed(check.name for check in self.failures)
        if self.audited == "candidate" and self.outcome == "rejected":
            also = f"; the rows that readers see failed {listed(self.standing)} before" if self.standing else ""
            return Condition("held_back", f"new rows did not pass {names}, and readers do not see them{also}")
        if all((check.rule, check.status) == ("fresh", "failed") for check in self.failures):
            return lapsed(check.name for check in self.failures)
        return Condition("failing", f"the published rows do not pass {names}, and readers see them")

    @property
    def failure_phrase(self) -> str:
        """What went wrong with a table that is not ok, to follow its name."""
        words = {"rejected": "was rejected", "crashed": "crashed", "blocked": "is blocked"}
        return words.get(self.outcome, "failed a check")

    def check(self, name: str) -> CheckResult:
        """The result of the check called `name`."""
        return {check.name: check for check in self.checks}[name]

    def explain(self) -> str:
        """Why the table is not ok, a line for each failed check, without row values."""
        if not self.failures:
            return f"{self.label} is {self.outcome}: {self.error or self.reason}"
        lines = "".join(f"\n  {check.name}: {check.message}" for check in self.failures)
        meaning = f"\nIt is {self.condition}." if self.outcome == "rejected" else ""
        return f"{self.label} failed {len(self.failures)} of {len(self.checks)} checks:{lines}{meaning}"

    def raise_for_failures(self) -> None:
        """Raise `DataQualityError` unless the table is ok."""
        if not self.ok:
            raise DataQualityError(self.explain(), self)

    def to_dict(self) -> dict[str, Any]:
        own = {key: value for key, value in asdict(self).items() if key not in ("standing", "override")}
        return {**own, "seconds": round(self.seconds, 3), **self.condition.to_dict()}


def exit_code(results: Iterable[TableResult]) -> int:
    """0: nothing failed. 1: data failed a check, or a table's own code raised. 2: something was not evaluated."""
    bad = [result for result in results if not result.ok]
    if any(result.own_fault or any(check.status == "failed" for check in result.checks) for result in bad):
        return 1
    if any(result.outcome != "blocked" for result in bad):
        return 2
    return 1 if bad else 0

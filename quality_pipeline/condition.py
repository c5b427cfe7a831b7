"""How a table or partition stands for its readers. Every output shows this, and none works it out by itself."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "failing",
    "held_back",
    "crashed",
    "waiting",
    "overdue",
    "behind",
    "rolled_back",
    "waived",
    "warned",
    "unbuilt",
    "healthy",
    "closed",
]
# Worst first.
KIND_LABELS: dict[Kind, str] = {
    "failing": "failing",
    "held_back": "held back",
    "crashed": "crashed",
    "waiting": "waiting",
    "overdue": "overdue",
    "behind": "behind",
    "rolled_back": "rolled back",
    "waived": "waived",
    "warned": "warned",
    "unbuilt": "not built",
    "healthy": "healthy",
    "closed": "no data",
}
RANKS = {kind: rank for rank, kind in enumerate(KIND_LABELS)}


@dataclass(frozen=True)
class Condition:
    """How a table is doing. `reason` never has a row's value. The tables in `waits_for` must be mended first."""

    kind: Kind
    reason: str = ""
    waits_for: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return KIND_LABELS[self.kind]

    def to_dict(self) -> dict[str, str]:
        return {"condition": self.kind, "condition_reason": self.reason}

    def __str__(self) -> str:
        if self.kind in ("rolled_back", "waived"):  # their reasons say so themselves
            return self.reason
        return f"{self.label}: {self.reason}" if self.reason else self.label


HEALTHY, UNBUILT, CLOSED = Condition("healthy"), Condition("unbuilt"), Condition("closed")


def lapsed(checks: Iterable[str]) -> Condition:
    """That of published rows whose `fresh` rules no longer hold."""
    return Condition("overdue", f"the published rows are too old for {listed(checks)}")


def worst(conditions: Iterable[Condition]) -> Condition:
    """Of equally bad ones, the first."""
    return min(conditions, key=lambda condition: RANKS[condition.kind], default=UNBUILT)


def listed(names: Iterable[str], most: int = 3) -> str:
    """A list for a sentence, with a count in the place of the rest."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")

"""Who answers for a table, the tags that it is found by, and what its owner wants to hear of."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from quality_pipeline.contracts.declaration import Node

# Besides failures, which always alert.
ALERT_ON = ("warnings", "quarantine")
# What Dagster takes as a tag's key.
NAME = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}"
OWNER = rf"{NAME}|[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{{2,}}"


@dataclass(frozen=True)
class Ownership:
    """A contract's `owner`, `tags` and `alert_on`. The owner is a team's name or an e-mail address."""

    owner: str | None = None
    tags: tuple[str, ...] = ()
    alert_on: tuple[str, ...] = ()

    @classmethod
    def parse(cls, keys: Mapping[str, Node]) -> Ownership:
        tags, events = (keys[key].items() if key in keys else () for key in ("tags", "alert_on"))
        return cls(
            _named(keys["owner"], OWNER, "a team's name or an e-mail address") if "owner" in keys else None,
            tuple(dict.fromkeys(_named(tag, NAME, "a tag") for tag in tags)),
            tuple(event.choice(ALERT_ON) for event in events),
        )


def _named(node: Node, pattern: str, what: str) -> str:
    if not re.fullmatch(pattern, node.text()):
        node.fail(f"`{node.value}` is not {what}. A name has up to 63 letters, digits, `_`, `.` and `-`.")
    return node.text()

"""How a table grows: the contract's `write` and `cursor`, and the rules that come with them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.key_rules import KeyRule, References, Unique
from quality_pipeline.contracts.row_rules import RowRule
from quality_pipeline.contracts.rule import Rule, parse_expression
from quality_pipeline.names import NameSet, folded

if TYPE_CHECKING:
    from quality_pipeline.contracts.expressions import Expression

VALID_FROM, VALID_TO = VALIDITY = ("valid_from", "valid_to")


@dataclass(frozen=True)
class WriteMode:
    """What a batch does to a table that grows.

    newest:    the column that orders the rows of one `key`. Without it, a later batch wins.
    delete:    true for a row that removes its key.
    snapshots: each batch has every key that is current, so one that it lacks is closed.
    """

    kind: Literal["append", "merge", "history"]
    key: tuple[str, ...] = ()
    newest: str | None = None
    delete: Expression | None = None
    snapshots: bool = False

    @classmethod
    def parse(cls, node: Node) -> WriteMode | None:
        """None for `replace`."""
        if not isinstance(node.value, dict):
            if node.text().lower() in ("merge", "history"):
                node.fail(f"name the key, as in `write: {{{node.value}: [id], newest: updated_at}}`.")
            return cls("append") if node.choice(("replace", "append")) == "append" else None
        keys = node.mapping(("merge", "history", "newest", "delete", "absent"))
        if ("merge" in keys) == ("history" in keys):
            node.fail("give the key under either `merge` or `history`.")
        kind: Literal["merge", "history"] = "merge" if "merge" in keys else "history"
        if "absent" in keys and kind == "merge":
            keys["absent"].fail("only a `history` closes absent keys. To hold just the latest snapshot, use `replace`.")
        mode = cls(
            kind,
            tuple(NameSet(keys[kind].texts())),
            keys["newest"].text() if "newest" in keys else None,
            parse_expression(keys["delete"]) if "delete" in keys else None,
            "absent" in keys and keys["absent"].choice(("close", "keep")) == "close",
        )
        if mode.newest and mode.newest in NameSet(mode.key):
            keys["newest"].fail("this orders the rows of one key, so it cannot be part of the key.")
        return mode

    @property
    def identifying(self) -> tuple[str, ...]:
        """The columns that tell one change from another."""
        return (*self.key, *([self.newest] if self.newest else []))

    @property
    def read(self) -> tuple[str, ...]:
        """All columns that say what a row does."""
        return (*self.identifying, *(self.delete.columns if self.delete else ()))

    @property
    def layout(self) -> list[str]:
        """What the published rows depend on, as a store records it."""
        return [self.kind, folded(", ".join(sorted(self.key))), folded(self.newest or ""), "close" * self.snapshots]


@dataclass(frozen=True)
class Cursor:
    """The column by which a batch starts: at its greatest published value, less `lookback`."""

    column: str
    lookback: timedelta | int = 0

    @classmethod
    def parse(cls, node: Node) -> Cursor:
        keys = node.mapping(("column", "lookback"), ("column",)) if isinstance(node.value, dict) else {"column": node}
        back = keys.get("lookback")
        return cls(keys["column"].text(), 0 if not back else back.whole() if back.text().isdigit() else back.duration())


@dataclass(frozen=True, kw_only=True)
class Identified(KeyRule):
    """Every row has the values by which it is written: its key and `newest`, or its cursor."""

    @property
    def promise(self) -> str:
        return f"every row has its {' and '.join(self.parts)}"

    @property
    def violation_phrase(self) -> str:
        return f"have no {' or no '.join(self.parts)}"


@dataclass(frozen=True, kw_only=True)
class NoTies(KeyRule):
    """Rows of one key that are equally new are equal. Unless `parts` has a `newest`, a later file is newer."""

    by_file: bool

    @property
    def promise(self) -> str:
        return f"rows that share their {' and '.join(self.parts)} are equal"

    @property
    def violation_phrase(self) -> str:
        return f"share their {' and '.join(self.parts)} with a row that has other values"


def parse_growth(keys: Mapping[str, Node], *, from_files: bool) -> tuple[WriteMode | None, Cursor | None]:
    """The `write` and `cursor` among a contract's keys."""
    mode = WriteMode.parse(keys["write"]) if "write" in keys else None
    cursor = Cursor.parse(keys["cursor"]) if "cursor" in keys else None
    if not mode:
        if cursor:
            keys["cursor"].fail("the rows before the cursor would be lost. Add `write: append`, a merge or a history.")
        return None, None
    if "partitions" in keys:
        keys["write"].fail("a partition is replaced whole. Keep either `write` or `partitions`.")
    if "external" in keys and keys["external"].flag():
        keys["write"].fail("an external table is never written. Remove this key.")
    if cursor and from_files:
        keys["cursor"].fail("each file is loaded once, so files need no cursor. Remove this key.")
    if cursor and mode.snapshots:
        keys["cursor"].fail("`absent: close` would close every key before the cursor. Keep one of the two.")
    if cursor and cursor.lookback and mode.kind == "append":
        keys["cursor"].fail("`append` would double the rows of a `lookback`. Remove it, or merge by a key.")
    declared = keys["columns"].mapping() if "columns" in keys and mode.kind == "history" else {}
    for name in (name for name in declared if name in NameSet(VALIDITY)):
        declared[name].fail("`history` adds this column itself. Remove it here; `checks` can still read it.")
    return mode, cursor


def with_growth_rules(rules: Iterable[Rule], mode: WriteMode, cursor: Cursor | None, on_failure: str) -> list[Rule]:
    """The declared rules and those that writing needs. A row that deletes need have no more than its key."""
    severity, found = "quarantine" if on_failure == "quarantine" else "block", list(rules)
    if mode.delete:
        needed = NameSet(mode.read)
        for index, rule in enumerate(found):
            if isinstance(rule, References) or (isinstance(rule, RowRule) and not NameSet(rule.columns) <= needed):
                found[index] = _only_where(rule, f"NOT coalesce({mode.delete.tree.sql('duckdb')}, FALSE)")
    if mode.key:
        found.append(Identified(key="write_key", name="write_key", parts=mode.identifying, on_failure=severity))
        found.append(
            NoTies(
                key="write_tie", name="write_tie", parts=mode.identifying, by_file=not mode.newest, on_failure=severity
            )
        )
    if cursor:
        found.append(Identified(key="cursor", name="cursor", parts=(cursor.column,), on_failure=severity))
    return found


def for_history(rule: Rule) -> Rule:
    """The rule as it holds for rows with their validity: a key is unique among those that are current."""
    compares = isinstance(rule, Unique | NoTies) and NameSet(VALIDITY).isdisjoint(rule.columns)
    return _only_where(rule, f"{VALID_TO} IS NULL") if compares else rule


def _only_where(rule: Rule, condition: str) -> Rule:
    both = f"({rule.where.tree.sql('duckdb')}) AND {condition}" if rule.where else condition
    return replace(rule, where=parse_expression(Node(both)), description=rule.describe())

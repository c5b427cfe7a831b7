"""A contract's `columns` and `checks` as one list of named rules, with those that every table has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.metric import Metric
from quality_pipeline.contracts.row_rules import (
    BOUNDS,
    Allowed,
    Bound,
    Expect,
    Forbidden,
    Length,
    Pattern,
    Required,
    Type,
)
from quality_pipeline.contracts.rule import ON_FAILURE, Declared, Rule, check_name, parse_expression
from quality_pipeline.contracts.sequence_rules import Increasing, NoGaps, NoOverlap
from quality_pipeline.contracts.steady import Steady
from quality_pipeline.contracts.table_rules import Drift, Fresh, RowCount, TableRule
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.errors import did_you_mean
from quality_pipeline.names import NameMap, same_name

COMMON_OPTIONS = ("name", "description", "on_failure")


@dataclass(frozen=True, kw_only=True)
class BuiltIn(Rule):
    """A check that the audit itself makes: `schema`, `partition` or `max_quarantined`."""

    text: str

    @property
    def promise(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Unenforced(Rule):
    """A promise that cannot be checked, such as an ODCS rule for another tool. It warns on every audit."""

    options = ()
    quarantines = False
    default_on_failure = "warn"
    text: str

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        return {"text": declared.value.text()}

    @property
    def promise(self) -> str:
        return f"not enforced: {self.text}"


# The rule behind each key, of a column and of an item under `checks`.
COLUMN_RULES: dict[str, type[Rule]] = {
    "type": Type,
    "required": Required,
    **dict.fromkeys(BOUNDS, Bound),
    "allowed": Allowed,
    "forbidden": Forbidden,
    "min_length": Length,
    "max_length": Length,
    "pattern": Pattern,
    "unique": Unique,
    "references": References,
}
CHECK_RULES: dict[str, type[Rule]] = {
    "expect": Expect,
    "unique": Unique,
    "references": References,
    "rows": RowCount,
    "metric": Metric,
    "fresh": Fresh,
    "steady": Steady,
    "drift": Drift,
    "no_gaps": NoGaps,
    "increasing": Increasing,
    "no_overlap": NoOverlap,
    "unenforced": Unenforced,
}


@dataclass(frozen=True)
class RuleReader:
    """Makes rules from the keys of one contract, with its types, timezone and default `on_failure`."""

    table: str | None
    types: NameMap[ColumnType | None]
    timezone: str | None
    on_failure: str

    def of_column(self, column: str, keys: Mapping[str, Node]) -> list[Rule]:
        default = keys["on_failure"].choice(ON_FAILURE) if "on_failure" in keys else self.on_failure
        rules = []
        for key, node in keys.items():
            if kind := COLUMN_RULES.get(key):
                options = {"value": node}
                if isinstance(node.value, dict):
                    options = node.mapping(("value", *COMMON_OPTIONS, *kind.options))
                    if "value" not in options and key not in ("required", "unique"):
                        node.fail("`value` is missing. Add it.")
                value = options.get("value", Node("true", node.path))
                rules += self._declare(kind, key, value, options, column, default)
        self._refuse_empty_range(column, rules, keys)
        return rules

    def of_checks(self, node: Node) -> Iterator[Rule]:
        for item in node.items() if node.value else ():
            written = item.mapping()
            keys = [key for key in written if key in CHECK_RULES]
            if len(keys) > 1:
                item.fail(f"this has both `{keys[0]}` and `{keys[1]}`. Start each check with its own `-`.")
            if not keys:
                unknown = next((key for key in written if key not in COMMON_OPTIONS), "")
                item.fail(f"this check has no rule. {did_you_mean(unknown, CHECK_RULES)}")
            key, kind = keys[0], CHECK_RULES[keys[0]]
            options = item.mapping((key, *COMMON_OPTIONS, *kind.options))
            yield from self._declare(kind, key, options[key], options, None, self.on_failure)

    def _declare(
        self, kind: type[Rule], key: str, value: Node, options: Mapping[str, Node], column: str | None, default: str
    ) -> list[Rule]:
        arguments = kind.arguments(key, Declared(value, options, column, self.types, self.timezone))
        if arguments is None:
            return []
        on_failure = kind.default_on_failure or default
        if "on_failure" in options:
            on_failure = options["on_failure"].choice(ON_FAILURE)
            if on_failure == "quarantine" and not kind.quarantines:
                options["on_failure"].fail(f"`{key}` judges the whole table and cannot quarantine. Use block or warn.")
        if (on_failure == "quarantine" and not kind.quarantines) or (on_failure == "warn" and kind is Type):
            on_failure = "block"
        if on_failure == "quarantine" and "tolerance" in options:
            options["tolerance"].fail(
                "a rule that quarantines takes no tolerance. Set `max_quarantined`, or `on_failure: block` on it."
            )
        rule = kind(
            key=key,
            name=options["name"].text() if "name" in options else f"{column}_{key}" if column else key,
            on_failure=on_failure,
            tolerance=options["tolerance"].allowance() if "tolerance" in options else None,
            where=parse_expression(options["where"]) if "where" in options else None,
            description=options["description"].text() if "description" in options else None,
            **{"column": column, **arguments},
        )
        if isinstance(rule, TableRule) and rule.tolerance and not rule.unit:
            options["tolerance"].fail(
                "a `tolerance` counts groups, and this rule has no `by`. Widen its bounds instead."
            )
        if isinstance(rule, Unique) and rule.keep_first and rule.on_failure != "quarantine":
            options["keep"].fail("`keep: first` sets the later copies aside. Add `on_failure: quarantine`.")
        own_table = isinstance(rule, References) and same_name(rule.table, self.table or "")
        if own_table and "on_failure" in options and options["on_failure"].value == "quarantine":
            options["on_failure"].fail("a reference to the table itself cannot quarantine. Use block or warn.")
        return [rule]

    def _refuse_empty_range(self, column: str, rules: list[Rule], keys: Mapping[str, Node]) -> None:
        kind = self.types[column]
        plain = [rule for rule in rules if not rule.where]
        limits: dict[str, object] = {rule.key: rule.length for rule in plain if isinstance(rule, Length)}
        fixed = (rule for rule in plain if isinstance(rule, Bound) and not rule.relative)
        limits |= {rule.key: kind.value(rule.bound) for rule in fixed if kind}
        for low, high in (("min", "max"), ("min_length", "max_length")):
            try:
                if limits[low] > limits[high]:  # type: ignore[operator]
                    keys[high].fail(f"`{low}` is above `{high}`, so no value could pass. Swap them.")
            except (KeyError, TypeError):
                continue


def complete(declared: list[Rule], on_failure: str, *, partitioned: bool) -> tuple[Rule, ...]:
    """The declared rules with the built-in ones, each under a name of its own."""
    rules: list[Rule] = [BuiltIn(key="schema", name="schema", text="the columns and their types are as declared")]
    if not any(isinstance(rule, RowCount) and not rule.where and not rule.by for rule in declared):
        severity = "warn" if on_failure == "warn" else "block"
        rules.append(RowCount(key="rows", name="rows", bounds=(("min", Decimal(1)),), on_failure=severity))
    if partitioned:
        strays = "quarantine" if on_failure == "quarantine" else "block"
        rules.append(
            BuiltIn(key="partition", name="partition", text="every row lies in its partition", on_failure=strays)
        )
    if any(rule.on_failure == "quarantine" for rule in (*rules, *declared)):
        rules.append(BuiltIn(key="max_quarantined", name="max_quarantined", text="few enough rows are quarantined"))
    named: dict[str, Rule] = {}
    for rule in rules + declared:
        name = check_name(rule.name, named)
        named[name] = replace(rule, name=name)
    return tuple(named.values())

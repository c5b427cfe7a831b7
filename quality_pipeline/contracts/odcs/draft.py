"""A contract's keys while they are gathered from the standard. A rule that does not fit is kept as `unenforced`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.odcs import SETTINGS
from quality_pipeline.contracts.rules import RuleReader
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.errors import ContractError
from quality_pipeline.names import NameMap, NameSet

Keys = Mapping[str, Node]


class Unenforceable(Exception):
    """Raised for a rule that the standard allows but a contract cannot say. The message says why."""


@dataclass
class Draft:
    """A contract that is being read from an ODCS schema object.

    `names` are that object's own, the physical one first. `physical` has the column of each property.
    """

    names: tuple[str, ...]
    dialect: str
    settings: dict[str, Any]
    physical: NameMap[str] = field(default_factory=NameMap)
    types: NameMap[ColumnType | None] = field(default_factory=NameMap)
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    checks: list[dict[str, Any]] = field(default_factory=list)

    def column(self, name: str) -> str:
        return self.physical.get(name, name)

    def is_named(self, name: str) -> bool:
        return name in NameSet(self.names)

    def add_rule(self, column: str, key: str, value: Any, options: Mapping[str, str] | None = None) -> None:
        written = {"value": value, **options} if options else value
        self._reader().of_column(column, {key: Node(written)})
        self.columns[column][key] = written

    def add_check(self, check: dict[str, Any]) -> None:
        list(self._reader().of_checks(Node([check])))
        self.checks.append(check)

    def leave(self, name: str, text: str) -> None:
        self.checks.append({"name": f"{name}_unenforced", "unenforced": text})

    @contextmanager
    def attempt(self, name: str, what: str) -> Iterator[None]:
        """A fault that has a place in the file is the file's; any other is a rule that a contract refuses."""
        try:
            yield
        except (Unenforceable, ContractError) as error:
            if isinstance(error, ContractError) and error.path[:1] in (("schema",), ("slaProperties",)):
                raise
            place = ".".join(map(str, getattr(error, "path", ())))
            self.leave(name, f"{what}: {str(error).removeprefix(place + ': ')}")

    def declaration(self) -> dict[str, Any]:
        rules = {"columns": self.columns, "checks": self.checks}
        return self.settings | {key: value for key, value in rules.items() if value}

    def _reader(self) -> RuleReader:
        return RuleReader(self.names[0], self.types, self.settings.get("timezone"), "block")


def text(keys: Keys, key: str) -> str:
    return keys[key].text(blank=True) if key in keys else ""


def entries(keys: Keys, key: str) -> list[Node]:
    return keys[key].items() if key in keys else []


def flag(keys: Keys, key: str) -> bool:
    return key in keys and keys[key].flag()


def own_settings(keys: Keys) -> dict[str, Any]:
    """The contract's keys that an element carries as a custom property."""
    for entry in entries(keys, "customProperties"):
        pair = entry.mapping()
        if text(pair, "property") == SETTINGS and "value" in pair:
            return {key: node.value for key, node in pair["value"].mapping().items()}
    return {}


def quoted(name: str) -> str:
    from sqlglot import exp

    return exp.to_identifier(name, quoted=True).sql("duckdb")


def literal(value: str) -> str:
    from sqlglot import exp

    return exp.Literal.string(value).sql("duckdb")

"""One line that a drill proposes for a contract."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from quality_pipeline.contracts.declaration import as_text
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.yaml_text import inline
from quality_pipeline.results import MASK


@dataclass(frozen=True)
class Fix:
    """A proposed rule of `column` or, without one, of `checks`. `reveals`: its value is taken from the column's."""

    column: str | None
    key: str
    value: Any
    reveals: bool = False
    beside: Mapping[str, Any] = field(default_factory=dict)

    def applied_to(self, contract: Contract) -> Contract:
        """Raises ContractError if the rule does not fit."""
        if self.column is None:
            check = {self.key: self.value, **self.beside}
            return contract.replacing(checks=[*(contract.declaration.get("checks") or ()), check])
        columns = contract.declaration.get("columns") or {}
        return contract.replacing(
            columns=columns | {self.column: (columns.get(self.column) or {}) | {self.key: self.value}}
        )

    def line(self, *, sensitive: bool) -> str:
        if self.beside:
            return f"- {inline(as_text({self.key: self.value, **self.beside}))}"
        value = inline(as_text(MASK if sensitive and self.reveals else self.value))
        return f"- {self.key}: {value}" if self.column is None else f"{inline(self.column)}: {{{self.key}: {value}}}"

"""`drift`: a column's values are spread as the published ones are."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from quality_pipeline.contracts.rule import Declared
from quality_pipeline.contracts.table_rules import TableRule

# The Kolmogorov-Smirnov test's factor at which two samples of one distribution are told apart once in 1,000 times.
_BY_CHANCE = 1.95


@dataclass(frozen=True, kw_only=True)
class Drift(TableRule):
    """The `drift` rule: no share of a column's present values moves by over `within` percentage points."""

    options = ("where", "within")
    default_on_failure = "warn"
    column: str
    within: Decimal = Decimal(10)

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        within = declared.options.get("within")
        if within and not within.allowance().percent:
            within.fail("give a percentage, such as 10%.")
        return {"column": declared.value.text(), **({"within": within.allowance().amount} if within else {})}

    @property
    def reveals(self) -> tuple[str, ...]:
        return ()

    @property
    def promise(self) -> str:
        return f"{self.column} is distributed as in the published rows"

    def limit(self, values: int, published: int) -> float:
        """The greatest shift that passes. Among few values, chance alone moves a share by more than `within`."""
        return max(float(self.within) / 100, _BY_CHANCE * math.sqrt(1 / values + 1 / published))

"""The operators of a quality rule (`mustBe` and the like) as a contract's bounds or tolerance."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.odcs.draft import Keys, Unenforceable, text
from quality_pipeline.contracts.odcs.spelling import OPERATORS
from quality_pipeline.contracts.types import parse_number

ALL_OPERATORS = (*OPERATORS, "mustBe", "mustNotBe", "mustBeBetween", "mustNotBeBetween")


@dataclass(frozen=True)
class Limits:
    """A quality rule's `bounds`: on its measure or, if there is a `centre`, on the measure's distance from that."""

    bounds: dict[str, Decimal]
    percent: bool = False
    centre: Decimal | None = None

    @classmethod
    def read(cls, keys: Keys) -> Limits:
        percent = text(keys, "unit").lower() in ("percent", "%")
        bounds = {bound: _number(keys[key]) for key, bound in OPERATORS.items() if key in keys}
        if "mustBe" in keys:
            bounds |= dict.fromkeys(("min", "max"), _number(keys["mustBe"]))
        if "mustBeBetween" in keys:  # the standard leaves both ends out
            bounds |= dict(zip(("above", "below"), _pair(keys["mustBeBetween"]), strict=True))
        if not (refusals := [key for key in ("mustNotBe", "mustNotBeBetween") if key in keys]):
            if not bounds:
                raise Unenforceable("it has no operator, such as `mustBe`.")
            return cls(bounds, percent)
        if bounds or len(refusals) > 1:
            raise Unenforceable(f"`{refusals[0]}` needs a rule of its own.")
        if "mustNotBe" in keys:
            return cls({"above": Decimal(0)}, percent, _number(keys["mustNotBe"]))
        low, high = _pair(keys["mustNotBeBetween"])
        return cls({"min": (high - low) / 2}, percent, (high + low) / 2)

    def tolerance(self) -> dict[str, str] | None:
        """The options of a rule that counts failing rows; None unless the limits are a ceiling on them."""
        if self.centre is not None or self.bounds.get("min", 0) > 0 or self.bounds.get("above", -1) >= 0:
            return None
        if self.percent:
            under = [self.bounds["below"] - Decimal("1e-9")] if "below" in self.bounds else []
            most = min([self.bounds.get("max", Decimal(100)), *under])
        else:
            most = self.whole().get("max", Decimal(-1))
        return None if most < 0 else {"tolerance": f"{most:f}{'%' * self.percent}"} if most else {}

    def whole(self) -> dict[str, Decimal]:
        """The same bounds on a count, as `min` and `max`."""
        lows = [math.ceil(n) if key == "min" else math.floor(n) + 1 for key, n in self._of("min", "above")]
        highs = [math.floor(n) if key == "max" else math.ceil(n) - 1 for key, n in self._of("max", "below")]
        return ({"min": Decimal(max(0, *lows))} if lows else {}) | ({"max": Decimal(min(highs))} if highs else {})

    def metric(self, aggregate: str) -> dict[str, str]:
        measure = aggregate if self.centre is None else f"abs(({aggregate}) - ({self.centre:f}))"
        return {"metric": measure, **{key: f"{bound:f}" for key, bound in self.bounds.items()}}

    def _of(self, *keys: str) -> list[tuple[str, Decimal]]:
        return [(key, bound) for key, bound in self.bounds.items() if key in keys]


def _number(node: Node) -> Decimal:
    try:
        return parse_number(node.text())
    except ValueError:
        raise Unenforceable(f"`{node.value}` is not a number.") from None


def _pair(node: Node) -> list[Decimal]:
    if len(node.items()) != 2:
        node.fail("give two numbers, as in [0, 100].")
    return sorted(map(_number, node.items()))

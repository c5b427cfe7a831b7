"""Rules that put each group's rows in order, and compare a row with those before it. They cannot quarantine."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from quality_pipeline.contracts.declaration import Node, parse_duration
from quality_pipeline.contracts.rule import Declared
from quality_pipeline.contracts.table_rules import TableRule, grouping
from quality_pipeline.contracts.types import NUMBERS, ORDERED, TEMPORAL, ColumnType, parse_number


@dataclass(frozen=True, kw_only=True)
class SequenceRule(TableRule):
    """A rule about neighbouring rows. Its verdict is a count."""

    @property
    def unit(self) -> str:
        return "rows"


@dataclass(frozen=True)
class Step:
    """The greatest distance between neighbours: a number, a duration or a count of calendar months."""

    text: str
    number: Decimal | None = None
    duration: timedelta | None = None
    months: int | None = None

    @classmethod
    def parse(cls, text: str) -> Step:
        if match := re.fullmatch(r"([0-9]{1,4}) ?mo", text):
            step = cls(text, months=int(match[1]))
        elif text[-1].isalpha():
            step = cls(text, duration=parse_duration(text))
        else:
            step = cls(text, number=max(parse_number(text), Decimal(0)))
        if not (step.months or step.duration or step.number):
            raise ValueError("a step must be above zero.")
        return step

    def refuse_unfit(self, kind: ColumnType) -> None:
        """Raises ValueError unless values of this type can be such a step apart."""
        if kind.kind not in (NUMBERS if self.number else TEMPORAL):
            raise ValueError(
                f"a step of {self.text} does not fit a {kind} column. Numbers take a step such as 1, and dates and "
                "timestamps one such as 1h, 1d or 1mo."
            )
        if kind.kind == "date" and self.duration and self.duration % timedelta(days=1):
            raise ValueError("dates are whole days apart. Give a step such as 1d.")


@dataclass(frozen=True, kw_only=True)
class NoGaps(SequenceRule):
    """The `no_gaps` rule: neighbouring distinct values are at most a step apart. Missing values are skipped."""

    column: str
    step: Step

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        keys = declared.value.mapping(("column", "step", "by"), required=("column", "step"))
        step = keys["step"].parsed(Step.parse)
        if kind := declared.types.get(keys["column"].text()):
            keys["step"].parsed(lambda _: step.refuse_unfit(kind))
        return {"column": keys["column"].text(), "step": step, "by": grouping(declared, keys)}

    @property
    def unit(self) -> str:
        return "steps"

    @property
    def promise(self) -> str:
        return f"{self.column} has no gap of over {self.step.text}"

    @property
    def violation_phrase(self) -> str:
        return f"in {self.column} are gaps of over {self.step.text}"


@dataclass(frozen=True, kw_only=True)
class Increasing(SequenceRule):
    """The `increasing` rule: in the order of `along`, no value is below the one before. Rows must have both."""

    column: str
    along: str
    strict: bool = False

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        keys = declared.value.mapping(("column", "along", "by", "strict"), required=("column", "along"))
        column, along = _ordered(key, declared, keys, ("column", "along"))
        strict = "strict" in keys and keys["strict"].flag()
        return {"column": column, "along": along, "strict": strict, "by": grouping(declared, keys)}

    @property
    def subjects(self) -> tuple[str, ...]:
        return self.column, self.along

    @property
    def promise(self) -> str:
        return f"{self.column} {'always rises' if self.strict else 'never falls'} along {self.along}"

    @property
    def violation_phrase(self) -> str:
        return f"{'do not rise' if self.strict else 'fall'} in {self.column} along {self.along}"


@dataclass(frozen=True, kw_only=True)
class NoOverlap(SequenceRule):
    """The `no_overlap` rule: no period starts before an earlier one ends. No end means open, and no start skipped."""

    start: str
    end: str

    @classmethod
    def arguments(cls, key: str, declared: Declared) -> dict[str, Any]:
        keys = declared.value.mapping(("from", "to", "by"), required=("from", "to"))
        start, end = _ordered(key, declared, keys, ("from", "to"))
        return {"start": start, "end": end, "by": grouping(declared, keys)}

    @property
    def subjects(self) -> tuple[str, ...]:
        return self.start, self.end

    @property
    def promise(self) -> str:
        return f"no periods from {self.start} to {self.end} overlap"

    @property
    def violation_phrase(self) -> str:
        return "start before an earlier period has ended, or end before they start"


def _ordered(key: str, declared: Declared, keys: Mapping[str, Node], wanted: Collection[str]) -> list[str]:
    """The columns under the `wanted` keys. Text is refused, as its order depends on the database."""
    for node in map(keys.__getitem__, wanted):
        if (kind := declared.types.get(node.text())) and kind.kind not in ORDERED:
            node.fail(f"`{key}` needs a column of numbers, dates or times, not {kind}.")
    return [keys[name].text() for name in wanted]

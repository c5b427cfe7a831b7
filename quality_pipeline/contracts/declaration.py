"""Reading a contract's keys and values, from YAML or Python alike, with errors that know their place."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, NoReturn, TypeVar

from quality_pipeline.contracts.types import FALSE_WORDS, TRUE_WORDS
from quality_pipeline.errors import ContractError, did_you_mean

T = TypeVar("T")
Path = tuple[str | int, ...]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Allowance:
    """A number of rows, or a percentage of them."""

    amount: Decimal
    percent: bool = False

    def covers(self, count: int, total: int) -> bool:
        return count * 100 <= self.amount * total if self.percent else count <= self.amount

    def __str__(self) -> str:
        return f"{self.amount}%" if self.percent else f"{self.amount:,}"


def as_text(value: Any) -> Any:
    """A Python declaration in the form that YAML loads to: mappings, lists and text."""
    if isinstance(value, Mapping):
        return {str(key): as_text(item) for key, item in value.items() if item is not None}
    if isinstance(value, set | frozenset):
        return sorted(as_text(item) for item in value)
    if isinstance(value, list | tuple | range):
        return [as_text(item) for item in value]
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Node:
    """One value of a declaration, and the keys that lead to it."""

    value: Any
    path: Path = ()

    def fail(self, message: str) -> NoReturn:
        place = ".".join(str(key) for key in self.path)
        raise ContractError(f"{place}: {message}" if place else message, self.path)

    def mapping(self, keys: Collection[str] | None = None, required: Collection[str] = ()) -> dict[str, Node]:
        if not isinstance(self.value, dict) and self.value != "":
            self.fail(f"expected `key: value` pairs{', of ' + ', '.join(keys) if keys else ''}.")
        children = {key: Node(item, (*self.path, key)) for key, item in (self.value or {}).items()}
        for key, child in children.items():
            if keys is None or key in keys:
                continue
            if re.fullmatch(r"\d+\)", key):
                child.fail('the comma of decimal(p,s) splits a {...} mapping. Quote it: type: "decimal(12,2)"')
            child.fail(f"`{key}` is not a key here. {did_you_mean(key, keys)}")
        for key in required:
            if key not in children:
                self.fail(f"`{key}` is missing. Add it.")
        return children

    def items(self) -> list[Node]:
        """A list's items. A lone value is a list of one."""
        if not isinstance(self.value, list):
            return [self]
        return [Node(item, (*self.path, index)) for index, item in enumerate(self.value)]

    def text(self, *, blank: bool = False) -> str:
        if not isinstance(self.value, str):
            self.fail("expected one value. Quote it if it starts with [ or {.")
        if not self.value and not blank:
            self.fail("the value is missing. Give one, or remove the key.")
        if re.search("[\0\ud800-\udfff]", self.value):
            self.fail("the value holds a character that is not text. Remove it.")
        return self.value

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items()) or self.fail("the list is empty. Add a value.")

    def parsed(self, parse: Callable[[str], T]) -> T:
        """The text through `parse`, whose ValueError becomes this place's error."""
        try:
            return parse(self.text())
        except ValueError as error:
            self.fail(str(error))

    def choice(self, choices: Collection[str]) -> str:
        text = self.text().lower()
        return text if text in choices else self.fail(f"`{text}` is not allowed. {did_you_mean(text, choices)}")

    def flag(self) -> bool:
        if self.text().lower() not in TRUE_WORDS + FALSE_WORDS:
            self.fail(f"`{self.value}` is neither true nor false.")
        return self.value.lower() in TRUE_WORDS

    def whole(self, least: int = 0) -> int:
        if not re.fullmatch(r"[0-9][0-9_]{0,17}(?<!_)", self.text()) or int(self.value.replace("_", "")) < least:
            self.fail(f"`{self.value}` is not a whole number of {least} or more.")
        return int(self.value.replace("_", ""))

    def allowance(self) -> Allowance:
        match = re.fullmatch(r"([0-9]{1,18})|([0-9]{1,3}(?:\.[0-9]{1,12})?) ?%", self.text())
        if not match or (match[2] and Decimal(match[2]) > 100):
            self.fail(f"`{self.value}` is neither a whole count (5) nor a percentage up to 100 (0.5%).")
        return Allowance(Decimal(match[1] or match[2]), percent=bool(match[2]))

    def duration(self) -> timedelta:
        return self.parsed(parse_duration)


def parse_duration(text: str) -> timedelta:
    if not (match := re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) ?([smhdw])", text)):
        raise ValueError(f"`{text}` is not a duration. Write a number and s, m, h, d or w, as in 2d.")
    return timedelta(**{_UNITS[match[2]]: float(match[1])})

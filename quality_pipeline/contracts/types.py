"""The column types that every store keeps, and what a contract's text means as a value of each."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation

from quality_pipeline.errors import did_you_mean

Value = str | bool | float | Decimal | date | datetime | time

NUMBERS = ("integer", "float", "decimal")
TEMPORAL = ("date", "timestamp", "timestamptz")
KINDS = ("string", *NUMBERS, "boolean", *TEMPORAL, "time")
# The kinds whose values are in the same order on every engine.
ORDERED = (*NUMBERS, *TEMPORAL, "time")
# A float64 gives back any decimal of this many digits.
FLOAT_DIGITS = 15
TRUE_WORDS = ("true", "t", "yes", "y", "1")
FALSE_WORDS = ("false", "f", "no", "n", "0")
TIME_OF_DAY = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6}0*)?)?"


@dataclass(frozen=True)
class ColumnType:
    """A column's type, the same on every engine.

    `kind` is one of `KINDS` or, in data only, `null` (no value to tell by) or `other` (`native` is its DuckDB name).
    `precision` is a decimal's digits, or 9 on a timestamp that holds nanoseconds.
    """

    kind: str
    precision: int = 0
    scale: int = 0
    native: str = ""

    def __post_init__(self) -> None:
        # Engines and records know a time of day by its DuckDB name.
        if self.kind == "time" or self.native == "TIME":
            object.__setattr__(self, "kind", "time")
            object.__setattr__(self, "native", "TIME")

    def __str__(self) -> str:
        return f"decimal({self.precision},{self.scale})" if self.kind == "decimal" else self.native or self.kind

    @property
    def spelling(self) -> str:
        """As a contract writes it."""
        return "time" if self.kind == "time" else str(self)

    @property
    def is_nested(self) -> bool:
        """Whether it is a list, struct or map."""
        return self.native.endswith("]") or self.native.startswith(("STRUCT", "MAP"))

    @classmethod
    def named(cls, text: str) -> ColumnType:
        """The type that a contract spells `text`. Raises ValueError with the fix."""
        name = text.strip().lower()
        if match := re.fullmatch(r"decimal\s*\(\s*(\d{1,3})\s*,\s*(\d{1,3})\s*\)", name):
            precision, scale = int(match[1]), int(match[2])
            if not 1 <= precision <= 38 or scale > precision:
                raise ValueError(f"`{text}` needs 1 to 38 digits, and no more decimals than digits.")
            return cls("decimal", precision, scale)
        if name.startswith("decimal"):
            raise ValueError("a decimal needs its digits and decimals, as in `decimal(12,2)`.")
        if name not in KINDS:
            raise ValueError(f"`{text}` is not a type. {did_you_mean(name, KINDS)}")
        return cls(name)

    @classmethod
    def of(cls, value: object) -> ColumnType:
        """The type of a value that an engine gave. Any exact number is taken for an integer."""
        if isinstance(value, datetime):
            return TIMESTAMPTZ if value.tzinfo else TIMESTAMP
        kinds = {float: FLOAT, int: INTEGER, bool: INTEGER, Decimal: INTEGER, date: DATE, time: TIME}
        return kinds.get(type(value), STRING)

    @classmethod
    def recorded(cls, text: str) -> ColumnType:
        """The inverse of `str`, for types kept in a store's records."""
        return cls.named(text) if text in KINDS or text.startswith("decimal(") else cls("other", native=text)

    def value(self, text: str) -> Value:
        """What `text` means beside a column of this type. Raises ValueError with the fix."""
        if self.kind == "string":
            return text
        if self.kind in NUMBERS:
            number = parse_number(text)
            if self.kind != "float" and len(f"{number:f}") > 39:
                raise ValueError(f"`{text}` has more digits than a column of type {self} can hold.")
            return float(number) if self.kind == "float" else number
        if self.kind == "boolean" and text.lower() in TRUE_WORDS + FALSE_WORDS:
            return text.lower() in TRUE_WORDS
        if self.kind in TEMPORAL:
            return self._moment(text)
        if self.kind == "time" and re.fullmatch(TIME_OF_DAY, text, re.ASCII):
            return time.fromisoformat(text if text[2] == ":" else f"0{text}")
        raise ValueError(f"`{text}` is not a value of type {self.spelling}.")

    def _moment(self, text: str) -> date:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(f"`{text}` is not a {self}. Write it as 2024-01-31 or 2024-01-31 12:00:00.") from None
        if moment.tzinfo and self.kind != "timestamptz":
            raise ValueError(f"`{text}` has an offset, which a {self} does not. Leave the offset out.")
        return moment.date() if self.kind == "date" and moment.time() == datetime.min.time() else moment


def parse_number(text: str) -> Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        number = Decimal("nan")
    if not number.is_finite() or abs(number.adjusted()) > 308:
        raise ValueError(f"`{text}` is not a number. Write it as 1234.5.")
    return number


STRING, INTEGER, FLOAT, BOOLEAN = (ColumnType(kind) for kind in ("string", "integer", "float", "boolean"))
DATE, TIMESTAMP, TIMESTAMPTZ = (ColumnType(kind) for kind in TEMPORAL)
TIME, NULL, BLOB = ColumnType("time"), ColumnType("null"), ColumnType("other", native="BLOB")

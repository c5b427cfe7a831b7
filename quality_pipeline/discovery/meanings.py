"""What a column of numbers measures, as far as its name tells: money, a count, a coordinate, a part of a date."""

from __future__ import annotations

from decimal import Decimal

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.discovery.names import words

_MONEY = (
    "price amount amt cost revenue balance fee fare salary wage pay payment paid tax vat subtotal charge refund tip "
    "toll profit income expense spend budget debit credit premium rent freight turnover usd eur gbp chf preis "
    "betrag umsatz"
)
# Beside a word for money, these make it something else: `tax_rate`, `payment_type`, `rain_amount`.
_NOT_MONEY = (
    "rate ratio percent pct share index score count number num no id code type method term day month year rain "
    "rainfall precipitation snow dose"
)
# Money that is owed can be owed the other way, so of the words for money only these count.
_NEVER_NEGATIVE = (
    "price cost fee fare salary wage rent freight subtotal total amount count quantity qty number num n unit item "
    "stock age size length width height weight mass distance mile km area volume capacity population duration "
    "second millisecond ms minute hour day byte speed seat hit click view visit precipitation precip rain rainfall "
    "humidity"
)
_SIGNED = (
    "lat latitude lon lng long longitude temp temperature celsius fahrenheit dew dewp alt altitude elevation x y z "
    "change delta diff difference net balance profit loss margin growth return gain offset delay deviation anomaly "
    "adjustment correction error residual tz timezone utc log"
)
# The words for a measure, and the ranges that it is given in, the narrowest first.
_RANGES = {
    "lat latitude": [(-90, 90)],
    "lon lng longitude": [(-180, 180), (0, 360)],
    "month": [(1, 12)],
    "day": [(1, 31)],
    "hour": [(0, 24)],
    "minute": [(0, 59)],
    "percent percentage pct": [(0, 100)],
}
_WHOLE_NAME_ONLY = ("month", "day", "hour", "minute")


def is_money(column: str) -> bool:
    return _has(column, _MONEY) and not _has(column, _NOT_MONEY)


def money_types(column: str) -> list[ColumnType]:
    """The decimals to try for money, in order. The price of one unit is often a fraction of a cent."""
    return [ColumnType("decimal", 18, scale) for scale in ((4,) if _has(column, "unit") else (2, 4))]


def is_signed(column: str) -> bool:
    """Whether negative values are as sound as positive ones, even if there is none today."""
    return _has(column, _SIGNED)


def is_never_negative(column: str) -> bool:
    return _has(column, _NEVER_NEGATIVE) and not is_signed(column)


def natural_range(column: str, low: float | Decimal, high: float | Decimal) -> tuple[int, int] | None:
    """The range that such a measure has by definition, if the values from `low` to `high` lie in it."""
    own = words(column)
    for names, ranges in _RANGES.items():
        named = own == [names] if names in _WHOLE_NAME_ONLY else not set(own).isdisjoint(names.split())
        if named and (ranges[0][0] < 0 or not is_signed(column)):
            return next((ends for ends in ranges if ends[0] <= low and high <= ends[1]), None)
    return None


def _has(column: str, vocabulary: str) -> bool:
    """In the singular or the plural."""
    return any({word, word.removesuffix("s")} & set(vocabulary.split()) for word in words(column))

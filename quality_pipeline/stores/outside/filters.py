"""The WHERE clause by which a database leaves out rows that are not wanted. The exact cut is made after the copy."""

from __future__ import annotations

import operator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from quality_pipeline.contracts.types import DATE, TEMPORAL, TIMESTAMPTZ, ColumnType
from quality_pipeline.stores.outside.values import Column
from quality_pipeline.stores.store import Bounds

# Local times overlap when the clocks go back, and a database may round a bound to its column's precision.
_MARGIN = timedelta(hours=2)


def within(column: Column, bounds: Bounds, timezone: str | None, *, is_mysql: bool) -> sa.ColumnElement[bool] | None:
    """True of each row in the bounds, and of each whose value is missing or no real date, so that the audit sees it.

    None where the database might compare otherwise than we do: for text, floats and bounds of another kind.
    """
    value: sa.ColumnElement[Any] = sa.column(column.name)
    kind, conditions = column.kind, []
    for bound, compare, margin in ((bounds.least, operator.ge, -_MARGIN), (bounds.most, operator.le, _MARGIN)):
        if kind.kind in TEMPORAL and isinstance(bound, date):
            moment = _moment(bound, margin, kind, ZoneInfo(timezone or "UTC"), is_mysql)
            conditions.append(compare(value, sa.literal(moment)))
        elif kind.kind in ("integer", "decimal") and isinstance(bound, int | Decimal):
            conditions.append(compare(value, sa.literal(bound)))
    if not conditions:
        return None
    unreal: list[Any] = []
    if is_mysql and kind.kind in TEMPORAL:
        year, month, day = sa.func.year(value), sa.func.month(value), sa.func.day(value)
        unreal = [sa.func.coalesce(year * month * day, 0) == 0, day > sa.func.day(sa.func.last_day(value))]
    return sa.or_(sa.and_(*conditions), value.is_(None), *unreal)


def _moment(bound: date, margin: timedelta, kind: ColumnType, zone: ZoneInfo, is_mysql: bool) -> date:
    moment = bound if isinstance(bound, datetime) else datetime.combine(bound, time())
    local = moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    if kind == TIMESTAMPTZ:
        return (local.astimezone(UTC) + margin).replace(tzinfo=None if is_mysql else UTC)
    return local.date() if kind == DATE else local.replace(tzinfo=None) + margin

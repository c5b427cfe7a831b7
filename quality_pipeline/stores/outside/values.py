"""A driver's values as ours. They travel as text, which loses nothing, and take their column's type if all fit it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from quality_pipeline.contracts.types import (
    BLOB,
    BOOLEAN,
    DATE,
    FLOAT,
    INTEGER,
    STRING,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    ColumnType,
)

_UNSIGNED = ColumnType("decimal", 20, 0)
_MAX_DIGITS = 38
# The Python types that a driver may give for each kind.
_CLASSES: dict[str, set[type]] = {
    "integer": {int},
    "decimal": {Decimal, int},
    "float": {float, int},
    "boolean": {bool},
    "date": {date},
    "timestamp": {datetime},
    "timestamptz": {datetime},
    "time": {time},
}
_PARSERS: dict[ColumnType, Callable[[str], Any]] = {
    DATE: date.fromisoformat,
    TIME: time.fromisoformat,
    TIMESTAMP: datetime.fromisoformat,
    TIMESTAMPTZ: lambda text: datetime.fromisoformat(f"{text}Z"),  # the session is in UTC
}


@dataclass
class Column:
    """One column of an outside table: what to select, and the `kind` that the database declares.

    `fits` turns false at the first value that is not of that kind, such as a zero date. The column then stays text.
    `mend` is applied to each value that is not NULL.
    """

    name: str
    selected: sa.ColumnElement[Any]
    kind: ColumnType
    fits: bool = True
    mend: Callable[[Any], Any] | None = None

    @classmethod
    def reflected(cls, name: str, declared: sa.types.TypeEngine[Any], *, is_mysql: bool) -> Column:
        """It is selected with no SQLAlchemy type, as those convert: a DOUBLE would come with ten decimals."""
        plain: sa.ColumnElement[Any] = sa.column(name)
        if isinstance(declared, mysql.FLOAT):  # the server would send six digits of it
            return cls(name, plain + sa.literal_column("0e0"), FLOAT, mend=lambda value: float(str(np.float32(value))))
        if isinstance(declared, mysql.BIT):
            return cls(name, plain + sa.literal_column("0"), _UNSIGNED if declared.length == 64 else INTEGER)
        kind = _kind(declared)
        if is_mysql and kind and kind in _PARSERS:  # as text, since some drivers give NULL for a zero date
            return cls(name, sa.cast(plain, mysql.CHAR()), kind, mend=partial(_parsed, kind))
        return cls(name, plain, kind or STRING, fits=bool(kind))

    @property
    def field(self) -> pa.Field:
        return pa.field(self.name, pa.large_binary() if self.kind == BLOB else pa.large_string())

    def array(self, values: Sequence[Any]) -> pa.Array:
        if self.mend:
            values = [None if value is None else self.mend(value) for value in values]
        classes = set(map(type, values)) - {type(None)}
        self.fits = self.fits and classes <= _CLASSES.get(self.kind.kind, classes) and self._holds(filter(None, values))
        if self.kind != BLOB and classes - {str}:
            text = str if classes <= {int, float, date, datetime, time} else _text
            values = [None if value is None else text(value) for value in values]
        return pa.array(values, self.field.type)

    def _holds(self, values: Iterable[Any]) -> bool:
        if self.kind == INTEGER:
            return all(-(2**63) <= value < 2**63 for value in values)
        if self.kind in (TIMESTAMP, TIMESTAMPTZ, TIME):
            return all(bool(value.tzinfo) == (self.kind == TIMESTAMPTZ) for value in values)
        return True


def _kind(declared: sa.types.TypeEngine[Any]) -> ColumnType | None:
    """None for a number that none of our types is known to hold."""
    if isinstance(declared, sa.Float):
        return FLOAT
    if isinstance(declared, sa.Numeric):
        known = declared.precision and 0 <= (declared.scale or 0) <= declared.precision <= _MAX_DIGITS
        return ColumnType("decimal", declared.precision or 0, declared.scale or 0) if known else None
    if isinstance(declared, sa.Integer | mysql.YEAR):
        return _UNSIGNED if isinstance(declared, mysql.BIGINT) and declared.unsigned else INTEGER
    if isinstance(declared, sa.DateTime):
        return TIMESTAMPTZ if declared.timezone or isinstance(declared, mysql.TIMESTAMP) else TIMESTAMP
    if isinstance(declared, sa.types._Binary):
        return BLOB
    kinds = {sa.Boolean: BOOLEAN, sa.Date: DATE, sa.Time: TIME}
    return next((kind for generic, kind in kinds.items() if isinstance(declared, generic)), STRING)


def _parsed(kind: ColumnType, text: str) -> Any:
    """What is no real date or time of day stays as MySQL writes it."""
    try:
        return _PARSERS[kind](text)
    except ValueError:
        return text


def _text(value: Any) -> str:
    if isinstance(value, Decimal):
        digits = f"{value:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)

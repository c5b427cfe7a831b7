"""Value tests on Arrow arrays. They cost microseconds, where DuckDB takes a millisecond to plan a few conditions.

Numbers are read from the arrays' buffers, as pyarrow's own conversions import pandas.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quality_pipeline.contracts.types import DATE, FLOAT, INTEGER, STRING, TIMESTAMP, Value
from quality_pipeline.engines.duckdb.frames import PLAIN, is_plain
from quality_pipeline.engines.scanner import ValueTest

_COMPARISONS: dict[str, np.ufunc] = {"<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal}
# No flags, named groups, Unicode classes or quoting.
_STABLE_PATTERN = re.compile(r"(?:[^\\(]|\((?!\?)|\(\?:|\\[dDsSwWbBtnrx\W])*+")
_EPOCH = datetime(1970, 1, 1)
_TICKS = {"s": timedelta(seconds=1), "ms": timedelta(milliseconds=1), "us": timedelta(microseconds=1)}


def is_testable(kind: pa.DataType) -> bool:
    """Whether `Values` takes arrays of this type: a plain one, or a decimal whose digits fit 64 bits."""
    return is_plain(kind) or (pa.types.is_decimal128(kind) and 0 <= kind.scale <= kind.precision <= 18)


class Values:
    """One array of a type that `is_testable`."""

    def __init__(self, array: pa.Array) -> None:
        self.array, self._kind = array, PLAIN.get(array.type)

    def meeting(self, test: ValueTest) -> np.ndarray | None:
        """Which values meet the test. None if only SQL can tell."""
        if test.operator == "missing":
            return self.missing
        met = self._meeting(test)
        return met & ~self.missing if met is not None and self._has_gaps else met

    @cached_property
    def missing(self) -> np.ndarray:
        array = self.array
        missing = ~bits(array, 0) if array.null_count else np.zeros(len(array), bool)
        if self._kind == FLOAT:
            missing |= np.isnan(numbers(array))
        elif self._kind == STRING:
            missing |= self._sizes == 0
            if (spaces := pc.utf8_is_space(array)).true_count:
                missing |= bits(spaces, 1)
        return missing

    def codes(self) -> np.ndarray:
        """An integer for each value, which is the same for equal values and for all missing ones."""
        if self._kind == STRING:
            codes = numbers(self.array.dictionary_encode().indices)
        elif self._kind == FLOAT:
            codes = (numbers(self.array) + 0.0).view(np.int64)  # which makes -0.0 into 0.0
        else:
            codes = bits(self.array, 1) if pa.types.is_boolean(self.array.type) else numbers(self.array)
        return (np.where(self.missing, 0, codes) if self._has_gaps else codes).astype(np.uint64)

    @cached_property
    def _has_gaps(self) -> bool:
        return bool(np.count_nonzero(self.missing))

    @cached_property
    def _sizes(self) -> np.ndarray:
        """Each text's number of bytes."""
        width = np.dtype(np.int64 if self.array.type == pa.large_string() else np.int32)
        ends = np.frombuffer(self.array.buffers()[1], width, len(self.array) + 1, self.array.offset * width.itemsize)
        return ends[1:] - ends[:-1]

    def _meeting(self, test: ValueTest) -> np.ndarray | None:
        if self._kind == STRING:
            return self._meeting_as_text(test)
        terms = [self._number(term) for term in test.terms]
        if None in terms or test.operator in ("shorter", "longer", "unlike"):
            return None
        if test.operator in _COMPARISONS:
            return _COMPARISONS[test.operator](numbers(self.array), np.array(terms))
        return np.isin(numbers(self.array), np.array(terms), invert=test.operator == "not in")

    def _meeting_as_text(self, test: ValueTest) -> np.ndarray | None:
        if test.operator in ("in", "not in"):
            listed = bits(pc.is_in(self.array, _texts(test.terms)), 1)
            return listed if test.operator == "in" else ~listed
        (limit,) = test.terms
        if test.operator == "unlike":
            return self._unlike(str(limit))
        if not isinstance(limit, int):
            return None
        if test.operator == "shorter":
            return numbers(pc.utf8_length(self.array)) < limit
        longer = self._sizes > limit  # no text has more characters than bytes
        if len(doubtful := np.flatnonzero(longer)):
            longer[doubtful] = numbers(pc.utf8_length(self.array.take(from_numbers(doubtful, pa.int64())))) > limit
        return longer

    def _unlike(self, pattern: str) -> np.ndarray | None:
        """Arrow has RE2 as DuckDB does, but maybe another version. So only the syntax that never changed is tried."""
        if not _STABLE_PATTERN.fullmatch(pattern):
            return None
        try:
            return ~bits(pc.match_substring_regex(self.array, rf"\A(?:{pattern})\z"), 1)
        except pa.ArrowInvalid:
            return None

    def _number(self, term: Value | int) -> np.generic | None:
        """The term as the array holds its values, if it can be held exactly."""
        if self._kind == FLOAT and isinstance(term, float):
            return np.float64(term)
        if self._kind == INTEGER and isinstance(term, Decimal) and term == int(term) and abs(term) < 2**63:
            return np.int64(int(term))
        if pa.types.is_decimal(self.array.type) and isinstance(term, Decimal) and abs(term) < 10**18:
            units = Fraction(term) * 10**self.array.type.scale
            return np.int64(int(units)) if units.denominator == 1 and abs(units) < 2**63 else None
        if self._kind == DATE and type(term) is date:
            return np.int64((term - _EPOCH.date()).days)
        if self._kind == TIMESTAMP and isinstance(term, datetime) and not term.tzinfo:
            ticks, rest = divmod(term - _EPOCH, _TICKS[self.array.type.unit])
            return None if rest else np.int64(ticks)
        return None


def numbers(array: pa.Array) -> np.ndarray:
    """A view of fixed-width values, and of a narrow decimal's digits. Where one is NULL it holds any number."""
    kind = array.type
    if pa.types.is_decimal128(kind):
        return np.frombuffer(array.buffers()[1], "<i8", 2 * len(array), 16 * array.offset)[::2]
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return np.frombuffer(array.buffers()[1], f"{letter}{kind.byte_width}", len(array), array.offset * kind.byte_width)


def from_numbers(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    values = np.ascontiguousarray(values, f"i{kind.byte_width}")
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def bits(array: pa.Array, buffer: int) -> np.ndarray:
    """A buffer as booleans: 0 says which values are not NULL, and 1 has those of a boolean array."""
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first)
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def _texts(terms: Sequence[Value | int]) -> pa.Array:
    encoded = [str(term).encode() for term in terms]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return pa.Array.from_buffers(
        pa.large_string(), len(terms), [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    )

"""Text as a column's type, in DuckDB. A value that would lose something, or has two readings, gives NULL.

DuckDB's own casts round, and take `0x1F` and `1_000`, so each is guarded by the exact spelling that it may see.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from quality_pipeline.audit.casts import cast
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import (
    FALSE_WORDS,
    FLOAT,
    MOMENTS,
    NUMBERS,
    TIMESTAMP,
    TIMESTAMPTZ,
    TRUE_WORDS,
    ColumnType,
)
from quality_pipeline.sources.rows import FILE
from quality_pipeline.stores.dialect import DUCKDB

_EXPONENT = r"([eE][+-]?\d{1,3})?"
_TWO_READINGS = r"[+-]?[1-9]\d{0,2}%s\d{3}"
_DAY = r"\d{4}-\d\d-\d\d"
_LOCAL = _DAY + r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_OFFSET = r"(Z| UTC| ?[+-]([01]\d|2[0-3])(:?[0-5]\d)?)"

_text, _matches = DUCKDB.text, DUCKDB.matches


@dataclass(frozen=True)
class Parser:
    read: ReadOptions
    delimiters: Mapping[str, str]
    iso_dates: bool
    zoned: bool

    def gaps(self, kind: ColumnType) -> tuple[str, ...]:
        """The texts that stand for a missing value."""
        words = ("NaN", "nan", "NAN") if kind.kind in NUMBERS else ("NaT",) if kind.kind in MOMENTS else ()
        return (*self.read.missing, *words)

    def parse(self, value: str, kind: ColumnType, spelling: str | None) -> str:
        if kind.kind in NUMBERS:
            parsed = self._number(value, kind)
        elif kind.kind in MOMENTS:
            parsed = self._moment(value, kind, spelling)
        elif kind.kind == "boolean":
            true, false = (", ".join(map(_text, words)) for words in (TRUE_WORDS, FALSE_WORDS))
            parsed = f"CASE WHEN lower({value}) IN ({true}) THEN TRUE WHEN lower({value}) IN ({false}) THEN FALSE END"
        else:
            parsed = value if kind.kind == "string" else DUCKDB.try_cast(value, kind)
        if not self.read.missing:
            return parsed
        return f"CASE WHEN {value} NOT IN ({', '.join(map(_text, self.read.missing))}) THEN {parsed} END"

    def _number(self, value: str, kind: ColumnType) -> str:
        decimal, thousands = self.read.decimal or ".", self.read.thousands
        point = re.escape(decimal)
        whole = r"\d+" + (rf"|\d{{1,3}}({_group_mark(thousands)}\d{{3}})+" if thousands else "")
        valid = _matches(value, rf"[+-]?(({whole})({point}\d*)?|{point}\d+){_EXPONENT}")
        plain = f"regexp_replace({value}, {_text(_group_mark(thousands))}, '', 'g')" if thousands else value
        branches = []
        if not self.read.decimal:
            if semicolon := self._in_files(lambda delimiter: delimiter == ";"):
                branches.append((f"{semicolon} AND {_matches(value, _TWO_READINGS % '[.]')}", "NULL"))
            if not_comma := self._in_files(lambda delimiter: delimiter != ","):
                comma = _matches(value, rf"[+-]?\d*,\d+{_EXPONENT}")
                valid = f"({valid} OR ({not_comma} AND {comma} AND NOT {_matches(value, _TWO_READINGS % ',')}))"
        if decimal == ".":
            places = r"\d*" if kind == FLOAT else rf"\d{{0,{kind.scale}}}0*"
            branches.append((_matches(value, rf"-?\d{{1,15}}(\.{places})?"), DUCKDB.try_cast(value, kind)))
        branches.append((valid, _exactly(f"replace({plain}, ',', '.')", kind)))
        if kind == FLOAT:
            branches.append((_matches(value, r"(?i)[+-]?inf(inity)?"), DUCKDB.try_cast(value, kind)))
        return "CASE " + " ".join(f"WHEN {when} THEN {then}" for when, then in branches) + " END"

    def _in_files(self, wanted: Callable[[str], bool]) -> str | None:
        """A condition for rows of the files whose separator is wanted; None if there are no such files."""
        files = [file for file, delimiter in self.delimiters.items() if wanted(delimiter)]
        if not files:
            return None
        return "TRUE" if len(files) == len(self.delimiters) else f"t.{FILE} IN ({', '.join(map(_text, files))})"

    def _moment(self, value: str, kind: ColumnType, spelling: str | None) -> str:
        def as_kind(moment: str, found: ColumnType) -> str:
            return cast(DUCKDB, moment, found, kind, zoned=self.zoned)

        with_offset = DUCKDB.try_cast(f"regexp_replace({value}, ' ([+-])', '\\1')", TIMESTAMPTZ)
        compact = f"try_strptime({value}, '%Y%m%d')"
        local = (
            f"WHEN {_matches(value, f'{_DAY}|{_LOCAL}')} THEN {as_kind(DUCKDB.try_cast(value, TIMESTAMP), TIMESTAMP)}"
        )
        iso = (
            f"CASE {local} WHEN {_matches(value, _LOCAL + _OFFSET)} THEN {as_kind(with_offset, TIMESTAMPTZ)} "
            f"WHEN {_matches(value, '[0-9]{8}')} THEN {as_kind(compact, TIMESTAMP)} END"
        )
        if not spelling:
            return iso
        # strptime reads "24" as the year 24, and "infinity" as a date.
        digits = _text(r"\d{4}" if "%Y" in spelling else r"\d")
        found = TIMESTAMPTZ if re.search("%[zZ]", spelling) else TIMESTAMP
        moment = as_kind(f"try_strptime({value}, {_text(spelling)})", found)
        spelt = f"CASE WHEN regexp_matches({value}, {digits}) THEN {moment} END"
        return f"CASE {local} ELSE {spelt} END" if self.iso_dates else spelt


def _group_mark(mark: str) -> str:
    return "[ \u00a0\u202f]" if mark == " " else f"[{mark}]"


def _exactly(number: str, kind: ColumnType) -> str:
    """A well-formed number as `kind`, if no digit is lost."""
    result = DUCKDB.try_cast(number, kind)
    if kind == FLOAT:
        whole = f"TRY_CAST({number} AS BIGINT)"
        changed = f"{_matches(number, '[+-]?[0-9]+')} AND {whole} <> TRY_CAST({result} AS HUGEINT)"
        return f"CASE WHEN isfinite({result}) AND NOT coalesce({changed}, FALSE) THEN {result} END"
    digits = f"regexp_replace({number}, '[eE].*|[^0-9]', '', 'g')"
    decimals = f"length(regexp_extract({number}, '[.]([0-9]*)', 1))"
    zeros = f"(length({digits}) - length(rtrim({digits}, '0')))"
    exponent = f"coalesce(TRY_CAST(regexp_extract({number}, '[eE](.*)', 1) AS INTEGER), 0)"
    return f"CASE WHEN rtrim({digits}, '0') = '' OR {decimals} - {zeros} - {exponent} <= {kind.scale} THEN {result} END"


def hint(values: Iterable[object], kind: ColumnType, spelling: str | None) -> str:
    """The setting that would make some of these rejected values readable, as a sentence; empty if there is none."""
    texts = [str(value) for value in values]

    def seen(pattern: str) -> bool:
        return any(re.fullmatch(pattern, text) for text in texts)

    if kind.kind in NUMBERS and seen(
        r"[+-]?\d[\d.]*[,' \u00a0\u202f\u2019][\d.,' \u00a0\u202f]+|[+-]?[1-9]\d{0,2}(\.\d{3})+"
    ):
        return "If a comma or point is part of the number, say what it means with `read.decimal` or `read.thousands`."
    if kind.kind == "timestamptz" and seen(f"{_DAY}|{_LOCAL}"):
        return "A time without an offset needs the contract's `timezone`."
    if kind.kind in ("date", "timestamp") and seen(_LOCAL + _OFFSET):
        return "A time with an offset needs `type: timestamptz`."
    if kind.kind == "date" and seen(_LOCAL):
        return "A date with a time of day needs `type: timestamp`."
    if seen(r"(?i)n/?a|#n/a|null|none|nil|\\N|[-.?]"):
        return "If a word such as NA stands for a missing value, list it under `read.missing`."
    if kind.kind in MOMENTS and spelling:
        return f'The column\'s `format` is "{spelling}".'
    if kind.kind in MOMENTS:
        return 'Dates are read as ISO 8601 (2024-01-31). For another spelling set `format`, such as "%d/%m/%Y".'
    return ""

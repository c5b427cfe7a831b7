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
    DATE,
    FALSE_WORDS,
    FLOAT,
    NUMBERS,
    TEMPORAL,
    TIME,
    TIME_OF_DAY,
    TIMESTAMP,
    TIMESTAMPTZ,
    TRUE_WORDS,
    ColumnType,
)
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.sources.rows import FILE

_EXPONENT = r"([eE][+-]?\d{1,3})?"
_TWO_READINGS = r"[+-]?[1-9]\d{0,2}%s\d{3}"
_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_DAY = _YEAR + r"-\d\d-\d\d"
_LOCAL = _DAY + r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_OFFSET = r"(Z| UTC| ?[+-]([01]\d|2[0-3])(:?[0-5]\d)?)"
_IT = "_qp_it"
# How Excel saves a number of twelve digits or more, such as an id: 4.00638E+12. Its last digits are gone.
SHORTENED = "|".join(rf"-?\d([.,]\d{{1,{min(power - 1, 14)}}})?E\+{power}" for power in range(11, 16)) + (
    r"|-?\d([.,]\d{1,14})?E\+(1[6-9]|[2-9]\d)"
)

_text, _matches = DUCKDB.text, DUCKDB.matches


@dataclass(frozen=True)
class Parser:
    """Writes the SQL that parses text by a contract's `read`, given what is known of the files that it came from."""

    read: ReadOptions
    delimiters: Mapping[str, str]
    iso_dates: bool
    zoned: bool

    @property
    def plain_point(self) -> bool:
        """Whether a point in a number is its decimal mark, whatever digits stand around it."""
        return self.read.decimal == "." or (not self.read.decimal and ";" not in self.delimiters.values())

    @property
    def by_file(self) -> bool:
        """Whether the same text may be another number in another of the files."""
        return not self.read.decimal and len(set(self.delimiters.values())) > 1

    def gaps(self, kind: ColumnType) -> tuple[str, ...]:
        """The texts that stand for a missing value."""
        words = ("NaN", "nan", "NAN") if kind.kind in NUMBERS else ("NaT",) if kind.kind in TEMPORAL else ()
        return (*self.read.missing, *words)

    def parse(self, value: str, kind: ColumnType, spelling: str | None, unit: str | None = None) -> str:
        """The SQL that gives a text its type, by a column's `format` and `unit`."""
        if kind.kind in NUMBERS:
            parsed = self._number(without_unit(value, unit) if unit else value, kind)
        elif kind.kind in TEMPORAL:
            parsed = self._moment(value, kind, spelling)
        elif kind == TIME:
            parsed = self._time(value, spelling)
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
        whole = r"\d+" + (rf"|[1-9]\d{{0,2}}({_group_mark(thousands)}\d{{3}})+" if thousands else "")
        valid = _matches(value, rf"[+-]?(({whole})({point}\d*)?|{point}\d+){_EXPONENT}")
        plain = f"regexp_replace({value}, {_text(_group_mark(thousands))}, '', 'g')" if thousands else value
        places = r"\d*" if kind == FLOAT else rf"\d{{0,{kind.scale}}}0*"
        # The usual spellings, which can lose nothing, take a short way.
        short = {
            ".": (_matches(value, rf"-?\d{{1,15}}(\.{places})?"), DUCKDB.try_cast(value, kind)),
            ",": (_matches(value, rf"-?\d{{1,15}}(,{places})?"), DUCKDB.try_cast(f"replace({value}, ',', '.')", kind)),
        }
        branches = [short[decimal]]
        if not self.read.decimal:
            if semicolon := self._in_files(lambda delimiter: delimiter == ";"):
                branches.insert(0, (f"{semicolon} AND {_matches(value, _TWO_READINGS % '[.]')}", "NULL"))
            if not_comma := self._in_files(lambda delimiter: delimiter != ","):
                comma = f"{not_comma} AND " + _matches(value, rf"[+-]?\d*,\d+{_EXPONENT}")
                branches += [
                    (_matches(value, _TWO_READINGS % ","), "NULL"),
                    (f"{comma} AND {short[','][0]}", short[","][1]),
                ]
                valid = f"({valid} OR ({comma}))"
        if kind != FLOAT:
            branches.append((_matches(value, SHORTENED), "NULL"))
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

    def _time(self, value: str, spelling: str | None) -> str:
        iso = f"CASE WHEN {_matches(value, TIME_OF_DAY)} THEN {DUCKDB.try_cast(value, TIME)} END"
        if not spelling:
            return iso
        # strptime reads "infinity" whatever the format.
        spelt = (
            f"CASE WHEN regexp_matches({value}, '[0-9]') THEN {DUCKDB.try_cast(_strptime(value, spelling), TIME)} END"
        )
        return f"coalesce({spelt}, {iso})" if self.iso_dates else spelt

    def _moment(self, value: str, kind: ColumnType, spelling: str | None) -> str:
        def as_kind(moment: str, found: ColumnType) -> str:
            return cast(DUCKDB, moment, found, kind, zoned=self.zoned)

        with_offset = DUCKDB.try_cast(f"regexp_replace({value}, ' ([+-])', '\\1')", TIMESTAMPTZ)
        compact = f"try_strptime({value}, '%Y%m%d')"
        local = (
            f"WHEN {_matches(value, f'{_DAY}|{_LOCAL}')} THEN {as_kind(DUCKDB.try_cast(value, TIMESTAMP), TIMESTAMP)}"
        )
        if kind == DATE:  # the usual case, without the way through a timestamp
            local = f"WHEN {_matches(value, _DAY)} THEN {DUCKDB.try_cast(value, DATE)} {local}"
        iso = (
            f"CASE {local} WHEN {_matches(value, _LOCAL + _OFFSET)} THEN {as_kind(with_offset, TIMESTAMPTZ)} "
            f"WHEN {_matches(value, _YEAR + '[0-9]{4}')} THEN {as_kind(compact, TIMESTAMP)} END"
        )
        if not spelling:
            return iso
        # strptime reads "24" as the year 24, and "infinity" as a date.
        digits = _text(r"\d{4}" if "%Y" in spelling else r"\d")
        found = TIMESTAMPTZ if re.search("%[zZ]", spelling) else TIMESTAMP
        moment = as_kind(_strptime(value, spelling), found)
        guard = f"regexp_matches({value}, {digits})"
        if re.fullmatch("(%[YymdHMS])+", spelling):  # with no separators, 2024111 is January or November
            guard = _matches(value, rf"\d{{{len(spelling) + 2 * spelling.count('%Y')}}}")
        spelt = f"CASE WHEN {guard} THEN {moment} END"
        return f"CASE {local} ELSE {spelt} END" if self.iso_dates else spelt


def without_unit(value: str, unit: str) -> str:
    """`$5`, `-$5`, `$-5` and `5 $` as plain numbers. Accountants write a negative one as `($5)` or `$(5)`."""
    sign, space = re.sub(r"([!-/:-@[-^`{-~])", r"\\\1", unit), "[ \u00a0\u202f]*"
    beside = _text(rf"^([-+(]?){space}{sign}{space}|{space}{sign}(\)?)$")
    return rf"regexp_replace(regexp_replace({value}, {beside}, '\1\2'), '^\((.*)\)$', '-\1')"


def _strptime(value: str, spelling: str) -> str:
    """`%n` reads up to nine decimals and keeps six, and may be absent with its point. `%f` drops only zeros."""
    if spelling.endswith("%z"):
        value = f"regexp_replace({value}, 'Z$', '+00:00')"
    if not re.search("%[fn]", spelling):
        return f"try_strptime({value}, {_text(spelling)})"
    finer = r"\d" if "%n" in spelling else "0"
    formats = dict.fromkeys((spelling.replace("%n", "%f"), re.sub("[.,]%n", "", spelling).replace("%n", "%f")))
    cut = rf"regexp_replace({value}, '(\d\d[.,:]\d{{6}}){finer}{{1,3}}(\D|$)', '\1\2')"
    return f"try_strptime({cut}, [{', '.join(map(_text, formats))}])"


def _group_mark(mark: str) -> str:
    return "[ \u00a0\u202f]" if mark == " " else f"[{mark}]"


def _exactly(number: str, kind: ColumnType) -> str:
    """A well-formed number as `kind`, if no digit is lost."""
    if kind == FLOAT:
        result = DUCKDB.try_cast(_IT, kind)
        changed = f"{_matches(_IT, '[+-]?[0-9]+')} AND TRY_CAST({_IT} AS HUGEINT) <> TRY_CAST({result} AS HUGEINT)"
        return _let(number, f"CASE WHEN isfinite({result}) AND NOT coalesce({changed}, FALSE) THEN {result} END")
    # DuckDB drops digits as it applies an exponent ('0.01199E+3' becomes 11.90), so the point is moved here.
    parts = rf"regexp_extract({number}, '[+]?(-?)(\d*)\.?(\d*)[eE]?(.*)', ['sign', 'whole', 'part', 'power'])"
    digits = f"{_IT}['whole'] || {_IT}['part']"
    point = f"(length({_IT}['whole']) + coalesce(TRY_CAST({_IT}['power'] AS INTEGER), 0))::INTEGER"
    whole = f"ltrim(rpad({digits}, greatest({point}, 0), '0'), '0')"
    part = f"rtrim(repeat('0', -{point}) || substr({digits}, greatest({point}, 0) + 1), '0')"
    plain = _let(parts, f"{_IT}['sign'] || '0' || {whole} || '.' || {part}")
    fits = f"length({_IT}) - strpos({_IT}, '.') <= {kind.scale}"
    return _let(plain, f"CASE WHEN {fits} THEN {DUCKDB.try_cast(_IT, kind)} END")


def _let(value: str, body: str) -> str:
    """`body` with `_IT` standing for `value`, which is written and evaluated once."""
    return f"list_transform([{value}], lambda {_IT}: {body})[1]"


def hint(values: Iterable[object], kind: ColumnType, spelling: str | None) -> str:
    """The setting that would make some of these rejected values readable, as a sentence; empty if there is none."""
    texts = [str(value) for value in values]

    def seen(pattern: str) -> bool:
        return any(re.fullmatch(pattern, text) for text in texts)

    if kind.kind in NUMBERS and seen(SHORTENED):
        return "A spreadsheet has cut this number short. Export it again with its column formatted as text."
    if kind.kind in TEMPORAL and seen(r".*:\d\d[.,]\d{6}0*[1-9].*") and "%n" not in (spelling or ""):
        return 'A time keeps six decimals. To drop the rest, give a `format` with %n, such as "%Y-%m-%d %H:%M:%S.%n".'
    if seen(r"(?i)\W*((grand |sub)?totals?|sum|sources?:|notes?:)( .*|\W*)"):
        return "To leave out totals and notes below the data, give `read.footer_rows`."
    if kind.kind in NUMBERS and seen(
        r"[+-]?\d[\d.]*[,' \u00a0\u202f\u2019][\d.,' \u00a0\u202f]+|[+-]?[1-9]\d{0,2}(\.\d{3})+"
    ):
        return "If a comma or point is part of the number, say what it means with `read.decimal` or `read.thousands`."
    if kind.kind == "timestamptz" and seen(f"{_DAY}|{_LOCAL}"):
        return "A time without an offset needs the contract's `timezone`, and must occur there exactly once."
    if kind.kind in ("date", "timestamp") and seen(_LOCAL + _OFFSET):
        return "A time with an offset needs `type: timestamptz`."
    if kind.kind == "date" and seen(_LOCAL):
        return "A date with a time of day needs `type: timestamp`."
    if seen(r"(?i)n/?a|#n/a|null|none|nil|\\N|[-.?]"):
        return "If a word such as NA stands for a missing value, list it under `read.missing`."
    if kind == TIME and not spelling:
        return 'A time is read as 13:45 or 13:45:00. For another spelling set `format`, such as "%I:%M %p".'
    if kind.kind in (*TEMPORAL, "time") and spelling:
        return f'The column\'s `format` is "{spelling}".'
    if kind.kind in TEMPORAL:
        return 'Dates are read as ISO 8601 (2024-01-31). For another spelling set `format`, such as "%d/%m/%Y".'
    if kind.kind in NUMBERS and seen(r"(?a)(?![+-]?[\d.]+([eE][+-]?\d+)?$).+"):
        return 'A number is read in plain digits, such as -1234.5. For a sign or word beside it, give `unit`, as "$".'
    return ""

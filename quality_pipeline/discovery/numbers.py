"""Which text columns are numbers, and with which decimal and thousands marks. A table has one pair of marks."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from quality_pipeline.audit.parsing import SHORTENED
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import FLOAT, INTEGER, STRING, ColumnType
from quality_pipeline.discovery.meanings import is_money, money_types
from quality_pipeline.discovery.names import is_digit_code, is_identifier, words
from quality_pipeline.discovery.values import Inferred, Values, matches, near_miss

# A decimal mark and a thousands mark.
Marks = tuple[str | None, str | None]
# The marks under which every value is a number, each with a digest of the numbers that they then are.
Fits = Mapping[Marks, int]

_USUAL: Marks = (None, None)
_MARKS: list[Marks] = [_USUAL, (".", None), (",", None), (".", ","), (",", ".")]
_GROUPING = {" ": "[ \u00a0\u202f]", "'": "'", "\u2019": "\u2019"}
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,' \u00a0\u202f\u2019]*([eE][+-]?\d+)?")
_WITH_UNIT = re.compile(
    rf"[-+(]?(?P<before>[A-Z]{{0,2}}[$€£¥₹]|[A-Z]{{3}}(?= ))\s?[-(]?{_NUMBER.pattern}\)?"
    rf"|\(?{_NUMBER.pattern}(?P<after>[$€£¥%]|°[CF]|(?<=\s)([A-Z]{{3}}|[a-z]{{1,3}}))\)?"
)
_CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥₹]|[A-Z]{3}")
_MEASURES = {"price", "amount", "cost", "revenue", "balance", "fee", "rate", "ratio", "percent", "weight", "salary"}


def looks_numeric(values: Values) -> bool:
    return _mostly(values, _NUMBER)


def units_of(values: Values) -> set[str]:
    """The signs and words that stand beside the column's numbers, if most have one."""
    found = (_WITH_UNIT.fullmatch(text) for text, _ in values.most_common)
    units = {match["before"] or match["after"] for match in found if match}
    return units if not is_identifier(values.name) and _mostly(values, _WITH_UNIT) else set()


def _mostly(values: Values, shape: re.Pattern[str]) -> bool:
    alike = sum(count for text, count in values.most_common if shape.fullmatch(text))
    return alike > sum(count for _, count in values.most_common) / 2


def infer_numbers(
    columns: Sequence[Values], given: ReadOptions, units: Mapping[str, str]
) -> tuple[ReadOptions, dict[str, Inferred]]:
    """`units` has the sign or word that was taken off a column's values."""
    shapes = {values.name: _shapes(values) for values in columns}
    types = {values.name: code for values in columns if (code := _as_code(values, shapes[values.name]))}
    columns = [values for values in columns if values.name not in types]
    choices = _choices([shapes[values.name] for values in columns], given)
    fits = {values.name: _fits(shapes[values.name], choices, given) for values in columns}
    # Beside decimal commas, 1.234 is in doubt even where a point is otherwise taken for granted.
    commas = any(own and all(marks[0] != "." for marks in own) for own in fits.values())
    settled = {name: _settled(own, commas) for name, own in fits.items()}
    ranked = sorted(choices, key=lambda marks: commas and marks[0] != ",")
    best = max(ranked, key=lambda marks: sum(marks in own for own in settled.values()))
    read = replace(given, decimal=best[0], thousands=best[1])
    for values in columns:
        if best in settled[values.name]:
            inferred = Inferred(_type(values, shapes[values.name], read, units.get(values.name)))
        elif settled[values.name]:
            inferred = Inferred(STRING, note="Text, as its decimal mark is not that of the other columns.")
        elif fits[values.name]:
            note = "Text, as its mark could be a decimal or a thousands mark. Give `read.decimal` or `read.thousands`."
            inferred = Inferred(STRING, note=note, example=values.only(matches(".*[.,].*")).most_common[0][0])
        elif is_identifier(values.name) and values.count(f"NOT {matches('[0-9.]+')}") != [1]:
            inferred = Inferred(STRING)  # some identifiers have letters; a lone one may be a total row
        else:
            inferred = near_miss(values, values.parsed(FLOAT, read), "a number")
        types[values.name] = inferred
    return read, types


def _as_code(values: Values, shapes: Values) -> Inferred | None:
    """Digits that a number would not keep as they are."""
    total, zeros, long, signed = shapes.matching("(?s).*", r"-?0\d+", r"\d{19,}", r"\+\d{8,}")
    odd = is_identifier(values.name) and values.has(matches(r".*([eE ]|[.,]0*[1-9]).*"))
    if (is_identifier(values.name) or is_digit_code(values.name)) and values.has(matches(SHORTENED)):
        note = "A spreadsheet has cut some values short, and `pattern` stops them. Export the column as text."
        return Inferred(STRING, note=note, example=values.only(matches(SHORTENED)).most_common[0][0], pattern="[^+]*")
    if zeros:
        return Inferred(STRING, note="Text, to keep its leading zeros.")
    if long or signed == total or is_digit_code(values.name) or odd:
        return Inferred(STRING)
    # Invoice and article numbers of one width are issued, not counted, and tend to gain a letter one day.
    if is_identifier(values.name) and not words(values.name)[-1].endswith(("id", "key")):
        shortest, longest = shapes.measure("min(length(v))", "max(length(v))")
        return Inferred(STRING) if shortest == longest >= 5 else None
    return None


def _choices(columns: Sequence[Values], given: ReadOptions) -> list[Marks]:
    if given.thousands:
        return [(given.decimal, given.thousands)]
    seen = [values.matching(*(f".*{mark}.*" for mark in _GROUPING.values())) for values in columns]
    groups = [mark for mark, *counts in zip(_GROUPING, *seen, strict=True) if any(counts)]
    choices = _MARKS + [(decimal, group) for group in groups for decimal in ".,"]
    return [marks for marks in choices if given.decimal in (None, marks[0])]


def _shapes(values: Values) -> Values:
    """One value for each arrangement of digits and marks. The marks read all values of one arrangement alike."""
    engine, columns = values.rows.engine, values.relation.columns
    outputs = {name: (f"max({name})" if name in ("v", "n") else name, kind) for name, kind in columns.items()}
    shape = "translate(t.v, '123456789', '000000000'), starts_with(ltrim(t.v, '+-'), '0')"
    grouping = f"GROUP BY {', '.join([shape, *columns.keys() - {'v', 'n'}])}"
    return replace(values, relation=engine.stage(engine.select(values.relation.sql, outputs, grouping)))


def _fits(shapes: Values, choices: Sequence[Marks], given: ReadOptions) -> Fits:
    if not shapes.has("NOT " + matches(r"-?\d+")):
        return dict.fromkeys(choices, 0)
    # A whole number that is too long for a float is still a number.
    marked = shapes.only("NOT " + matches(r"-?\d{16,}"))
    numbers = (marked.parsed(FLOAT, replace(given, decimal=marks[0], thousands=marks[1])) for marks in choices)
    found = marked.measure(*(f"list({number} ORDER BY v)" for number in numbers))
    return {marks: hash(tuple(own)) for marks, own in zip(choices, found, strict=True) if None not in own}


def _settled(fits: Fits, commas: bool) -> list[Marks]:
    """The marks that give the column's one reading. None do if it has two."""
    if _USUAL in fits and not commas:
        return [marks for marks, digest in fits.items() if digest == fits[_USUAL]]
    return list(fits) if len(set(fits.values())) == 1 else []


def _type(values: Values, shapes: Values, read: ReadOptions, unit: str | None) -> ColumnType:
    def fits(kind: ColumnType) -> bool:
        return not values.has(f"{values.parsed(kind, read)} IS NULL")

    point = re.escape(read.decimal or ".")
    pointed, places, digits = shapes.measure(
        f"bool_or({matches(f'.*({point}|[eE]).*')})",
        f"max(length(regexp_extract(v, '{point}(\\d*)', 1)))",
        r"max(length(ltrim(regexp_replace(v, '[eE].*|\D', '', 'g'), '0')))",
    )
    money = (
        _CURRENCY.fullmatch(unit) if unit else is_money(values.name) or ("total" in words(values.name) and places == 2)
    )
    if money and not is_identifier(values.name) and (kind := next(filter(fits, money_types(values.name)), None)):
        return kind
    # A price of 5 or a weight of 5.0 is whole by chance. An identifier of 17850.0 went through a float.
    by_chance = (pointed or _MEASURES & set(words(values.name))) and not is_identifier(values.name)
    if (not by_chance or digits - places > 15) and fits(INTEGER):
        return INTEGER
    # A float's own text has up to 17 digits; more, or that many with few decimals, were never a float.
    exact = ColumnType("decimal", 38, min(places, 38))
    if digits > (15 if places <= 6 else 17) and fits(exact):
        return exact
    return FLOAT if digits <= 25 and fits(FLOAT) else STRING

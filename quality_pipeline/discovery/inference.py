"""The types of a table's text columns, and the `read` settings that they need, judged by the audit's own parser."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import BOOLEAN, STRING
from quality_pipeline.discovery.dates import infer_dates, infer_time
from quality_pipeline.discovery.numbers import infer_numbers, looks_numeric, units_of
from quality_pipeline.discovery.values import Inferred, Values, matches
from quality_pipeline.engines.dialect import DUCKDB

# Words that mean nothing but "missing", and words that a text column may well mean as they are.
_MISSING = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N", "<NA>", "NaN", "nan", "NaT")
_DOUBTFUL = ("None", "none", "nil", "na", "-", "--", "\u2013", ".", "?")
_PAIRS = ({"yes", "no"}, {"y", "n"}, {"t", "f"})


def infer_types(columns: Sequence[Values], given: ReadOptions) -> tuple[ReadOptions, dict[str, Inferred]]:
    """The `read` settings and each column's type. A word is taken as missing only if no text column may mean it."""
    found = {values.name: set(_missing_words(values, given)) for values in columns}
    words = set().union(*found.values())
    while True:
        read = replace(given, missing=(*given.missing, *sorted(words)))
        read, types = _read([values.without(read.missing) for values in columns], read)
        texts = [values for values in columns if types[values.name].type == STRING]
        needed = {word for name, own in found.items() if types[name].type not in (STRING, None) for word in own}
        meant = {word for values in texts for word in found[values.name] if _could_mean(values, word)}
        if words <= needed - meant:
            return read, types
        words &= needed - meant


def _missing_words(values: Values, given: ReadOptions) -> list[str]:
    listed = ", ".join(DUCKDB.text(word) for word in _MISSING + _DOUBTFUL)
    return [text for text, _ in values.only(f"v IN ({listed})").most_common if text not in given.missing]


def _could_mean(values: Values, word: str) -> bool:
    """Among short codes, NA is Namibia or North America."""
    return word in _DOUBTFUL or (word == "NA" and not values.without(_MISSING).has(f"NOT {matches('[A-Z]{2,5}')}"))


def _read(columns: Sequence[Values], read: ReadOptions) -> tuple[ReadOptions, dict[str, Inferred]]:
    types: dict[str, Inferred] = {}
    numeric, units = [], {}
    for values in columns:
        if not values.most_common:
            types[values.name] = Inferred(None)
        elif inferred := _as_boolean(dict(values.most_common)) or infer_dates(values, read) or infer_time(values, read):
            types[values.name] = inferred
        elif len(found := units_of(values)) == 1:
            units[values.name] = found.pop()
            numeric.append(values.without_unit(units[values.name]))
        elif not found and looks_numeric(values):
            numeric.append(values)
        else:
            note = "Text, as its numbers have more than one unit or currency. Convert them in a SQL table."
            types[values.name] = Inferred(STRING, note=note if found else "")
    read, numbers = infer_numbers(numeric, read, units)
    numbers |= {name: replace(numbers[name], unit=unit) for name, unit in units.items() if numbers[name].type != STRING}
    return read, types | numbers


def _as_boolean(counts: Mapping[str, int]) -> Inferred | None:
    """A lone `NO` or `F` is as likely a country or a grade, and 0 and 1 may be the start of a count."""
    words = {text.lower() for text in counts}
    return Inferred(BOOLEAN) if words <= {"true", "false"} or words in _PAIRS else None

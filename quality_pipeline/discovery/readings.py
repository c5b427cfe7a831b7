"""The types of a table's text columns, and the `read` settings that they need, judged by the audit's own parser."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import BOOLEAN, STRING
from quality_pipeline.discovery.dates import read_dates
from quality_pipeline.discovery.numbers import looks_numeric, read_numbers, with_units
from quality_pipeline.discovery.values import Reading, Values, matches
from quality_pipeline.engines.dialect import DUCKDB

# Words that mean nothing but "missing", and words that a text column may well mean as they are.
_GAPS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N", "<NA>", "NaN", "nan", "NaT")
_DOUBTFUL = ("None", "none", "nil", "na", "-", "--", "\u2013", ".", "?")
_PAIRS = ({"yes", "no"}, {"y", "n"}, {"t", "f"})


def read_texts(columns: Sequence[Values], given: ReadOptions) -> tuple[ReadOptions, dict[str, Reading]]:
    """`read.missing` holds for every column, so a word goes there only if no text column would lose a value by it."""
    found = {values.name: set(_gaps(values, given)) for values in columns}
    words = set().union(*found.values())
    while True:
        read = replace(given, missing=(*given.missing, *sorted(words)))
        read, readings = _read([values.without(read.missing) for values in columns], read)
        texts = [values for values in columns if readings[values.name].type == STRING]
        needed = {word for name, own in found.items() if readings[name].type not in (STRING, None) for word in own}
        meant = {word for values in texts for word in found[values.name] if _could_mean(values, word)}
        if words <= needed - meant:
            return read, readings
        words &= needed - meant


def _gaps(values: Values, given: ReadOptions) -> list[str]:
    listed = ", ".join(DUCKDB.text(word) for word in _GAPS + _DOUBTFUL)
    return [text for text, _ in values.only(f"v IN ({listed})").commonest if text not in given.missing]


def _could_mean(values: Values, word: str) -> bool:
    """Among short codes, NA is Namibia or North America."""
    return word in _DOUBTFUL or (word == "NA" and not values.without(_GAPS).has(f"NOT {matches('[A-Z]{2,5}')}"))


def _read(columns: Sequence[Values], read: ReadOptions) -> tuple[ReadOptions, dict[str, Reading]]:
    readings: dict[str, Reading] = {}
    numeric = []
    for values in columns:
        if not values.commonest:
            readings[values.name] = Reading(None)
        elif reading := _as_flags(dict(values.commonest)) or read_dates(values, read):
            readings[values.name] = reading
        elif looks_numeric(values):
            numeric.append(values)
        else:
            readings[values.name] = with_units(values) or Reading(STRING)
    read, numbers = read_numbers(numeric, read)
    return read, readings | numbers


def _as_flags(counts: Mapping[str, int]) -> Reading | None:
    """A lone `NO` or `F` is as likely a country or a grade, and 0 and 1 may be the start of a count."""
    words = {text.lower() for text in counts}
    return Reading(BOOLEAN) if words <= {"true", "false"} or words in _PAIRS else None

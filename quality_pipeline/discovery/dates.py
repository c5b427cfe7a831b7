"""Whether a text column holds dates or times, and in which format. Day and month are never told apart by a guess."""

from __future__ import annotations

import re

from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import DATE, STRING, TIME, TIMESTAMP, TIMESTAMPTZ, ColumnType
from quality_pipeline.discovery.names import words
from quality_pipeline.discovery.values import Inferred, Values, near_miss

# How a date looks, and the formats that it may then have. `{0}` and `{1}` are its separators.
_DATES = {
    r"\d{4}([/.-])\d\d?([/.-])\d\d?": ["%Y{0}%m{1}%d"],
    r"\d\d?([/. -] ?)\d\d?([/. -] ?)\d{4}": ["%d{0}%m{1}%Y", "%m{0}%d{1}%Y"],
    r"\d\d?([/-])\d\d?([/-])\d\d": ["%d{0}%m{1}%y", "%m{0}%d{1}%y", "%y{0}%m{1}%d"],
    r"\d\d(\.)\d\d(\.)\d\d": ["%d{0}%m{1}%y", "%m{0}%d{1}%y", "%y{0}%m{1}%d"],
    r"\d\d?([ /-]?)[A-Za-z]{3,9}(,? |[/-]?)\d{4}": ["%d{0}%b{1}%Y", "%d{0}%B{1}%Y"],
    r"\d\d?([ /-])[A-Za-z]{3}([ /-])\d\d": ["%d{0}%b{1}%y"],
    r"[A-Za-z]{3,9}(\.? |-)\d\d?(,? |-)\d{4}": ["%b{0}%d{1}%Y", "%B{0}%d{1}%Y"],
}
_TIME = (
    r"(?P<gap>,? |T)\d\d?:\d\d(?P<seconds>:\d\d)?(?P<part>\.\d+)?(?P<half> ?[AaPp][Mm])?(?P<zone>Z| ?[+-]\d\d:?\d\d)?"
)
NANOSECONDS = "Its times have more than six decimals. The `format` reads them, and keeps six."
_TIMES_OF_DAY = {
    r"\d\d:\d\d(:\d\d(\.\d+)?)?": None,
    r"\d\d?:\d\d [AaPp][Mm]": "%I:%M %p",
    r"\d\d?:\d\d:\d\d [AaPp][Mm]": "%I:%M:%S %p",
}
# These may pass 24 hours one day.
_SPANS = {"duration", "elapsed", "length", "runtime", "pace", "lap", "spent", "wait"}
_DATE_WORDS = {"date", "day", "dt", "datum", "on", "dob"}


def infer_dates(values: Values, read: ReadOptions) -> Inferred | None:
    """None if the column does not look like dates."""
    texts = [text for text, _ in values.most_common]
    compact = _DATE_WORDS & set(words(values.name))
    iso = [text for text in texts if re.match(r"\d{4}-\d\d-\d\d" + r"|\d{8}$" * bool(compact), text)]
    spelt = [formats for text in texts if (formats := _formats(text))]
    if max(len(iso), len(spelt)) <= len(texts) / 2:
        return None
    (timed,) = values.matching(r".*\d:\d.*")
    candidates: list[tuple[ColumnType, str | None]] = [(TIMESTAMP if timed else DATE, None), (TIMESTAMPTZ, None)]
    found = [each for formats in spelt for each in formats]
    for each in dict.fromkeys([each.replace("%f", "%n") for each in found] + found):
        candidates.append((TIMESTAMPTZ if "%z" in each else TIMESTAMP if timed else DATE, each))
    misfits = {}
    for kind, spelling in candidates:
        (misfits[kind, spelling],) = values.count(f"{values.parsed(kind, read, spelling)} IS NULL")
        if not spelling and not misfits[kind, spelling]:
            return Inferred(kind)
    # "May" fits both %b and %B, and means the same. So do six decimals under %n and %f.
    fitting = {
        (spelling or "").replace("%B", "%b").replace("%n", "%f"): (kind, spelling)
        for (kind, spelling), n in misfits.items()
        if not n
    }
    if len(fitting) == 1:
        kind, spelling = next(iter(fitting.values()))
        return Inferred(kind, spelling, NANOSECONDS if "%n" in (spelling or "") else "")
    if fitting:
        kind, choices = next(iter(fitting.values()))[0], " or ".join(f'"{spelling}"' for spelling in fitting)
        note = f"Text, as no value tells day from month. Give it `type: {kind}` and `format:` {choices}."
        return Inferred(STRING, note=note, example=texts[0])
    if all(text.isdigit() for text in texts):
        return None
    kind, spelling = min(misfits, key=misfits.__getitem__)
    inferred = near_miss(values, values.parsed(kind, read, spelling), f"a {kind} like the others")
    return inferred if inferred.note else Inferred(STRING, note="Text, as no one date format fits all of its values.")


def infer_time(values: Values, read: ReadOptions) -> Inferred | None:
    """None unless all values are times of day. A lone 3:45 is as likely a duration, or a score."""
    for shape, spelling in _TIMES_OF_DAY.items():
        alike = all(re.fullmatch(shape, text) for text, _ in values.most_common)
        if (
            alike
            and not _SPANS & set(words(values.name))
            and not values.has(f"{values.parsed(TIME, read, spelling)} IS NULL")
        ):
            return Inferred(TIME, spelling)
    return None


def _formats(text: str) -> list[str]:
    for shape, formats in _DATES.items():
        if match := re.fullmatch(f"{shape}(?:{_TIME})?", text):
            return [spelling.format(match[1], match[2]) + _time_format(match) for spelling in formats]
    return []


def _time_format(match: re.Match[str]) -> str:
    if not match["gap"]:
        return ""
    parts = {"seconds": ":%S", "part": ".%f", "half": "%p", "zone": "%z"}
    rest = (" " * match[key].startswith(" ") + directive for key, directive in parts.items() if match[key])
    return f"{match['gap']}{'%I' if match['half'] else '%H'}:%M{''.join(rest)}"

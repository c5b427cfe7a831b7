"""The records of a JSON file, one at a time: the lines of JSON Lines, or the items of a document's array.

An object is decoded as a tuple of its pairs, since a key may repeat, and a number as the bytes that were written.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, count
from typing import Any

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.errors import SettingNeeded, SourceError, did_you_mean
from quality_pipeline.names import NameSet
from quality_pipeline.sources.places import File
from quality_pipeline.sources.text_stream import MAX_LINE_BYTES, blocks, too_long

# How many of a document's keys and arrays are remembered, to suggest `read.records`.
MAX_LISTED = 100

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple,
    parse_int=str.encode,
    parse_float=str.encode,
    parse_constant=lambda word: None if word == "NaN" else word.encode(),
)

# A record's number, its value, and the length of its text.
Record = tuple[int, Any, int]


def is_document(path: File, read: ReadOptions) -> bool:
    """Whether the file has anything other than an object on each of its lines."""
    with closing(blocks(path, read.encoding, peeking=True)) as stream:
        first, _, rest = next(stream, b"").lstrip().partition(b"\n")
    if read.records or first.startswith(b"["):
        return True
    if not first or path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return False
    with suppress(ValueError, RecursionError):
        _DECODER.decode(first.decode())
        return not rest.strip()
    return True


def lines(path: File, encoding: str | None) -> Iterator[Record]:
    """Each line that is not blank, with its number."""
    rest, number = b"", 0
    for block in chain(blocks(path, encoding), [b"\n"]):
        *whole, rest = (rest + block).splitlines(keepends=True) or [b""]
        if rest.endswith(b"\n"):
            whole, rest = [*whole, rest], b""
        for line in whole:
            number += 1
            if text := line.decode().strip().removeprefix("\ufeff"):
                try:
                    yield number, _DECODER.decode(text), len(text)
                except (json.JSONDecodeError, RecursionError) as error:
                    character = f", character {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
                    raise malformed(f"{path}, line {number}{character}") from None
        if len(rest) > MAX_LINE_BYTES:
            raise too_long(path, number + 1)


def malformed(place: str) -> SourceError:
    return SourceError(f'{place}: this is not one whole JSON object. Each row must be one, as in {{"id": 1}}.')


def records(path: File, contract: Contract) -> Iterator[Record]:
    """The items of the array at `read.records`. Without that setting, those of a lone array, or else whole objects."""
    wanted, scanner, numbers = contract.read.records, _Scanner(path, contract.read.encoding), count()
    if not wanted and scanner.peek() != "[":
        _refuse_envelope(path, contract)
    while first := scanner.peek():
        if wanted or first == "[":
            for place, item in scanner.items("", wanted):
                if place == (wanted or ""):
                    yield next(numbers), item, scanner.length
        else:
            yield next(numbers), scanner.value(), scanner.length
    if wanted and wanted not in scanner.arrays:
        nearest = did_you_mean(wanted, filter(None, scanner.arrays))
        raise SettingNeeded(f"{path} has no array at `{wanted}`. Mend `read.records`. {nearest}")


def _refuse_envelope(path: File, contract: Contract) -> None:
    """A document that is one object is one row only if it does not wrap the rows."""
    scanner = _Scanner(path, contract.read.encoding)
    of_objects = (place for place, item in scanner.items("") if type(item) is tuple)
    tables = list({place: None for place in of_objects if place in scanner.arrays})
    if scanner.peek():
        return
    if tables and not any(key in NameSet(contract.columns) for key in scanner.top):
        raise SettingNeeded(
            f"{path} is one JSON object. Say which of its arrays holds the rows, with `read.records`: "
            f"{' or '.join(f'`{place}`' for place in tables[:10])}.",
            **({"records": tables[0]} if len(tables) == 1 else {}),
        )
    if len(scanner.top) > 1 and set(scanner.top.values()) <= {"{", "["}:
        raise SourceError(f'{path} has no array of objects. Write an object for each row, as orient="records" does.')


class _Scanner:
    """Steps through a JSON document, and holds no more of it than a block and the value at hand.

    `arrays` are the places of the arrays met so far, and `top` has the first character of each top-level member.
    `length` is that of the latest value's text.
    """

    def __init__(self, path: File, encoding: str | None) -> None:
        self.arrays: dict[str, None] = {}
        self.top: dict[str, str] = {}
        self._path, self._blocks = path, blocks(path, encoding)
        self._text, self._at, self._line, self.length = "", 0, 1, 0

    def peek(self) -> str:
        """The next character that is no space; empty at the end."""
        if (mark := self._text[self._at : self._at + 1]) > " ":
            return mark
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        """Passes over the next value, and gives it."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except (json.JSONDecodeError, RecursionError) as error:
                if len(self._text) - self._at > MAX_LINE_BYTES or not self._read_on():
                    raise self._malformed(getattr(error, "pos", self._at)) from None
                continue
            if end + 3 < len(self._text) or not self._read_on():  # a number may go on in the next block
                self.length, self._at = end - self._at, end
                return value

    def items(self, place: str, wanted: str | None = None, depth: int = 0) -> Iterator[tuple[str, Any]]:
        """Passes over the next value, and gives the items of its outermost arrays with their places: `data.items`."""
        if self.peek() == "[":
            if len(self.arrays) < MAX_LISTED or place == wanted:
                self.arrays[place] = None
            yield from ((place, self.value()) for _ in self._members("[", "]"))
        elif self.peek() == "{" and depth < 50:
            for _ in self._members("{", "}"):
                if self.peek() != '"':
                    raise self._malformed(self._at)
                key = self.value()
                self._take(":")
                if not depth and len(self.top) < MAX_LISTED:
                    self.top[key] = self.peek()
                yield from self.items(f"{place}.{key}" if depth else key, wanted, depth + 1)
        else:
            self.value()

    def _members(self, opening: str, end: str) -> Iterator[None]:
        """Stops before each member of an array or object."""
        self._take(opening)
        more = self.peek() != end or not self._take(end)
        while more:
            yield
            more = self._take("," + end) == ","

    def _take(self, marks: str) -> str:
        if not (mark := self.peek()) or mark not in marks:
            raise self._malformed(self._at)
        self._at += 1
        return mark

    def _read_on(self) -> bool:
        if (block := next(self._blocks, None)) is not None:
            self._line += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + block.decode(), 0
        return block is not None

    def _malformed(self, at: int) -> SourceError:
        line = self._line + self._text.count("\n", 0, at)
        return SourceError(
            f"{self._path}, line {line}: the JSON is broken or cut short here, or a record takes more than "
            f"{MAX_LINE_BYTES >> 20} MiB. Fetch or write the file again."
        )

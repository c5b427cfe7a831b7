"""Where the rows and cells of delimited text begin and end.

Arrow's parser takes any quoting, and merges rows where it is broken. So quotes are checked here first.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

import numpy as np

from quality_pipeline.errors import SettingNeeded, SourceError
from quality_pipeline.sources.places import File
from quality_pipeline.sources.text_stream import MAX_LINE_BYTES, count_lines, line_start, too_long

LINE_END = re.compile(rb"\r\n?|\n")
# As many as a spreadsheet can save. A wider row is refused, so it need not be split to its end.
MAX_CELLS = 16_384
_ESCAPE = re.compile(rb'\\(["\\\r\n])|"(")')


class Quoting:
    """Splits text by RFC 4180, but spaces may surround a quoted cell, and a quote in an unquoted cell is text.

    With the `escape` "backslash", that may also escape a quote and, within quotes, itself or a line end.
    """

    def __init__(self, delimiter: str, escape: str = "double") -> None:
        self._mark, self._backslash = delimiter.encode(), escape == "backslash"
        mark = re.escape(self._mark)
        pad = b"[%b]*+" % b" \t".replace(delimiter.encode(), b"")
        opened = rb'"(?:[^"\\]++|""|\\[\s\S]|\\\Z)*+' if self._backslash else rb'"(?:[^"]++|"")*+'
        quoted = opened + b'"'
        plain = rb'(?!%b")[^%b\r\n]*+' % (pad, mark)
        cell = rb"(?:%b%b%b|%b)" % (pad, quoted, pad, plain)
        self._cell = re.compile(rb"(?:%b(%b)%b|(%b))(?:(%b)|\r\n?|\n|\Z)" % (pad, quoted, pad, plain, mark))
        self._row = re.compile(rb"%b(?:%b%b)*+(?:\r\n?|\n)" % (cell, mark, cell))
        self._rows = re.compile(rb"(?:%b)*+" % self._row.pattern)
        self._open_row = re.compile(rb"(?:%b%b)*+(?:%b%b|%b\r?)\Z" % (cell, mark, pad, opened, cell))
        self._padded = re.compile(rb"(?<![^%b\r\n])%b(%b)%b" % (mark, pad, quoted, pad))
        bare = rb'(?<![^%b\r\n])([^%b\r\n]*?\\"[^%b\r\n]*)' % (mark, mark, mark)
        self._escaped = re.compile(self._padded.pattern + b"|" + bare)
        self._beside_quote = np.zeros(256, bool)
        self._beside_quote[list(b'"\r\n' + delimiter.encode())] = True

    def row(self, text: bytes, start: int) -> tuple[list[str], int] | None:
        """The cells of the row at `start`, and its end. None if its quotes are broken."""
        end = LINE_END.search(text, start)
        line = text[start : end.start() if end else None]
        if b'"' not in line and line.count(self._mark) < MAX_CELLS:
            return line.decode().split(self._mark.decode()), end.end() if end else len(text)
        cells = []
        while cell := self._cell.match(text, start):
            cells.append(self._content(cell).decode())
            start = cell.end()
            if not cell[3] or len(cells) > MAX_CELLS:
                return cells, start
        return None

    def _content(self, cell: re.Match[bytes]) -> bytes:
        if not cell[1]:
            return cell[2].replace(b'\\"', b'"') if self._backslash else cell[2]
        return _ESCAPE.sub(rb"\1\2", cell[1][1:-1]) if self._backslash else cell[1][1:-1].replace(b'""', b'"')

    def last_rows(self, chunk: bytes, count: int) -> list[int]:
        """Where the last `count` rows of a chunk start."""
        start = len(chunk)
        for _ in range(count + 1):
            start = max(chunk.rfind(b"\n", 0, start), 0)
        # A line end that any quote follows may be inside a cell.
        start = start + 1 if start and chunk.find(b'"', start) < 0 else 0
        return list(deque((row.start() for row in self._row.finditer(chunk, start)), count))

    def pad(self, chunk: bytes, width: int) -> bytes:
        """A chunk with empty cells added to its short rows."""

        def padded(row: bytes) -> bytes:
            text = row.rstrip(b"\r\n")
            marks = (self._padded.sub(b"", text) if b'"' in text else text).count(self._mark)
            return text + self._mark * (width - 1 - marks) + row[len(text) :]

        return b"".join(map(padded, self._row.findall(chunk) if b'"' in chunk else chunk.splitlines(keepends=True)))

    def lines_taken(self, chunk: bytes, rows: int) -> int:
        """How many lines the first `rows` rows of a chunk take."""
        last = next(islice(self._row.finditer(chunk), rows, None))
        return count_lines(chunk[: last.start()])

    def chunks(self, blocks: Iterable[bytes], path: File, line: int) -> Iterator[tuple[bytes, range]]:
        """Runs of whole rows, quoted by RFC 4180, each with its line numbers. `line` is the first."""
        rest = b""
        for block in blocks:
            text = rest + block
            # A final CR may be half of a CRLF.
            rows, end = self._whole_rows(text, line_start(text, len(text) - text.endswith(b"\r")))
            rest, first, line = text[end:], line, line + count_lines(rows)
            if rows:
                yield rows, range(first, line)
            if b'"' in rest and not self._open_row.match(rest):
                raise self._broken(path, line, rest)
            if len(rest) > MAX_LINE_BYTES:
                raise self._broken(path, line, rest) if b'"' in rest and LINE_END.search(rest) else too_long(path, line)
        if rest:
            rows, end = self._whole_rows(rest + b"\n", len(rest) + 1)
            if end <= len(rest):
                raise self._broken(path, line + count_lines(rows), rest[end:])
            yield rows, range(line, line + count_lines(rows))

    def _whole_rows(self, text: bytes, end: int) -> tuple[bytes, int]:
        """The rows that end by `end`, with no spaces around quotes, and how much of `text` they took."""
        if text.find(b'"', 0, end) < 0:
            return text[:end], end
        if self._backslash and text.find(b"\\", 0, end) >= 0:
            whole = self._matched(text, end)
            return self._escaped.sub(lambda cell: b'"%b"' % self._content(cell).replace(b'"', b'""'), whole), len(whole)
        codes = np.frombuffer(text, np.uint8, end)
        quotes = np.flatnonzero(codes == ord('"'))
        # Where every other quote starts a cell and the next one ends it, counting them is enough.
        if self._beside_quote[codes[quotes[::2] - 1]].all() and self._beside_quote[codes[quotes[1::2] + 1]].all():
            while (before := int(np.searchsorted(quotes, end))) % 2:
                end = line_start(text, quotes[before - 1])
            return text[:end], end
        whole = self._matched(text, end)
        return self._padded.sub(rb"\1", whole), len(whole)

    def _matched(self, text: bytes, end: int) -> bytes:
        rows = self._rows.match(text, 0, end)
        assert rows  # the pattern also matches nothing
        return rows[0]

    def _broken(self, path: File, line: int, text: bytes) -> SourceError:
        """The error for the row at the start of `text`."""
        fault = f"{path}, line {line}: a quote is not closed, or text follows the closing quote."
        escaped = quoting(self._mark.decode(), "backslash")._row.match(text + b"\n")
        if not self._backslash and escaped and b'\\"' in escaped[0]:
            fix = "If a backslash escapes the quotes, as Spark and MySQL write them, set `read.escape: backslash`."
            return SettingNeeded(f"{fault} {fix}", escape="backslash")
        return SettingNeeded(
            f'{fault} Put the whole cell in quotes, and write each quote inside it as "". '
            f"If the separator is not {self._mark.decode()!r}, give `read.delimiter`."
        )


quoting = cache(Quoting)

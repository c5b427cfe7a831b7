"""Where the rows and cells of delimited text begin and end.

Arrow's parser takes any quoting, and merges rows where it is broken. So quotes are checked here first.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from quality_pipeline.errors import SourceError
from quality_pipeline.sources.text_stream import MAX_LINE_BYTES, count_lines, too_long

LINE_END = re.compile(rb"\r\n?|\n")
# As many as a spreadsheet can save. A wider row is refused, so it need not be split to its end.
MAX_CELLS = 16_384


class Quoting:
    """Splits text by RFC 4180, but spaces may surround a quoted cell, and a quote in an unquoted cell is text."""

    def __init__(self, delimiter: str) -> None:
        mark = re.escape(delimiter.encode())
        pad = b"[%b]*+" % b" \t".replace(delimiter.encode(), b"")
        quoted = rb'"(?:[^"]++|"")*+"'
        plain = rb'(?!%b")[^%b\r\n]*+' % (pad, mark)
        cell = rb"(?:%b%b%b|%b)" % (pad, quoted, pad, plain)
        self._cell = re.compile(rb"(?:%b(%b)%b|(%b))(?:(%b)|\r\n?|\n|\Z)" % (pad, quoted, pad, plain, mark))
        self._row = re.compile(rb"%b(?:%b%b)*+(?:\r\n?|\n)" % (cell, mark, cell))
        self._rows = re.compile(rb"(?:%b)*+" % self._row.pattern)
        self._open_row = re.compile(rb'(?:%b%b)*+(?:%b"(?:[^"]++|"")*+|%b\r?)\Z' % (cell, mark, pad, cell))
        self._padded = re.compile(rb"(?<![^%b\r\n])%b(%b)%b" % (mark, pad, quoted, pad))
        self._beside_quote = np.zeros(256, bool)
        self._beside_quote[list(b'"\r\n' + delimiter.encode())] = True

    def row(self, text: bytes, start: int) -> tuple[list[str], int] | None:
        """The cells of the row at `start`, and its end. None if its quotes are broken."""
        cells = []
        while cell := self._cell.match(text, start):
            cells.append((cell[1][1:-1].replace(b'""', b'"') if cell[1] else cell[2]).decode())
            start = cell.end()
            if not cell[3] or len(cells) > MAX_CELLS:
                return cells, start
        return None

    def lines_taken(self, chunk: bytes, rows: int) -> int:
        """How many lines the first `rows` rows of a chunk take."""
        last = next(islice(self._row.finditer(chunk), rows, None))
        return count_lines(chunk[: last.start()])

    def chunks(self, blocks: Iterable[bytes], path: Path, line: int) -> Iterator[tuple[bytes, range]]:
        """Runs of whole, well-quoted rows, each with its line numbers. `line` is the first."""
        rest = b""
        for block in blocks:
            text = rest + block
            # A final CR may be half of a CRLF.
            rows, end = self._whole_rows(text, max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1)
            rest, first, line = text[end:], line, line + count_lines(rows)
            if rows:
                yield rows, range(first, line)
            if b'"' in rest and not self._open_row.match(rest):
                raise _broken(path, line)
            if len(rest) > MAX_LINE_BYTES:
                raise _broken(path, line) if b'"' in rest and LINE_END.search(rest) else too_long(path, line)
        if rest:
            rows, end = self._whole_rows(rest + b"\n", len(rest) + 1)
            if end <= len(rest):
                raise _broken(path, line + count_lines(rows))
            yield rows, range(line, line + count_lines(rows))

    def _whole_rows(self, text: bytes, end: int) -> tuple[bytes, int]:
        """The rows that end by `end`, with no spaces around quotes, and how much of `text` they took."""
        if text.find(b'"', 0, end) < 0:
            return text[:end], end
        codes = np.frombuffer(text, np.uint8, end)
        quotes = np.flatnonzero(codes == ord('"'))
        # Where every other quote starts a cell and the next one ends it, counting them is enough.
        if self._beside_quote[codes[quotes[::2] - 1]].all() and self._beside_quote[codes[quotes[1::2] + 1]].all():
            while (before := int(np.searchsorted(quotes, end))) % 2:
                end = max(text.rfind(mark, 0, quotes[before - 1]) for mark in (b"\n", b"\r")) + 1
            return text[:end], end
        rows = self._rows.match(text, 0, end)
        assert rows  # the pattern also matches nothing
        return self._padded.sub(rb"\1", rows[0]), rows.end()


quoting = cache(Quoting)


def _broken(path: Path, line: int) -> SourceError:
    return SourceError(
        f"{path}, line {line}: a quote is not closed, or text follows the closing quote. "
        'Put the whole cell in quotes, and write each quote inside it as "".'
    )

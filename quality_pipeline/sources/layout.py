"""How one delimited file is laid out: its separator, its header, and the width of its rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.errors import SourceError
from quality_pipeline.sources.header import SAMPLED_ROWS, SEARCHED_ROWS, Header, HeaderSearch, no_header, used_width
from quality_pipeline.sources.places import File
from quality_pipeline.sources.quoting import LINE_END, Quoting, quoting
from quality_pipeline.sources.text_stream import (
    MAX_LINE_BYTES,
    blocks,
    count_lines,
    line_start,
    too_long,
    wrong_encoding,
)

DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """How to parse one delimited file. Its data start at byte `start`, on `first_line`, with `width` cells a row."""

    path: File
    delimiter: str
    header_line: int
    header_cells: Sequence[str]
    header: Header
    width: int
    start: int
    first_line: int


def find_layout(path: File, contract: Contract, search: HeaderSearch) -> Layout:
    options = contract.read
    head, delimiters, first = _opening(path, options)
    starts: list[int] = []
    best: tuple[tuple[int, ...], int, str, list[list[str]], int] | None = None
    # Each line is tried afresh, as a title may hold a quote that never closes.
    for line, at in enumerate(islice(_line_starts(head), options.header_row or SEARCHED_ROWS), 1):
        starts.append(at)
        if line < (options.header_row or first):
            continue
        for delimiter in delimiters:
            found = list(islice(_rows(head, at, quoting(delimiter, options.escape)), search.height))
            rows = [cells for cells, _ in found if cells]
            rank = search.rank(rows, line) if len(rows) == search.height else ()
            if rank and (not best or rank > best[0]):
                best = (rank, line, delimiter, rows, found[-1][1])
        if best and search.is_certain(best[0]):
            break
    if not best or not any(map(used_width, best[3])):
        if not head.strip():
            raise SourceError(f"{path} is empty: it has no header.")
        list(quoting(delimiters[0], options.escape).chunks([head], path, 1))
        raise no_header(path, options.header_row)
    rank, line, delimiter, rows, start = best
    split, cells = quoting(delimiter, options.escape), search.merged(rows)
    if not rank[0] and not options.header_row:
        # Nothing shows that the lines above are titles, so they may not be passed over for their broken quotes.
        list(split.chunks([head[: starts[line - 1]]], path, 1))
    if any("\0" in cell for cell in cells):
        raise wrong_encoding(path, line, options.encoding)
    above = [(split.row(head, at) or ([], 0))[0] for at in starts[: line - 1]]
    below = [row for row, _ in islice(_rows(head, start, split), SAMPLED_ROWS) if used_width(row)]
    header = search.header(above, cells, below, lambda at: f"{path}, line {at}")
    width = max(_width(cells, below), len(cells) if options.short_rows == "pad" else 0)
    return Layout(path, delimiter, line, rows[0], header, width, start, count_lines(head[:start]) + 1)


def first_rows(path: File, options: ReadOptions) -> Iterator[list[list[str]]]:
    """The file's first rows, under each separator that it may have."""
    head, delimiters, first = _opening(path, options)
    *_, start = islice(_line_starts(head), options.header_row or first)
    for delimiter in delimiters:
        rows = _rows(head, start, quoting(delimiter, options.escape))
        yield [cells for cells, _ in islice(rows, SEARCHED_ROWS + SAMPLED_ROWS)]


def _opening(path: File, options: ReadOptions) -> tuple[bytes, str, int]:
    """The start of the file, the separators that it may have, and the first line that may be its header."""
    head = _head(path, options.encoding, (options.header_row or SEARCHED_ROWS) + SAMPLED_ROWS)
    declared = _SEP_LINE.match(head)
    usual = "\t" if path.name.lower().removesuffix(".gz").endswith((".tsv", ".tab")) else ","
    delimiters = options.delimiter or (declared[1].decode() if declared else usual + DELIMITERS.replace(usual, ""))
    absent = [mark for mark in delimiters if mark.encode() not in head]  # these all split alike, so one is enough
    return head, "".join(mark for mark in delimiters if mark not in absent[1:]), 2 if declared else 1


def _head(path: File, encoding: str | None, lines: int) -> bytes:
    """The start of the file, up to a line end."""
    head = b""
    with closing(blocks(path, encoding, peeking=True)) as stream:
        for block in stream:
            head += block
            if (found := count_lines(head)) > lines or len(head) > MAX_LINE_BYTES:
                if not found:
                    raise too_long(path, 1)
                return head[: line_start(head, len(head) - head.endswith(b"\r"))]
    return head


def _line_starts(head: bytes) -> Iterator[int]:
    return chain([0], (end.end() for end in LINE_END.finditer(head)))


def _rows(head: bytes, start: int, split: Quoting) -> Iterator[tuple[list[str], int]]:
    """The rows from byte `start` on, each with its end. A line with broken quotes gives no cells."""
    while start < len(head):
        cells, start = split.row(head, start) or ([], end.end() if (end := LINE_END.search(head, start)) else len(head))
        yield cells, start


def _width(header: Sequence[str], below: list[list[str]]) -> int:
    """A separator may end the header, all rows, or both. At the end of only some rows it means shifted cells."""
    named = used_width(header)
    for width, rows in Counter(map(len, below)).most_common(1):
        if named <= width <= len(header):
            return width
        if width > len(header) and rows > len(below) / 2 and all(used_width(row) <= named for row in below):
            return width
    return len(header)

"""CSV and TSV files, parsed by Arrow a chunk at a time on several threads."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import SettingNeeded, SourceError
from quality_pipeline.names import NameMap
from quality_pipeline.sources.cells import (
    TextTable,
    batched,
    filled,
    integers,
    joined,
    normalize,
    normalized_sql,
    strings,
)
from quality_pipeline.sources.footer import TAIL_ROWS, data_end, may_end_footer
from quality_pipeline.sources.header import HeaderSearch, unnamed_cell
from quality_pipeline.sources.layout import Layout, find_layout
from quality_pipeline.sources.paths import file_list
from quality_pipeline.sources.places import File
from quality_pipeline.sources.quoting import LINE_END, quoting
from quality_pipeline.sources.rows import LINE, Rows
from quality_pipeline.sources.text_stream import MAX_LINE_BYTES, blocks, count_lines, line_start


@dataclass(frozen=True)
class Chunk:
    """Whole rows of one file, which take these `lines`."""

    label: str
    layout: Layout
    text: bytes
    lines: range

    @property
    def size(self) -> int:
        """About how many bytes it takes once it is split. Arrow makes a whole row of cells of each blank line."""
        return max(len(self.text), len(self.lines) * self.layout.width)

    @property
    def form(self) -> object:
        """Equal for chunks that can be split as one text. An LF would join a CR, and Arrow drops a leading BOM."""
        layout = self.layout
        alone = self.text.startswith((b"\n", codecs.BOM_UTF8)) and (self.label, self.lines)
        return layout.delimiter, layout.width, layout.header.names, layout.header_cells, alone


def read(engine: DuckDB, files: Mapping[str, File], contract: Contract) -> Rows:
    search, size = HeaderSearch(contract), engine.thresholds.batch_bytes
    layouts = {label: find_layout(path, contract, search) for label, path in files.items()}
    table = TextTable(files, {each.path: each.header.names.values() for each in layouts.values()}, LINE, contract)

    def batch(run: list[Chunk]) -> pa.RecordBatch:
        return joined([_batch(list(alike), table, contract.read) for _, alike in groupby(run, attrgetter("form"))])

    chunks = (
        Chunk(label, layout, text, lines)
        for label, layout in layouts.items()
        for text, lines in _chunks(layout, contract, size)
    )
    return Rows(
        engine,
        table.stream(engine, (partial(batch, run) for run in _runs(chunks, size))),
        text=frozenset(table.names),
        origin=None if table.has_path_columns else _origin(list(layouts.values()), contract),
        delimiters={label: layout.delimiter for label, layout in layouts.items()},
        once=True,
    )


def _runs(chunks: Iterable[Chunk], size: int) -> Iterator[list[Chunk]]:
    """Small chunks together. Those before a fault come before it, as they may have an earlier one."""
    faults: list[SourceError] = []

    def until_fault() -> Iterator[Chunk]:
        try:
            yield from chunks
        except SourceError as error:
            faults.append(error)

    yield from batched(until_fault(), attrgetter("size"), size // 2)
    if faults:
        raise faults[0]


def _batch(chunks: Sequence[Chunk], table: TextTable, read: ReadOptions) -> pa.RecordBatch:
    """The rows of chunks of one form. They are split as one text, which is quicker for small files."""
    firsts = np.cumsum([0, *(len(chunk.lines) for chunk in chunks)])
    try:
        columns, lines = _parse(b"".join(chunk.text for chunk in chunks), range(firsts[-1]), chunks[0].layout, read)
    except SourceError:
        for chunk in chunks:  # to name the file and its line
            _parse(chunk.text, chunk.lines, chunk.layout, read)
        raise
    counted = np.frombuffer(lines.buffers()[1], np.int64, len(lines))
    rows = np.diff(np.searchsorted(counted, firsts))
    positions = counted + np.repeat([chunk.lines.start for chunk in chunks] - firsts[:-1], rows)
    files = [(chunk.label, count) for chunk, count in zip(chunks, rows.tolist(), strict=True)]
    return table.batch(columns, files, integers(positions))


def _chunks(layout: Layout, contract: Contract, size: int) -> Iterator[tuple[bytes, range]]:
    def body() -> Iterator[bytes]:
        skip = layout.start
        for block in blocks(layout.path, contract.read.encoding, size):
            yield block[skip:]
            skip = max(skip - len(block), 0)

    split = quoting(layout.delimiter).chunks
    chunks = quoting(layout.delimiter, contract.read.escape).chunks(body(), layout.path, layout.first_line)
    for chunk, lines in _without_footer(chunks, layout, contract):
        if len(lines) * layout.width <= 2 * size:
            yield chunk, lines
        else:  # Arrow makes a whole row of cells of each blank line
            step = size // layout.width + 1
            yield from split((chunk[at : at + step] for at in range(0, len(chunk), step)), layout.path, lines.start)


def _without_footer(
    chunks: Iterable[tuple[bytes, range]], layout: Layout, contract: Contract
) -> Iterator[tuple[bytes, range]]:
    """Each chunk is held back until enough rows have followed it, so that the last one has all of the footer."""
    split, blank = quoting(layout.delimiter), b" \t\r\n" + layout.delimiter.encode()
    footer = 2 * (contract.read.footer_rows or 0)  # its rows may have blank ones between them
    wanted = TAIL_ROWS + footer
    held, span = b"", range(layout.first_line, layout.first_line)
    for chunk, lines in chunks:
        filled = len(lines) - count_lines(chunk[_text_end(chunk, blank) :])
        enough = filled > wanted or (filled > footer and 2 * len(chunk) > len(held))
        if held and (enough or len(held) > MAX_LINE_BYTES):
            yield held, span
            held, span = b"", lines
        held, span = held + chunk, range(span.start, lines.stop)
    end = _text_end(held, blank)
    last = split.row(held, line_start(held, end))
    if end and (contract.read.footer_rows or not last or may_end_footer(layout.header.cells_of(last[0]))):
        closing = LINE_END.search(held, end)
        starts = split.last_rows(held[: closing.end()] if closing else held, wanted)
        tail = [(split.row(held, start) or ([], 0))[0] for start in starts]

        def place(row: int) -> str:
            return f"{layout.path}, line {span.start + count_lines(held[: starts[row]])}"

        whole = span.start == layout.first_line and not starts[0]
        if (rows := data_end(tail, layout.header, contract, place, whole=whole)) < len(starts):
            held = held[: starts[rows]]
            span = range(span.start, span.start + count_lines(held))
    if held:
        yield held, span


def _text_end(chunk: bytes, blank: bytes) -> int:
    """Where the blanks at the end of a chunk begin. Stripping all of a chunk would copy it."""
    ending = chunk[-4096:]
    kept = len(ending.rstrip(blank))
    return len(chunk) - len(ending) + kept if kept else len(chunk.rstrip(blank))


def _parse(chunk: bytes, lines: range, layout: Layout, read: ReadOptions) -> tuple[NameMap[pa.Array], pa.Array]:
    """The chunk's columns, and the line on which each row starts."""
    chunk = quoting(layout.delimiter).pad(chunk, layout.width) if read.short_rows == "pad" else chunk
    skipped: list[int] = []
    ragged: list[csv.InvalidRow] = []

    def on_invalid_row(row: csv.InvalidRow) -> str:
        if row.text.replace(layout.delimiter, "").replace('""', "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    texts = dict.fromkeys(map(str, range(layout.width)), pa.string())
    try:
        table = csv.read_csv(
            pa.py_buffer(chunk),
            csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1, column_names=list(texts)),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_invalid_row,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=texts),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        line = lines[0] + quoting(layout.delimiter).lines_taken(chunk, ragged[0].number - 1)
        raise _ragged(layout, line, ragged[0].actual_columns, last=line == lines[-1]) from None
    raw = [column.chunk(0) if len(column) else strings([]) for column in table.columns]
    positions = integers(_first_lines(raw, skipped, lines))
    cells = [normalize(column, read.trim) for column in raw]
    for position in sorted(set(range(layout.width)) - layout.header.names.keys()):
        if stray := positions.filter(normalize(cells[position], trim=True).is_valid()):
            raise unnamed_cell(f"{layout.path}, line {stray[0]}", position)
    _refuse_second_header(raw, positions, layout)
    if (kept := filled(cells)) is not None:
        if layout.width == 1 and b'""' in chunk:
            kept = pc.or_(kept, _quoted_blanks(chunk, lines, positions))
        cells, positions = [column.filter(kept) for column in cells], positions.filter(kept)
    return NameMap((name, cells[position]) for position, name in layout.header.names.items()), positions


def _first_lines(columns: list[pa.Array], skipped: list[int], lines: range) -> np.ndarray:
    rows = len(columns[0])
    starts = np.arange(lines.start, lines.start + rows + len(skipped))
    starts = np.delete(starts, skipped) if skipped else starts
    if rows + len(skipped) < len(lines):
        for column in columns:
            if np.frombuffer(column.buffers()[2] or b"", np.uint8).min(initial=255) <= ord("\r"):
                breaks = pc.count_substring_regex(column, r"\r\n?|\n")
                starts[1:] += np.cumsum(np.frombuffer(breaks.buffers()[1], np.int32, rows))[:-1]
    return starts


def _quoted_blanks(chunk: bytes, lines: range, positions: pa.Array) -> pa.Array:
    """A file of one column tells a missing value from a blank line by writing it as two quotes."""
    quoted = [line for line, text in zip(lines, chunk.splitlines(), strict=True) if text == b'""']
    return pc.is_in(positions, integers(quoted))


def _refuse_second_header(columns: list[pa.Array], positions: pa.Array, layout: Layout) -> None:
    """Files that were joined end to end repeat the header. Its first cell may hold a BOM."""
    if len(layout.header.names) < 2 or max(layout.header.names) >= len(layout.header_cells):
        return
    for position in reversed(layout.header.names):
        pattern = strings([layout.header_cells[position]])[0]
        same = pc.equal(columns[position] if position else pc.utf8_ltrim(columns[0], "\ufeff"), pattern)
        if not same.true_count:
            return
        columns, positions = [column.filter(same) for column in columns], positions.filter(same)
    raise SourceError(f"{layout.path}, line {positions[0]}: the header is repeated here. Remove this line.")


def _ragged(layout: Layout, line: int, cells: int, *, last: bool) -> SourceError:
    short = "If its last cells are just left out, set `read.short_rows: pad`; for a note below the data, `footer_rows`."
    # A lone cell is as likely a heading, and a short last line a file that was cut off.
    left_out = cells < layout.width and not last and (cells > 1 or layout.width == 2)
    return SettingNeeded(
        f"{layout.path}, line {line}: expected {layout.width} cells, as under the header on line {layout.header_line}, "
        f"but found {cells}. {short if cells < layout.width else 'Quote cells that hold a separator.'} If the "
        f"separator is not {layout.delimiter!r} or the header is elsewhere, give `read.delimiter` or `header_row`.",
        **({"short_rows": "pad"} if left_out else {}),
    )


def _origin(layouts: list[Layout], contract: Contract) -> str | None:
    """SQL by which a user can read the same rows with DuckDB alone, if one `read_csv` call can."""
    first = layouts[0]
    shapes = {(each.delimiter, each.first_line, tuple(each.header.names.items()), each.width) for each in layouts}
    read = contract.read
    if len(shapes) > 1 or read.encoding not in (None, "utf-8") or read.footer_rows or read.escape != "double":
        return None
    names = (first.header.names.get(position, f"_unnamed_{position + 1}") for position in range(first.width))
    columns = ", ".join(f"{DUCKDB.text(name)}: 'VARCHAR'" for name in names)
    scan = (
        f"read_csv({file_list(each.path for each in layouts)}, auto_detect = false, strict_mode = false, "
        f"null_padding = true, parallel = false, skip = {first.first_line - 1}, "
        f"delim = {DUCKDB.text(first.delimiter)}, "
        f"quote = '\"', escape = '\"', header = false, hive_partitioning = false, columns = {{{columns}}})"
    )
    return f"(FROM {normalized_sql(scan, contract.read.trim)} WHERE concat(*COLUMNS(*)) <> '')"

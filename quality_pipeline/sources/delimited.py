"""CSV and TSV files, parsed by Arrow a chunk at a time on several threads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from quality_pipeline.contracts.model import Contract
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.threads import in_order
from quality_pipeline.errors import SettingNeeded, SourceError
from quality_pipeline.names import NameMap
from quality_pipeline.sources.cells import TextTable, filled, integers, normalize, normalized_sql, strings
from quality_pipeline.sources.header import HeaderSearch, shared_columns, unnamed_cell
from quality_pipeline.sources.layout import Layout, find_layout
from quality_pipeline.sources.paths import file_list
from quality_pipeline.sources.quoting import quoting
from quality_pipeline.sources.rows import LINE, Rows
from quality_pipeline.sources.text_stream import BLOCK_BYTES, blocks


def read(engine: DuckDB, files: Mapping[str, Path], contract: Contract) -> Rows:
    search = HeaderSearch(contract)
    layouts = {label: find_layout(path, contract, search) for label, path in files.items()}
    names = shared_columns({layout.path: layout.names.values() for layout in layouts.values()}, contract)
    table = TextTable(names, LINE, len(files))

    def batch(label: str, chunk: bytes, lines: range) -> pa.RecordBatch:
        columns, positions = _parse(chunk, lines, layouts[label], contract.read.trim)
        return table.batch(columns, label, positions)

    jobs = (
        partial(batch, label, chunk, lines)
        for label, layout in layouts.items()
        for chunk, lines in _chunks(layout, contract.read.encoding)
    )
    return Rows(
        engine,
        table.feed(engine, in_order(jobs)),
        text=frozenset(names),
        origin=_origin(list(layouts.values()), contract),
        delimiters={label: layout.delimiter for label, layout in layouts.items()},
        once=True,
    )


def _chunks(layout: Layout, encoding: str | None) -> Iterator[tuple[bytes, range]]:
    def body() -> Iterator[bytes]:
        skip = layout.start
        for block in blocks(layout.path, encoding):
            yield block[skip:]
            skip = max(skip - len(block), 0)

    split = quoting(layout.delimiter).chunks
    for chunk, lines in split(body(), layout.path, layout.first_line):
        if len(lines) * layout.width <= 2 * BLOCK_BYTES:
            yield chunk, lines
        else:  # Arrow makes a whole row of cells of each blank line
            step = BLOCK_BYTES // layout.width
            yield from split((chunk[at : at + step] for at in range(0, len(chunk), step)), layout.path, lines.start)


def _parse(chunk: bytes, lines: range, layout: Layout, trim: bool) -> tuple[NameMap[pa.Array], pa.Array]:
    """The chunk's columns, and the line on which each row starts."""
    skipped: list[int] = []
    ragged: list[csv.InvalidRow] = []

    def on_invalid_row(row: csv.InvalidRow) -> str:
        if row.text.replace(layout.delimiter, "").replace('""', "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    try:
        table = csv.read_csv(
            pa.py_buffer(chunk),
            csv.ReadOptions(
                use_threads=False, block_size=len(chunk) + 1, column_names=list(map(str, range(layout.width)))
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_invalid_row,
            ),
            csv.ConvertOptions(check_utf8=False, default_column_type=pa.string()),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        line = lines[0] + quoting(layout.delimiter).lines_taken(chunk, ragged[0].number - 1)
        raise _ragged(layout, line, ragged[0].actual_columns) from None
    raw = [column.chunk(0) if len(column) else strings([]) for column in table.columns]
    positions = integers(_first_lines(raw, skipped, lines))
    cells = [normalize(column, trim) for column in raw]
    for position in sorted(set(range(layout.width)) - layout.names.keys()):
        if stray := positions.filter(normalize(cells[position], trim=True).is_valid()):
            raise unnamed_cell(f"{layout.path}, line {stray[0]}", position)
    _refuse_second_header(raw, positions, layout)
    if (kept := filled(cells)) is not None:
        if layout.width == 1 and b'""' in chunk:
            kept = pc.or_(kept, _quoted_blanks(chunk, lines, positions))
        cells, positions = [column.filter(kept) for column in cells], positions.filter(kept)
    return NameMap((name, cells[position]) for position, name in layout.names.items()), positions


def _first_lines(columns: list[pa.Array], skipped: list[int], lines: range) -> np.ndarray:
    rows = len(columns[0])
    starts = np.delete(np.arange(lines.start, lines.start + rows + len(skipped)), skipped)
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
    if len(layout.names) < 2:
        return
    for position in reversed(layout.names):
        pattern = strings([layout.header[position]])[0]
        same = pc.equal(columns[position] if position else pc.utf8_ltrim(columns[0], "\ufeff"), pattern)
        if not same.true_count:
            return
        columns, positions = [column.filter(same) for column in columns], positions.filter(same)
    raise SourceError(f"{layout.path}, line {positions[0]}: the header is repeated here. Remove this line.")


def _ragged(layout: Layout, line: int, cells: int) -> SourceError:
    fix = "Add the missing cells, or remove the line." if cells < layout.width else "Quote cells that hold a separator."
    return SettingNeeded(
        f"{layout.path}, line {line}: expected {layout.width} cells, as under the header on line "
        f"{layout.header_line}, but found {cells}. {fix} If the separator is not {layout.delimiter!r} or the header "
        "is on another line, give `read.delimiter` or `read.header_row`."
    )


def _origin(layouts: list[Layout], contract: Contract) -> str | None:
    """SQL by which a user can read the same rows with DuckDB alone, if one `read_csv` call can."""
    first = layouts[0]
    shapes = {(each.delimiter, each.header_line, tuple(each.names.items()), each.width) for each in layouts}
    if len(shapes) > 1 or contract.read.encoding not in (None, "utf-8"):
        return None
    names = (first.names.get(position, f"_unnamed_{position + 1}") for position in range(first.width))
    columns = ", ".join(f"{DUCKDB.text(name)}: 'VARCHAR'" for name in names)
    scan = (
        f"read_csv({file_list(each.path for each in layouts)}, auto_detect = false, strict_mode = false, "
        f"null_padding = true, parallel = false, skip = {first.first_line - 1}, "
        f"delim = {DUCKDB.text(first.delimiter)}, "
        f"quote = '\"', escape = '\"', header = false, hive_partitioning = false, columns = {{{columns}}})"
    )
    return f"(FROM {normalized_sql(scan, contract.read.trim)} WHERE concat(*COLUMNS(*)) <> '')"

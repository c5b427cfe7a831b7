"""One sheet of each xlsx workbook, streamed by openpyxl, which keeps every digit and cells such as #DIV/0!."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa

from quality_pipeline.contracts.model import ColumnSpec, Contract
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import FLOAT
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import QualityPipelineError, SettingNeeded, SourceError, did_you_mean, import_extra
from quality_pipeline.names import NameMap, same_name
from quality_pipeline.sources.cells import TextTable, batched, decimal_marks, integers, normalize, strings
from quality_pipeline.sources.footer import TAIL_ROWS, data_end
from quality_pipeline.sources.header import (
    SAMPLED_ROWS,
    SEARCHED_ROWS,
    Header,
    HeaderSearch,
    no_header,
    unnamed_cell,
    used_width,
)
from quality_pipeline.sources.places import File
from quality_pipeline.sources.rows import ROW, Rows

MAX_UNPACKED_BYTES = 2 << 30
# Sheets are streamed. The other parts, such as the table of distinct texts, are held in memory.
MAX_HELD_BYTES = 256 << 20
MAX_ROWS = 1 << 20
_NOTES_TITLE = re.compile(r"(?i)\W*(notes?|read ?me|about|info(rmation)?|cover( sheet)?|contents|legend|meta ?data)\W*")


@dataclass(frozen=True)
class _Sheet:
    """The sheet of a workbook that is read, and where its data start."""

    path: File
    title: str
    first_row: int
    header: Header

    def place(self, row: int) -> str:
        return f"{self.path}, sheet `{self.title}`, row {row}"


def read(engine: DuckDB, files: Mapping[str, File], contract: Contract) -> Rows:
    """Opening a workbook parses all of its texts, so the first stays open from its header to its rows."""
    sheets, first = dict[str, _Sheet](), next(iter(files))
    with ExitStack() as stack:
        kept = stack.enter_context(_opened(files[first]))
        for label, path in files.items():
            with nullcontext(kept) if label == first else _opened(path) as book:
                sheets[label] = _find_sheet(book, path, contract)
        table = TextTable(files, {sheet.path: sheet.header.names.values() for sheet in sheets.values()}, ROW, contract)
        closing_kept = stack.pop_all()

    def batches() -> Iterator[pa.RecordBatch]:
        with closing_kept:
            yield from _batches(table, first, kept, sheets.pop(first), contract)
        for label, sheet in sheets.items():
            with _opened(sheet.path) as book:
                yield from _batches(table, label, book, sheet, contract)

    return Rows(engine, table.feed(engine, batches()), text=frozenset(table.names), iso_dates=True, once=True)


@contextmanager
def _opened(path: File, *, results: bool = True) -> Iterator[Any]:
    openpyxl = import_extra("openpyxl", "excel")
    # openpyxl warns of each feature that it would lose on saving, and may quote cells as it does.
    warnings.filterwarnings("ignore", module=r"openpyxl\.")
    try:
        with path.open("rb") as file:
            _refuse_large(path, zipfile.ZipFile(file).infolist())
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)) as book:
                yield book
    except QualityPipelineError:
        raise
    except PermissionError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror}.") from None
    except Exception as error:  # damaged XML surfaces as almost any exception
        raise SourceError(
            f"{path} is damaged, has a password, or is not an xlsx workbook ({type(error).__name__}). "
            "Open it and save it again as .xlsx, or as CSV."
        ) from None


def _refuse_large(path: File, parts: Sequence[zipfile.ZipInfo]) -> None:
    held = [part for part in parts if part.filename.endswith(".xml") and "/worksheets/" not in part.filename]
    held = [part for part in held if "pivotCache" not in part.filename and "calcChain" not in part.filename]
    for what, some, limit in (("its parts", parts, MAX_UNPACKED_BYTES), ("its texts and styles", held, MAX_HELD_BYTES)):
        if sum(part.file_size for part in some) > limit:
            raise SourceError(f"{path}: {what} unpack to more than {limit >> 20:,} MiB. Save the sheet as CSV.")


def first_sheet_rows(path: File, options: ReadOptions) -> dict[str, list[list[str]]]:
    """The first rows of the declared sheet, or else of each visible one that is not blank."""
    with _opened(path) as book:
        return _heads(book, path, options)


def _heads(book: Any, path: File, options: ReadOptions) -> dict[str, list[list[str]]]:
    wanted, declared, height = options.sheet, options.header_row, options.header_rows or 1
    heads = {}
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is None:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    elif not (sheets := [sheet for sheet in book.worksheets if same_name(sheet.title, wanted)]):
        raise SourceError(f"{path} has no sheet `{wanted}`. {did_you_mean(wanted, titles)}")
    for sheet in sheets:
        rows = islice(_rows(sheet, declared or 1), (0 if declared else SEARCHED_ROWS) + height + SAMPLED_ROWS)
        heads[sheet.title] = [[_cell_text(cell) for cell in cells] for _, cells in rows]
    return {title: head for title, head in heads.items() if any(map(used_width, head))}


def is_notes(title: str, head: Sequence[Sequence[str]]) -> bool:
    """Whether a sheet has prose, and hardly a row with several cells."""
    rows = [cells for row in head if (cells := [cell for cell in row if cell.strip()])]
    several = sum(len(cells) > 1 for cells in rows)
    if _NOTES_TITLE.fullmatch(title):
        return several <= len(rows) / 2 or (max(map(len, rows)) < 3 and several < len(rows))
    return several < 2 and len(rows[0]) == 1 and len(rows[0][0].split()) > 3


def _find_sheet(book: Any, path: File, contract: Contract) -> _Sheet:
    """The declared sheet, or else the visible one that has most of the contract's columns."""
    search, declared = HeaderSearch(contract), contract.read.header_row
    candidates = []
    for title, head in _heads(book, path, contract.read).items():
        starts = range(min(1 if declared else SEARCHED_ROWS, len(head) - search.height + 1))
        rank, top = max(((search.rank(head[at : at + search.height], at), at) for at in starts), default=((), 0))
        if rank and any(map(used_width, head[top : top + search.height])):
            candidates.append(((rank[0], not is_notes(title, head)), title, top, head))
    if not candidates:
        raise no_header(path, declared)
    most = max(matches for matches, *_ in candidates)
    (_, title, top, head), *rivals = (candidate for candidate in candidates if candidate[0] == most)
    if rivals and most[0]:
        raise SettingNeeded(
            f"{path}: the sheets `{title}` and `{rivals[0][1]}` both have the contract's columns. "
            "Say which to read, with `read.sheet`."
        )
    end, skipped = top + search.height, [[""]] * ((declared or 1) - 1)
    cells, below = search.merged(head[top:end]), head[end : end + SAMPLED_ROWS]
    header = search.header(skipped + head[:top], cells, below, lambda row: f"{path}, sheet `{title}`, row {row}")
    return _Sheet(path, title, len(skipped) + end + 1, header)


def _rows(sheet: Any, first: int) -> Iterator[tuple[int, Sequence[Any]]]:
    # Some writers state too small a size, and openpyxl would stop there.
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise ValueError("more rows than a sheet can have")
        if number >= first:
            yield number, cells


def _batches(table: TextTable, label: str, book: Any, sheet: _Sheet, contract: Contract) -> Iterator[pa.RecordBatch]:
    for run in batched(_data_rows(book, sheet, contract), lambda row: sum(len(cell) + 16 for cell in row[1])):
        numbers, rows = zip(*run, strict=True)
        columns = (normalize(strings(cells), contract.read.trim) for cells in zip(*rows, strict=True))
        named = NameMap(zip(sheet.header.names.values(), columns, strict=True))
        yield table.batch(named, [(label, len(run))], integers(numbers))


def _data_rows(book: Any, sheet: _Sheet, contract: Contract) -> Iterator[tuple[int, list[str]]]:
    """The named cells of each row that is not blank, up to the footer."""
    held: deque[tuple[int, list[str]]] = deque()
    names, whole = sheet.header.names, True

    def named(number: int, cells: list[str]) -> tuple[int, list[str]]:
        for position, cell in enumerate(cells):
            if position not in names and cell.strip():
                raise unnamed_cell(sheet.place(number), position)
        return number, [cells[position] if position < len(cells) else "" for position in names]

    for row in _text_rows(book, sheet, contract):
        held.append(row)
        if len(held) > TAIL_ROWS + (contract.read.footer_rows or 0):
            whole = False
            yield named(*held.popleft())
    tail: list[tuple[int, list[str]]] = []
    for number, cells in held:
        tail += [(number - 1, [])] * bool(tail and tail[-1][0] < number - 1) + [(number, cells)]
    end = data_end(
        [cells for _, cells in tail], sheet.header, contract, lambda at: sheet.place(tail[at][0]), whole=whole
    )
    yield from (named(number, cells) for number, cells in tail[:end] if cells)


def _text_rows(book: Any, sheet: _Sheet, contract: Contract) -> Iterator[tuple[int, list[str]]]:
    marks, specs = decimal_marks(contract), NameMap(contract.columns)
    styles = {at: (marks.get(name, "."), specs.get(name)) for at, name in sheet.header.names.items()}
    with closing(_formulas(sheet)) as formulas:
        for number, cells in _rows(book[sheet.title], sheet.first_row):
            # A cell that is there but blank is either formatted, or a formula that was never calculated.
            blanks = {at for at, cell in enumerate(cells) if cell.value is None and hasattr(cell, "row")}
            if blanks := {at for at in blanks if at in styles and cells[at].data_type == "n"}:
                if blanks & next(found for row, found in formulas if row == number):
                    fix = "Open the workbook, and save it again."
                    raise SourceError(f"{sheet.place(number)}: a formula has no saved result. {fix}")
            row = [_cell_text(cell, *styles.get(at, ())) for at, cell in enumerate(cells)]
            if used_width(row):
                yield number, row


def _formulas(sheet: _Sheet) -> Generator[tuple[int, set[int]], None, None]:
    """Where each row has formulas. openpyxl gives either these or their results, so this is a second reading."""
    with _opened(sheet.path, results=False) as book:
        for number, cells in _rows(book[sheet.title], sheet.first_row):
            yield number, {position for position, cell in enumerate(cells) if cell.data_type == "f"}


def _cell_text(cell: Any, mark: str = ".", column: ColumnSpec | None = None) -> str:
    """A cell as text. Outside a float column, a number has the 15 digits that Excel shows, and no binary noise."""
    value = cell.value
    if value is None or isinstance(value, str):
        # Excel writes the CR of a line break as an escape, which openpyxl leaves.
        return (value or "").replace("_x000D_", "\r")
    if isinstance(value, bool):
        return str(value).lower()
    if column and column.unit == "%" and isinstance(value, int | float) and "%" in cell.number_format:
        # The sheet holds 0.12 and shows 12%, unless the sign is only quoted text in the format.
        scale = 1 if re.search(r'"[^"]*%[^"]*"|\\%', cell.number_format) else 100
        return format(Decimal(f"{value * scale:.15g}"), "f").replace(".", mark)
    if isinstance(value, int):
        # A postcode is often a number that its format pads with zeros.
        padded = not cell.number_format.strip("0")
        return str(value).zfill(len(cell.number_format) if padded else 0)
    if isinstance(value, float):
        exact = column is not None and column.type == FLOAT
        if abs(value) >= (2**53 if exact else 1e16):  # in full, it would have zeros for the digits that are lost
            return repr(value).upper().replace(".", mark)
        return format(Decimal(repr(value) if exact else f"{value:.15g}"), "f").replace(".", mark)
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)

"""One sheet of each xlsx workbook, streamed by openpyxl, which keeps every digit and cells such as #DIV/0!."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import FLOAT
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import QualityPipelineError, SettingNeeded, SourceError, did_you_mean, import_extra
from quality_pipeline.names import NameMap, NameSet, same_name
from quality_pipeline.sources.cells import TextTable, batched, decimal_marks, integers, normalize, strings
from quality_pipeline.sources.header import (
    SAMPLED_ROWS,
    SEARCHED_ROWS,
    HeaderSearch,
    no_header,
    shared_columns,
    unnamed_cell,
    used_width,
)
from quality_pipeline.sources.rows import ROW, Rows

MAX_UNPACKED_BYTES = 2 << 30
# Sheets are streamed. The other parts, such as the table of distinct texts, are held in memory.
MAX_HELD_BYTES = 256 << 20
MAX_ROWS = 1 << 20


@dataclass(frozen=True)
class _Sheet:
    path: Path
    title: str
    header_row: int
    names: dict[int, str]


def read(engine: DuckDB, files: Mapping[str, Path], contract: Contract) -> Rows:
    sheets = {label: _find_sheet(path, contract) for label, path in files.items()}
    names = shared_columns({sheet.path: sheet.names.values() for sheet in sheets.values()}, contract)
    table = TextTable(names, ROW, len(files))
    batches = (batch for label, sheet in sheets.items() for batch in _batches(table, label, sheet, contract))
    return Rows(engine, table.feed(engine, batches), text=frozenset(names), iso_dates=True, once=True)


@contextmanager
def _opened(path: Path, *, results: bool = True) -> Iterator[Any]:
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


def _refuse_large(path: Path, parts: Sequence[zipfile.ZipInfo]) -> None:
    held = [part for part in parts if part.filename.endswith(".xml") and "/worksheets/" not in part.filename]
    held = [part for part in held if "pivotCache" not in part.filename and "calcChain" not in part.filename]
    for what, some, limit in (("its parts", parts, MAX_UNPACKED_BYTES), ("its texts and styles", held, MAX_HELD_BYTES)):
        if sum(part.file_size for part in some) > limit:
            raise SourceError(f"{path}: {what} unpack to more than {limit >> 20:,} MiB. Save the sheet as CSV.")


def first_sheet_rows(path: Path, options: ReadOptions) -> dict[str, list[list[str]]]:
    """The first rows of the declared sheet, or else of each visible one that is not blank."""
    wanted, declared = options.sheet, options.header_row
    heads = {}
    with _opened(path) as book:
        titles = [sheet.title for sheet in book.worksheets]
        if wanted is None:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        elif not (sheets := [sheet for sheet in book.worksheets if same_name(sheet.title, wanted)]):
            raise SourceError(f"{path} has no sheet `{wanted}`. {did_you_mean(wanted, titles)}")
        for sheet in sheets:
            rows = islice(_rows(sheet, declared or 1), (1 if declared else SEARCHED_ROWS) + SAMPLED_ROWS)
            heads[sheet.title] = [[_cell_text(cell) for cell in cells] for _, cells in rows]
    return {title: head for title, head in heads.items() if any(map(used_width, head))}


def _find_sheet(path: Path, contract: Contract) -> _Sheet:
    """The declared sheet, or else the visible one that has most of the contract's columns."""
    search, declared = HeaderSearch(contract), contract.read.header_row
    candidates = []
    for title, head in first_sheet_rows(path, contract.read).items():
        ranks = [search.rank(cells, row) for row, cells in enumerate(head[: 1 if declared else SEARCHED_ROWS])]
        if used_width(head[top := ranks.index(max(ranks))]):
            candidates.append((ranks[top][0], title, top + (declared or 1), head[top:]))
    if not candidates:
        raise no_header(path, declared)
    most = max(matches for matches, *_ in candidates)
    (_, title, row, (header, *below)), *rivals = (candidate for candidate in candidates if candidate[0] == most)
    if rivals and most:
        raise SettingNeeded(
            f"{path}: the sheets `{title}` and `{rivals[0][1]}` both have the contract's columns. "
            "Say which to read, with `read.sheet`."
        )
    return _Sheet(path, title, row, search.names(header, below, f"{path}, sheet `{title}`, row {row}"))


def _rows(sheet: Any, first: int) -> Iterator[tuple[int, Sequence[Any]]]:
    # Some writers state too small a size, and openpyxl would stop there.
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise ValueError("more rows than a sheet can have")
        if number >= first:
            yield number, cells


def _batches(table: TextTable, label: str, sheet: _Sheet, contract: Contract) -> Iterator[pa.RecordBatch]:
    for run in batched(_text_rows(sheet, contract), lambda row: sum(len(cell) + 16 for cell in row[1])):
        numbers, rows = zip(*run, strict=True)
        columns = (normalize(strings(cells), contract.read.trim) for cells in zip(*rows, strict=True))
        yield table.batch(NameMap(zip(sheet.names.values(), columns, strict=True)), label, integers(numbers))


def _text_rows(sheet: _Sheet, contract: Contract) -> Iterator[tuple[int, list[str]]]:
    marks = decimal_marks(contract)
    floats = NameSet(name for name, column in contract.columns.items() if column.type == FLOAT)
    styles = {at: (marks.get(name, "."), name in floats) for at, name in sheet.names.items()}
    with _opened(sheet.path) as book, closing(_formulas(sheet)) as formulas:
        for number, cells in _rows(book[sheet.title], sheet.header_row + 1):
            where = f"{sheet.path}, sheet `{sheet.title}`, row {number}"
            for position, cell in enumerate(cells):
                if position not in styles and _cell_text(cell).strip():
                    raise unnamed_cell(where, position)
            # A cell that is there but blank is either formatted, or a formula that was never calculated.
            blanks = {at for at, cell in enumerate(cells) if cell.value is None and hasattr(cell, "row")}
            if blanks := {at for at in blanks if at in styles and cells[at].data_type == "n"}:
                if blanks & next(found for row, found in formulas if row == number):
                    raise SourceError(f"{where}: a formula has no saved result. Open the workbook, and save it again.")
            row = [_cell_text(cells[at], *style) if at < len(cells) else "" for at, style in styles.items()]
            if used_width(row):
                yield number, row


def _formulas(sheet: _Sheet) -> Generator[tuple[int, set[int]], None, None]:
    """Where each row has formulas. openpyxl gives either these or their results, so this is a second reading."""
    with _opened(sheet.path, results=False) as book:
        for number, cells in _rows(book[sheet.title], sheet.header_row + 1):
            yield number, {position for position, cell in enumerate(cells) if cell.data_type == "f"}


def _cell_text(cell: Any, mark: str = ".", exact: bool = False) -> str:
    """A cell as text. Unless `exact`, a number has the 15 digits that Excel shows, without the binary noise."""
    value = cell.value
    if value is None or isinstance(value, str):
        # Excel writes the CR of a line break as an escape, which openpyxl leaves.
        return (value or "").replace("_x000D_", "\r")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        # A postcode is often a number that its format pads with zeros.
        padded = not cell.number_format.strip("0")
        return str(value).zfill(len(cell.number_format) if padded else 0)
    if isinstance(value, float):
        if exact and abs(value) >= 2**53:
            return repr(value).replace(".", mark)
        return format(Decimal(repr(value) if exact else f"{value:.15g}"), "f").replace(".", mark)
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)

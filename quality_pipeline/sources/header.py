"""Which row of a file is its header, and whether the columns of several files agree."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from quality_pipeline.contracts.model import MAX_COLUMNS, Contract
from quality_pipeline.errors import SettingNeeded, SourceError
from quality_pipeline.names import NameMap, NameSet, same_name
from quality_pipeline.sources.rows import LOCATORS

# How far down the header is looked for, unless `read.header_row` says where it is.
SEARCHED_ROWS = 100
# The rows under the header that show whether rows end in a separator, and which unnamed columns are in use.
SAMPLED_ROWS = 20


class HeaderSearch:
    """Finds a file's header among its first rows, by the contract's column names."""

    def __init__(self, contract: Contract) -> None:
        self._declared = {_key(name): name for name in contract.columns}
        self._sensitive = bool(contract.sensitive)

    def rank(self, cells: Sequence[str], row: int) -> tuple[int, ...]:
        """Highest for the row with most of the names, or else for the first row that is not blank."""
        matches, width = len(self._declared.keys() & set(map(_key, cells))), used_width(cells)
        return (matches, width, -row) if matches else (0, width > 0, -row, width)

    def is_certain(self, rank: tuple[int, ...]) -> bool:
        return rank[0] == len(self._declared) > 1

    def names(self, cells: Sequence[str], below: Iterable[Sequence[str]], where: str) -> dict[int, str]:
        """Each column's name by position. One with no name is `column_N` if it has values, else it is a margin."""
        if self._sensitive and not self.rank(cells, 0)[0]:
            # In a file without a header this row is data, and its values would be reported as columns' names.
            raise SourceError(f"{where}: the header has none of the contract's columns. Add a header, or mend it.")
        width = used_width(cells)
        used = {position for row in below for position, cell in enumerate(row[:width]) if cell.strip()}
        names = {
            position: self.spelling(cell) or f"column_{position + 1}"
            for position, cell in enumerate(cells[:width])
            if cell.strip() or position in used
        }
        check_names(list(names.values()), where)
        return names

    def spelling(self, cell: str) -> str:
        """A name as typed, but as declared where only spaces or the coding of accents differ."""
        name = cell.strip()
        declared = self._declared.get(_key(name), name)
        return name if same_name(declared, name) else declared


def used_width(cells: Sequence[str]) -> int:
    """The number of cells, up to the last that is not blank."""
    return next((position for position in range(len(cells), 0, -1) if cells[position - 1].strip()), 0)


def no_header(path: Path, declared: int | None) -> SourceError:
    where = f"on row {declared}. Mend" if declared else f"in its first {SEARCHED_ROWS} rows. Give"
    return SettingNeeded(f"{path} has no header {where} `read.header_row`.")


def unnamed_cell(where: str, position: int) -> SourceError:
    return SettingNeeded(
        f"{where}: cell {position + 1} has a value, but the header has no name for it. "
        "Name the column or, if the header is on another row, give `read.header_row`."
    )


def check_width(columns: int, where: str) -> None:
    if columns > MAX_COLUMNS:
        raise SourceError(f"{where}: a file may have {MAX_COLUMNS:,} columns. Split this one, or drop some.")


def check_names(names: Sequence[str], where: str) -> None:
    check_width(len(names), where)
    positions = NameMap[int]()
    for position, name in enumerate(names):
        if positions.setdefault(name, position) != position:
            raise SourceError(f"{where}: more than one column is named `{name}`. Rename or remove the others.")
        if name.lower() in LOCATORS or "\0" in name or not name:
            raise SourceError(f"{where}: a column cannot be named {name!r}. Rename it.")


def shared_columns(files: Mapping[Path, Iterable[str]], contract: Contract) -> list[str]:
    """The columns of files that are read as one, in the order and spelling in which they first appear."""
    columns = {path: NameSet(names) for path, names in files.items()}
    declared, shared = NameMap(contract.columns), []
    for name in NameSet(chain(*columns.values())):
        spec, lacks = declared.get(name), next((path for path in columns if name not in columns[path]), None)
        if not lacks or (spec and spec.optional):
            shared.append(name)
        elif spec or contract.extra_columns != "drop":
            has = next(path for path in columns if name in columns[path])
            raise SourceError(
                f"{lacks} has no column `{name}`, which {has} has. Files that are read together need the same "
                "columns: mend the file, narrow the glob, or declare the column with `optional: true`."
                + ("" if spec else " `extra_columns: drop` leaves out those that are not in the contract.")
            )
    return shared


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).lower().split())

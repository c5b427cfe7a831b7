"""Which row of a file is its header, and whether the columns of several files agree."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

from quality_pipeline.contracts.model import MAX_COLUMNS, Contract
from quality_pipeline.contracts.types import STRING
from quality_pipeline.errors import SettingNeeded, SourceError
from quality_pipeline.names import NameMap, NameSet, folded, same_name
from quality_pipeline.sources.places import File
from quality_pipeline.sources.row_shapes import header_labels, looks_like_data
from quality_pipeline.sources.rows import LOCATORS

# How far down the header is looked for, unless `read.header_row` says where it is.
SEARCHED_ROWS = 100
# The rows under the header that show whether rows end in a separator, and which unnamed columns are in use.
SAMPLED_ROWS = 20


@dataclass(frozen=True)
class Header:
    """A file's column names, by the position of their cells. `typed` counts off those that parse as a declared type."""

    names: dict[int, str]
    typed: tuple[int, ...]

    def cells_of(self, row: Sequence[str]) -> list[str]:
        """A row's trimmed cells, one for each column."""
        return [row[position].strip() if position < len(row) else "" for position in self.names]


class HeaderSearch:
    """Finds a file's header among its first rows, by the contract's column names."""

    def __init__(self, contract: Contract) -> None:
        self.height = contract.read.header_rows or 1
        self._contract = contract
        self._declared = {_key(name): name for name in contract.columns}
        self._found: dict[tuple[tuple[str, ...], frozenset[int]], Header] = {}  # the files of a glob mostly share one

    def merged(self, rows: Sequence[Sequence[str]]) -> Sequence[str]:
        """A header on several rows as one. A column is named by all of its parts, unless the contract takes one."""
        if len(rows) == 1:
            return rows[0]
        columns = header_parts(rows)
        uses = Counter(key for parts in columns for key in set(map(_key, parts)))
        choices = (
            [" ".join(parts), "_".join(parts), *(part for part in parts if uses[_key(part)] == 1)] for parts in columns
        )
        return [next((name for name in names if _key(name) in self._declared), names[0]) for names in choices]

    def rank(self, rows: Sequence[Sequence[str]], row: int) -> tuple[int, ...]:
        """Highest for the header with most of the names, or else for the first that does not start blank."""
        cells = self.merged(rows)
        matches, width = len(self._declared.keys() & set(map(_key, cells))), used_width(cells)
        if not matches:
            return 0, used_width(rows[0]) > 0, -row, width
        no_title = used_width(rows[0]) > 1 or self._declared.keys() >= set(map(_key, rows[0][:1]))
        return matches, no_title, width, -row

    def is_certain(self, rank: tuple[int, ...]) -> bool:
        return rank[0] == len(self._declared) > 1 and bool(rank[1])

    def header(
        self,
        above: Sequence[Sequence[str]],
        cells: Sequence[str],
        below: Sequence[Sequence[str]],
        place: Callable[[int], str],
    ) -> Header:
        """The header of these `cells`, if no data is `above` it, and no more of it `below`. `place` words a line."""
        read, where = self._contract.read, place(first := len(above) + 1)
        blank = (position for position, cell in enumerate(cells[: used_width(cells)]) if not cell.strip())
        used = frozenset(at for at in blank if any(at < len(row) and row[at].strip() for row in below))
        if not (header := self._found.get(key := (tuple(cells), used))):
            header = self._found[key] = self._named(cells, used, where)
        rows = filter(any, map(header.cells_of, below))
        data = list(rows if above else islice(rows, 1))
        set_apart = False
        for line, row in reversed([] if read.header_row else list(enumerate(above, 1))):
            set_apart |= not used_width(row)
            if looks_like_data(header.cells_of(row), data, set_apart=set_apart):
                raise SettingNeeded(
                    f"{place(line)}: this looks like data, but is above the header. Move the header to the top or, "
                    f"to leave out all that is above it, set `read.header_row: {first}`."
                )
        rest = chain(data[1:], rows)
        labels = header_labels(header.cells_of(cells), data[0], rest) if data and not read.header_rows else []
        if labels and not set(labels) & set(header.typed):  # a row that fails a type is the audit's to judge
            raise SettingNeeded(
                f"{where}: the next row looks like more of the header. If it is, set `read.header_rows: 2`. "
                "If it is data, set that to 1."
            )
        return header

    def _named(self, cells: Sequence[str], used: Collection[int], where: str) -> Header:
        """A column with no name is `column_N` if it is `used` by values, else it is a margin."""
        if self._contract.sensitive and not self.rank([cells], 0)[0]:
            # In a file without a header this row is data, and its values would be reported as columns' names.
            raise SourceError(f"{where}: the header has none of the contract's columns. Add a header, or mend it.")
        names = {
            position: self.spelling(cell) or f"column_{position + 1}"
            for position, cell in enumerate(cells)
            if cell.strip() or position in used
        }
        for position, numbered in zip(names, number_repeats(list(names.values())), strict=True):
            if _key(numbered) in self._declared or self._drops(names[position]):
                names[position] = self.spelling(numbered)
        check_names(list(names.values()), where)
        specs = map(NameMap(self._contract.columns).get, names.values())
        return Header(names, tuple(at for at, spec in enumerate(specs) if spec and spec.type not in (None, STRING)))

    def without_dropped_repeats(self, names: Sequence[str]) -> list[str]:
        return [*(name for name in names if not self._drops(name)), *NameSet(filter(self._drops, names))]

    def _drops(self, name: str) -> bool:
        """Whether the contract leaves the column out, so that its name may be repeated."""
        return self._contract.extra_columns == "drop" and _key(name) not in self._declared

    def spelling(self, cell: str) -> str:
        """A name as typed, but as declared where only spaces or the coding of accents differ."""
        name = cell.strip()
        declared = self._declared.get(_key(name), name)
        return name if same_name(declared, name) else declared


def header_parts(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each column's texts in a header on several rows. A heading spans the blank cells after it, as merged cells do."""
    columns: list[list[str]] = []
    for position in range(max(map(len, rows))):
        parts = [row[position].strip() if position < len(row) else "" for row in rows]
        first = next((level for level, part in enumerate(parts) if part), 0)
        columns.append(columns[-1][:first] + parts[first:] if columns else parts)
    return [[part for part in parts if part] for parts in columns]


def number_repeats(names: Sequence[str]) -> list[str]:
    """The names, with a second `total` as `total_2`, and so on."""
    taken, copies, numbered = set(map(_key, names)), Counter[str](), []
    for name in names:
        copies[_key(name)] += 1
        while (copy := copies[_key(name)]) > 1 and _key(f"{name}_{copy}") in taken:
            copies[_key(name)] += 1
        numbered.append(f"{name}_{copy}" if copy > 1 else name)
    return numbered


def used_width(cells: Sequence[str]) -> int:
    """The number of cells, up to the last that is not blank."""
    return next((position for position in range(len(cells), 0, -1) if cells[position - 1].strip()), 0)


def no_header(path: File, declared: int | None) -> SourceError:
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
            raise SourceError(
                f"{where}: more than one column is named `{name}`. Rename or remove the others or, if the contract "
                "does not declare it, set `extra_columns: drop`."
            )
        if folded(name) in LOCATORS or "\0" in name or not name:
            raise SourceError(f"{where}: a column cannot be named {name!r}. Rename it.")


def shared_columns(files: Mapping[File, Iterable[str]], contract: Contract) -> list[str]:
    """The columns of files that are read as one, in the order and spelling in which they first appear."""
    firsts: dict[tuple[str, ...], File] = {}
    for path, names in files.items():
        firsts.setdefault(tuple(names), path)
    columns = {path: NameSet(names) for names, path in firsts.items()}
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


@lru_cache(maxsize=1024)  # the files of a glob have the same names
def _key(name: str) -> str:
    return " ".join(folded(unicodedata.normalize("NFC", name)).split())

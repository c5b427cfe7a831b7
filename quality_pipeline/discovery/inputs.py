"""What a user points at (files, globs, folders, workbooks, databases) as tables, and their raw rows."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from quality_pipeline.audit.validate import read_data
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.discovery.headers import header_names
from quality_pipeline.discovery.names import table_name
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import SourceError, did_you_mean
from quality_pipeline.names import NameSet
from quality_pipeline.sources.files import DATABASES, READERS, find_files, reader_of
from quality_pipeline.sources.rows import Rows
from quality_pipeline.sources.tables import read_table
from quality_pipeline.sources.workbook import first_sheet_rows
from quality_pipeline.stores.urls import open_store

_DATA = (".csv", ".tsv", ".gz", *READERS, *DATABASES)


@dataclass(frozen=True)
class Dataset:
    """One table to profile: the files of the path or glob `place`, or `table` of the database at that URL."""

    name: str
    place: str = field(repr=False)
    table: str | None = None
    read: Mapping[str, Any] = field(default_factory=dict)


def one_table(place: str, table: str | None, read: Mapping[str, Any]) -> Dataset:
    if table and (url := _database_url(place)):
        return Dataset(table_name(table), url, table, read)
    if table and not any(reader_of(file) == "workbook" for file in find_files(place)):
        raise SourceError(f"`--table` chooses within a database or a workbook, and {place} is neither.")
    found = tables_at(place, {**read, "sheet": table} if table else read)
    if len(found) != 1:
        names = did_you_mean("", [source.table or source.read["sheet"] for source in found])
        raise SourceError(f"Say which table to profile, with `--table`. {names}")
    return found[0]


def tables_at(place: str, read: Mapping[str, Any]) -> list[Dataset]:
    """A database's tables, a workbook's sheets, or else the one table of a file or glob."""
    if url := _database_url(place):
        return [Dataset(table_name(table), url, table, read) for table in open_store(url).tables()]
    files = find_files(place)
    whole = Dataset(_name_of(place, several=files != [Path(place)]), place, read=read)
    if len(files) == 1 and reader_of(files[0]) == "workbook" and "sheet" not in read:
        if len(sheets := first_sheet_rows(files[0], Contract(read=read).read)) > 1:
            return [Dataset(table_name(sheet).lower(), place, read={**read, "sheet": sheet}) for sheet in sheets]
    return [whole]


def find_datasets(places: Sequence[str], read: Mapping[str, Any]) -> list[Dataset]:
    """The tables at `places`. Like files are one if a glob names them, or their names differ only in digits."""
    options, inputs = Contract(read=read).read, []
    loose: dict[tuple[Path, str], list[Path]] = {}
    for place in dict.fromkeys(places):
        files = [] if "://" in place else _data_files(Path(place)) if os.path.isdir(place) else find_files(place)
        if not files or (glob.has_magic(place) and len(files) > 1 and _alike(files, options)):
            inputs += tables_at(place, read)
            continue
        for file in files:
            loose.setdefault((file.parent, re.sub(r"\d+([-_.]\d+)*", "*", glob.escape(file.name))), []).append(file)
    for (folder, name), files in loose.items():
        pattern = str(folder / re.sub(r"\*", "[0-9]*", name))
        if len(files) > 1 and set(find_files(pattern)) == set(files) and _alike(files, options):
            inputs += tables_at(pattern, read)
        else:
            inputs += [found for file in dict.fromkeys(files) for found in tables_at(str(file), read)]
    return inputs


def read_input(engine: DuckDB, source: Dataset) -> tuple[Rows, ReadOptions]:
    """The rows, in `engine`, where they can be scanned again and again."""
    bare = Contract(read=source.read)
    if source.table:
        with open_store(source.place).session(read_only=True) as session:
            rows = read_table(session, source.table, bare)
            relation = engine.bring(rows.engine, rows.engine.stage(rows.relation) if rows.once else rows.relation)
        # SQLite keeps dates as text, and its values are judged one by one as a text file's are.
        text = frozenset(relation.columns) if source.place.startswith("sqlite") else rows.text
        return replace(rows, engine=engine, relation=relation, text=text, once=False), bare.read
    names = [name for file in find_files(source.place)[:1] for name in header_names(file, bare.read)]
    rows = read_data(engine, source.place, bare.replacing(columns={name: {} for name in names}), source.name)
    return replace(rows, relation=engine.stage(rows.relation) if rows.once else rows.relation, once=False), bare.read


def _database_url(place: str) -> str | None:
    if Path(place).suffix.lower() not in DATABASES or not os.path.isfile(place) or not os.access(place, os.R_OK):
        return place if re.match(r"[\w+]+://", place) else None
    with open(place, "rb") as file:  # both use the ending .db
        return f"{'duckdb' if b'DUCK' in file.read(12) else 'sqlite'}:///{os.path.abspath(place)}"


def _data_files(folder: Path) -> list[Path]:
    if files := [file for file in find_files("*", folder) if file.suffix.lower() in _DATA]:
        return files
    raise SourceError(f"{folder} has no CSV, Parquet, JSON, xlsx or database file. Name the files themselves.")


def _alike(files: Sequence[Path], options: ReadOptions) -> bool:
    """Whether the files have one format and the same columns."""
    if any(file.suffix.lower() in DATABASES for file in files):
        return False
    shapes = ((reader_of(file), _column_names(file, options)) for file in files)
    first = next(shapes)
    return all(shape == first for shape in shapes)


def _column_names(file: Path, options: ReadOptions) -> NameSet:
    if names := header_names(file, options):
        return NameSet(names)
    with DuckDB() as engine:
        return NameSet(read_data(engine, file, Contract(), file.name).relation.columns)


def _name_of(place: str, *, several: bool) -> str:
    """The file's name or, where that is only a date or a wildcard, its folder's."""
    path = Path(os.path.abspath(place))
    stem = os.path.splitext(path.name.removesuffix(".gz"))[0]
    parts = [re.sub(r"\[.*?\]|[*?]", "", part) if several else part for part in (stem, *reversed(path.parent.parts))]
    dateless = (re.sub(r"\d{4}[-_]?\d\d[-_]?\d\d", "", part) for part in parts)
    return table_name(next((part for part in dateless if re.search("[A-Za-z]", part)), "data")).lower()

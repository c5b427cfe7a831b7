"""Which tables there are in what a user points at: files, globs, folders, workbooks and databases."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.buckets.objects import BucketFile
from quality_pipeline.buckets.urls import in_bucket
from quality_pipeline.contracts.model import Contract
from quality_pipeline.discovery.inputs import Dataset, column_names
from quality_pipeline.discovery.names import table_name
from quality_pipeline.errors import SourceError, did_you_mean
from quality_pipeline.sources.delta import LOG
from quality_pipeline.sources.files import DATABASES, READERS, find_files, reader_of
from quality_pipeline.sources.paths import is_hidden
from quality_pipeline.sources.places import File, Place, exists, folders_in, full_path, is_folder, names_in, place_of
from quality_pipeline.sources.workbook import first_sheet_rows, is_notes
from quality_pipeline.stores.urls import open_store

_DATA = (".csv", ".tsv", ".gz", *READERS, *DATABASES)
# How Spark, Dask, Arrow and DuckDB name the parts of one table.
_PART = re.compile(r"part[-._]\d|data_\d+\.|[0-9a-f]{32}|[0-9a-f]{8}-[0-9a-f]{4}-")


def one_table(place: str, table: str | None, read: Mapping[str, Any]) -> Dataset:
    if table and (url := _database_url(place)):
        return Dataset(table_name(table), url, table, read)
    if table and not any(reader_of(file) == "workbook" for file in find_files(place)):
        raise SourceError(f"`--table` chooses within a database or a workbook, and {place} is neither.")
    found = _tables_at(place, {**read, "sheet": table} if table else read)
    if len(found) != 1:
        names = did_you_mean("", [source.table or source.read["sheet"] for source in found])
        raise SourceError(f"Say which table to profile, with `--table`. {names}")
    return found[0]


@shared_listings()
def find_datasets(places: Sequence[str], read: Mapping[str, Any]) -> list[Dataset]:
    """The tables at `places`. Files are one if they are a job's parts, or are alike and share a glob or a name."""
    found: list[Dataset] = []
    loose: list[File | Place] = []
    for place in dict.fromkeys(places):
        files: Sequence[File | Place] = []
        if "://" not in place or in_bucket(place):
            files = _contents(place_of(place)) if is_folder(place_of(place)) else find_files(place)
        if not files or (glob.has_magic(place) and _is_one_table(files, read)):
            found += _tables_at(place, read)
        else:
            loose += files
    groups: dict[str, list[File | Place]] = {}
    for path in dict.fromkeys(loose):
        groups.setdefault(_group(path), []).append(path)
    for pattern, paths in groups.items():
        is_series = len(paths) > 1 or is_folder(place_of(pattern))
        if is_series and set(find_files(pattern)) == set(paths) and _is_one_table(paths, read):
            found += _tables_at(pattern, read)
        else:
            found += [table for path in paths for table in _tables_at(str(path), read)]
    return found


def _tables_at(place: str, read: Mapping[str, Any]) -> list[Dataset]:
    """A database's tables, a workbook's sheets, or else the one table of a file, folder or glob."""
    if url := _database_url(place):
        return [Dataset(table_name(table), url, table, read) for table in open_store(url).tables()]
    files, sheets = find_files(place), []
    notes: tuple[str, ...] = ()
    if len(files) == 1 and reader_of(files[0]) == "workbook" and "sheet" not in read:
        heads = first_sheet_rows(files[0], Contract(read=read).read)
        sheets = [title for title, head in heads.items() if len(heads) > 1 and not is_notes(title, head)]
        notes = tuple(
            f"the sheet `{title}` holds notes, and is left out" for title in heads if sheets and title not in sheets
        )
    name = _name_of(place, is_glob=not exists(place_of(place)))
    return [
        Dataset(table_name(sheet).lower() if sheets[1:] else name, place, read={**read, "sheet": sheet}, notes=notes)
        for sheet in sheets
    ] or [Dataset(name, place, read=read)]


def _database_url(place: str) -> str | None:
    if Path(place).suffix.lower() not in DATABASES or not os.path.isfile(place) or not os.access(place, os.R_OK):
        return place if re.match(r"[\w+]+://", place) and not in_bucket(place) else None
    with open(place, "rb") as file:  # both use the ending .db
        return f"{'duckdb' if b'DUCK' in file.read(12) else 'sqlite'}:///{os.path.abspath(place)}"


def _contents(folder: Place) -> list[File | Place]:
    """A folder's data files, and those of its folders that are one table each. None if it is itself one table."""
    if _holds_parts(folder):
        return []
    tables = [folder / name for name in folders_in(folder) if not is_hidden(name) and _holds_parts(folder / name)]
    files = find_files("*", folder) if isinstance(folder, Path) else find_files(str(folder / "*"))
    found: list[File | Place] = [*(file for file in files if file.suffix.lower() in _DATA), *tables]
    if found:
        return found
    raise SourceError(f"{folder} has no CSV, Parquet, JSON, xlsx or database file. Name the files themselves.")


def _holds_parts(folder: Place) -> bool:
    """Whether a job wrote the folder as one table."""
    names = names_in(folder)
    folders = set(folders_in(folder)) if any("=" in name for name in names) else set()
    parts = [("=" in name and name in folders) or _PART.match(name) for name in names if not is_hidden(name)]
    return LOG in names or "_SUCCESS" in names or (bool(parts) and all(parts))


def _table_folder(file: File | Place) -> Place:
    return next(folder for folder in place_of(file).parents if "=" not in folder.name)


def _group(path: File | Place) -> str:
    """A pattern for a file and its later versions: the folder of a job's parts, else its name with any digits."""
    if not _is_folder(path) and _holds_parts(_table_folder(path)):
        return str(_table_folder(path))
    return str(place_of(path).parent / re.sub(r"\d+([-_.]\d+)*", "[0-9]*", glob.escape(path.name)))


def _is_folder(path: File | Place) -> bool:
    return not isinstance(path, BucketFile) and is_folder(path)


def _is_one_table(paths: Sequence[File | Place], read: Mapping[str, Any]) -> bool:
    """Files of one format are if they have the same columns or, in a series of like names, share most of them."""
    files = [path for path in paths if isinstance(path, File) and not _is_folder(path)]
    if files != paths or any(file.suffix.lower() in DATABASES for file in files) or len(set(map(reader_of, files))) > 1:
        return False
    folders = set(map(_table_folder, files))
    if len(folders) == 1 and _holds_parts(*folders):
        return True
    series = len({re.sub(r"\d+", "", file.name) for file in files}) == 1
    each = (column_names(file, read) for file in files)
    first = next(each)
    return len(files) > 1 and all(
        names == first or (series and len(names & first) >= max(len(names), len(first)) / 2) for names in each
    )


def _name_of(place: str, *, is_glob: bool) -> str:
    """The file's name or, where that is only a date, a wildcard or a part's, its folder's."""
    stems = (os.path.splitext(part.removesuffix(".gz"))[0] for part in reversed(full_path(place_of(place)).parts))
    plain = (re.sub(r"\[.*?\]|[*?]|^part[-._].*", "", stem) if is_glob else stem for stem in stems if "=" not in stem)
    dateless = (re.sub(r"\d{4}[-_]?\d\d[-_]?\d\d", "", stem) for stem in plain)
    return table_name(next((stem for stem in dateless if re.search("[A-Za-z]", stem)), "data")).lower()

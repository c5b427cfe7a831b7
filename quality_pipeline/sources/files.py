"""Finds the files that a path, folder or glob means, and hands them to the reader of their format."""

from __future__ import annotations

import glob
import importlib
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from quality_pipeline.buckets.listings import listing, lookup, shared_listings
from quality_pipeline.buckets.objects import BucketFile
from quality_pipeline.buckets.urls import BucketUrl
from quality_pipeline.contracts.model import Contract
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import SourceError
from quality_pipeline.sources.delta import delta_roots, is_delta_table, snapshot
from quality_pipeline.sources.paths import is_hidden, matches
from quality_pipeline.sources.places import File, fetched, full_path, place_of, real
from quality_pipeline.sources.rows import Rows

# The module of this package that reads each ending. Any other file is delimited text.
READERS = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "json_lines", ".ndjson": "json_lines"}
READERS |= {".json": "json_lines", ".geojson": "json_lines", ".xlsx": "workbook", ".xlsm": "workbook"}
_UNREAD = (".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".feather", ".arrow", ".avro", ".orc", ".xml")
DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
_ABOUT_A_FOLDER = re.compile(r"(?i)(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini")


def find_files(pattern: str | os.PathLike[str], base: Path | None = None) -> list[File]:
    """The data files of a path, folder or glob, sorted. A file or folder that exists by its very name is no glob.

    Hidden names count only where the pattern spells them so. Of a Delta table, only the current files count.
    """
    if isinstance(place := place_of(os.path.expanduser(pattern)), BucketUrl):
        return _in_bucket(place)
    path = (base or Path()) / place
    if is_delta_table(path):
        return [Path(name) for name in sorted(map(str, snapshot(path).files))]
    if os.path.isdir(path):
        return _of_folder(_matching(path, Path("**/*")))
    if os.path.exists(path):
        return _named(path)
    folder = next((parent for parent in path.parents if os.path.isdir(parent)), None)
    if folder is None or (base and not os.path.isdir(base) and path.is_relative_to(base)):
        return []
    return _matching(folder, path.relative_to(folder))


def _matching(folder: Path, pattern: Path) -> list[File]:
    names = glob.glob(str(pattern), root_dir=folder, recursive=True)
    found = (folder / name for name in names if _is_data(Path(name).parts, pattern.parts))
    return _current(sorted({file for file in found if not file.is_dir()}, key=str))


@shared_listings()
def _in_bucket(url: BucketUrl) -> list[File]:
    folder, pattern = url.before_glob()
    if not pattern and (file := lookup(url)) and not _marks_folder(file):
        return _named(file)
    start = re.split(r"[*?[]", pattern[0])[0] if pattern else ""
    listed = listing(folder, start, deep=len(pattern) != 1 or pattern == ["**"])
    if not pattern and is_delta_table(url):
        current, present = snapshot(url).files, {file.url: file for file in listed}
        if gone := [name for name in current if name not in present]:
            raise SourceError(f"The Delta table {url} lists {gone[0]}, which is not in its folder. Try again.")
        return [file for name, file in present.items() if name in current]
    if exact := [file for file in listed if file.url == url]:
        return _named(*exact)
    names = {file: file.url.key[len(folder.key) :].lstrip("/").split("/") for file in listed if not _marks_folder(file)}
    files = _current([f for f, name in names.items() if matches(name, pattern or ["**"]) and _is_data(name, pattern)])
    return files if pattern else _of_folder(files)


def _marks_folder(file: BucketFile) -> bool:
    """Consoles, Hadoop and Azure's hierarchical accounts write an empty object for a folder."""
    return not file.size and (not file.suffix or "=" in file.name)


def _is_data(name: Sequence[str], pattern: Sequence[str]) -> bool:
    hidden = filter(is_hidden, name)
    return all(any(is_hidden(own) and fnmatch(part, own) for own in pattern) for part in hidden)


def _of_folder(files: Sequence[File]) -> list[File]:
    return [file for file in files if not _ABOUT_A_FOLDER.fullmatch(file.name)]


def _named(file: File) -> list[File]:
    if not _current([file]):
        raise SourceError(f"{file} is no longer part of the Delta table that it lies in. Name the table's folder.")
    return [file]


def _current(files: Sequence[File]) -> list[File]:
    """Without the files that a Delta log has removed, or has not committed."""
    roots = delta_roots(files)
    tables = {root: snapshot(root) for root in set(roots.values())}
    return [file for file in files if file not in roots or real(file) in tables[roots[file]].files]


def read_files(engine: DuckDB, paths: Sequence[File], contract: Contract) -> Rows:
    """Files of one format as one set of rows. Their columns match by name."""
    readers = {reader_of(path): path for path in paths}
    if len(readers) > 1:
        one, other, *_ = readers.values()
        raise SourceError(f"{one} and {other} are of different formats. Name one of them with a glob.")
    (reader,) = readers
    files = labelled(fetched(paths, engine.scratch_folder))
    rows: Rows = importlib.import_module(f"{__package__}.{reader}").read(engine, files, contract)
    return rows


def reader_of(path: File) -> str:
    """The name of the module that reads the file, by the file's ending."""
    ending = os.path.splitext(path.name.lower().removesuffix(".gz"))[1]
    if ending in DATABASES and isinstance(path, BucketFile):
        raise SourceError(f"{path} is a database, and cannot be opened in a bucket. Download it first.")
    if ending in DATABASES:
        engine = "duckdb" if ending == ".duckdb" else "sqlite"
        raise SourceError(f"{path} is a database. Give it as a URL, such as {engine}:///{path}, and name the table.")
    if ending in _UNREAD:
        raise SourceError(f"{path}: {ending} files are not read. Save it as CSV, Parquet, JSON or .xlsx.")
    if isinstance(path, Path) and not path.is_file():
        raise SourceError(f"{path} is not a regular file. Save the data to a file, and name that.")
    return READERS.get(ending, "delimited")


def labelled(paths: Sequence[File]) -> dict[str, File]:
    """Each path under the name that samples show: what follows the folder that all of them share."""
    whole = [str(full_path(path)) for path in paths]
    folder = os.path.commonpath([os.path.dirname(name) for name in whole])
    return {os.path.relpath(name, folder): path for name, path in zip(whole, paths, strict=True)}

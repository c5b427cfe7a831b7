"""Finds the files that a path, folder or glob means, and hands them to the reader of their format."""

from __future__ import annotations

import glob
import importlib
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from quality_pipeline.contracts.model import Contract
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import SourceError
from quality_pipeline.sources.delta import LOG, delta_roots, snapshot
from quality_pipeline.sources.paths import is_hidden
from quality_pipeline.sources.rows import Rows

# The module of this package that reads each ending. Any other file is delimited text.
READERS = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "json_lines", ".ndjson": "json_lines"}
READERS |= {".json": "json_lines", ".geojson": "json_lines", ".xlsx": "workbook", ".xlsm": "workbook"}
_UNREAD = (".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".feather", ".arrow", ".avro", ".orc", ".xml")
DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
_ABOUT_A_FOLDER = re.compile(r"(?i)(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini")


def find_files(pattern: str | os.PathLike[str], base: Path | None = None) -> list[Path]:
    """The data files of a path, folder or glob, sorted. A file or folder that exists by its very name is no glob.

    Hidden names count only where the pattern spells them so. Of a Delta table, only the current files count.
    """
    path = (base or Path()) / os.path.expanduser(pattern)
    if os.path.isdir(path / LOG):
        return sorted(map(Path, snapshot(path).files), key=str)
    if os.path.isdir(path):
        return [file for file in _matching(path, Path("**/*")) if not _ABOUT_A_FOLDER.fullmatch(file.name)]
    if os.path.exists(path):
        if not _current([path]):
            raise SourceError(f"{path} is no longer part of the Delta table that it lies in. Name the table's folder.")
        return [path]
    folder = next((parent for parent in path.parents if os.path.isdir(parent)), None)
    if folder is None or (base and not os.path.isdir(base) and path.is_relative_to(base)):
        return []
    return _matching(folder, path.relative_to(folder))


def _matching(folder: Path, pattern: Path) -> list[Path]:
    spelt = [part for part in pattern.parts if is_hidden(part)]

    def is_data(name: str) -> bool:
        return all(not is_hidden(part) or any(fnmatch(part, own) for own in spelt) for part in Path(name).parts)

    found = (folder / name for name in glob.glob(str(pattern), root_dir=folder, recursive=True) if is_data(name))
    return _current(sorted({file for file in found if not file.is_dir()}, key=str))


def _current(files: list[Path]) -> list[Path]:
    """Without the files that a Delta log has removed, or has not committed."""
    roots = delta_roots(files)
    tables = {root: snapshot(root) for root in set(roots.values())}
    return [file for file in files if file not in roots or os.path.realpath(file) in tables[roots[file]].files]


def read_files(engine: DuckDB, paths: Sequence[Path], contract: Contract) -> Rows:
    """Files of one format as one set of rows. Their columns match by name."""
    readers = {reader_of(path): path for path in paths}
    if len(readers) > 1:
        one, other, *_ = readers.values()
        raise SourceError(f"{one} and {other} are of different formats. Name one of them with a glob.")
    (reader,) = readers
    rows: Rows = importlib.import_module(f"{__package__}.{reader}").read(engine, _labelled(paths), contract)
    return rows


def reader_of(path: Path) -> str:
    """The name of the module that reads the file, by the file's ending."""
    ending = os.path.splitext(path.name.lower().removesuffix(".gz"))[1]
    if ending in DATABASES:
        engine = "duckdb" if ending == ".duckdb" else "sqlite"
        raise SourceError(f"{path} is a database. Give it as a URL, such as {engine}:///{path}, and name the table.")
    if ending in _UNREAD:
        raise SourceError(f"{path}: {ending} files are not read. Save it as CSV, Parquet, JSON or .xlsx.")
    if not path.is_file():
        raise SourceError(f"{path} is not a regular file. Save the data to a file, and name that.")
    return READERS.get(ending, "delimited")


def _labelled(paths: Sequence[Path]) -> dict[str, Path]:
    """Each path under the name that samples show: what follows the folder that all of them share."""
    whole = [os.path.abspath(path) for path in paths]
    folder = os.path.commonpath([os.path.dirname(name) for name in whole])
    return {os.path.relpath(name, folder): path for name, path in zip(whole, paths, strict=True)}

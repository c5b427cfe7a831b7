"""Finds the files that a path or glob means, and hands them to the reader of their format."""

from __future__ import annotations

import glob
import importlib
import os
from collections.abc import Sequence
from pathlib import Path

from quality_pipeline.contracts.model import Contract
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import SourceError
from quality_pipeline.sources.rows import Rows

# The module of this package that reads each ending. Any other file is delimited text.
READERS = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "json_lines", ".ndjson": "json_lines"}
READERS |= {".json": "json_lines", ".xlsx": "workbook", ".xlsm": "workbook"}
_UNREAD = (".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".feather", ".arrow", ".avro", ".orc", ".xml")
DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")


def find_files(pattern: str | os.PathLike[str], base: Path | None = None) -> list[Path]:
    """The files of a path or glob, sorted. A file or folder that exists under its very name is never a glob."""
    path = (base or Path()) / os.path.expanduser(pattern)
    if os.path.exists(path) and not os.path.isdir(path):
        return [path]
    folder = next((parent for parent in path.parents if os.path.isdir(parent)), None)
    if folder is None or (base and not os.path.isdir(base) and path.is_relative_to(base)):
        return []
    found = (folder / name for name in glob.glob(str(path.relative_to(folder)), root_dir=folder, recursive=True))
    # Excel keeps a `~$NAME` lock file beside a workbook that is open.
    return sorted({file for file in found if not file.is_dir() and not file.name.startswith("~$")}, key=str)


def read_files(engine: DuckDB, paths: Sequence[Path], contract: Contract) -> Rows:
    """Files of one format as one set of rows. Their columns match by name."""
    readers = {reader_of(path): path for path in paths}
    if len(readers) > 1:
        one, other, *_ = readers.values()
        raise SourceError(f"{one} and {other} are of different formats. Narrow the glob to one of them.")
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
        raise SourceError(f"{path}: {ending} files are not read. Save it as CSV, Parquet, JSON Lines or .xlsx.")
    if not path.is_file():
        raise SourceError(f"{path} is not a regular file. Save the data to a file, and name that.")
    return READERS.get(ending, "delimited")


def _labelled(paths: Sequence[Path]) -> dict[str, Path]:
    """Each path under the name that samples show: what follows the folder that all of them share."""
    whole = [os.path.abspath(path) for path in paths]
    folder = os.path.commonpath([os.path.dirname(name) for name in whole])
    return {os.path.relpath(name, folder): path for name, path in zip(whole, paths, strict=True)}

"""What the paths of source files mean: which are no data, and which columns their folders give."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.sources.places import File, absolute, full_path

# A file's columns that are not in the file, each with the text that it has in all of the rows.
PathColumns = NameMap[str | None]

_HIVE_FOLDER = re.compile(r"([^=]+)=(.*)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_hidden(name: str) -> bool:
    """Spark's markers and work folders, dot files, and the lock that Excel keeps beside an open workbook."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def matches(path: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path fits a glob, both given as their parts. `**` stands for any number of parts."""
    if not path or not pattern:
        return not path and set(pattern) <= {"**"}
    if pattern[0] == "**":
        return matches(path, pattern[1:]) or matches(path[1:], pattern)
    return (path[0] == pattern[0] or fnmatchcase(path[0], pattern[0])) and matches(path[1:], pattern[1:])


def hive_folders(path: File) -> list[str]:
    """The folders above a file that are named as `region=eu` is."""
    return [name for name in full_path(path).parent.parts if _HIVE_FOLDER.fullmatch(name)]


def hive_columns(paths: Collection[File], declared: Iterable[str]) -> dict[File, PathColumns]:
    """The columns of each file's `name=value` folders.

    One that holds the whole table inside some other folder, such as `run=7/project`, counts only if it is declared.
    """
    wanted = NameSet(declared)
    folders = {path: full_path(path).parent for path in paths}
    shared = Path(os.path.commonpath(list(folders.values()))).parts
    start = max(at for at, name in enumerate(shared) if not _HIVE_FOLDER.fullmatch(name))
    columns = {path: PathColumns() for path in paths}
    for path, folder in folders.items():
        for at, name in enumerate(folder.parts):
            if (found := _HIVE_FOLDER.fullmatch(name)) and (at > start or unquote(found[1]) in wanted):
                columns[path][unquote(found[1])] = None if found[2] in ("", _HIVE_NULL) else unquote(found[2])
    return columns


def file_list(paths: Iterable[File]) -> str:
    """Absolute paths or URLs, as a list for DuckDB's readers."""
    return f"[{', '.join(DUCKDB.text(glob.escape(str(absolute(path)))) for path in paths)}]"

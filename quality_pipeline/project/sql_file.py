"""A `.sql` file's text, and the `-- key: value` comments at its top."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.errors import ProjectError

# How each setting of a check is read.
CHECK_SETTINGS: dict[str, Callable[[Node], Any]] = {
    "on_failure": lambda node: node.choice(("block", "warn")),
    "tolerance": Node.allowance,
    "timeout": Node.duration,
}
HEADER_KEYS = ("description", "table", "dialect", *CHECK_SETTINGS)
_SOURCE_SUFFIXES = (".sql", ".yml", ".yaml", ".py", ".ipynb")


@dataclass(frozen=True)
class SqlFile:
    """A `.sql` file and its header's settings. Without a `description`, the header's other comments are one."""

    path: Path
    text: str
    header: Mapping[str, str]

    @classmethod
    def read(cls, path: Path, *, lenient: bool = False) -> SqlFile:
        """`lenient` is for files written for other tools: only a key spelt exactly as here is a setting."""
        try:
            text = path.read_text("utf-8-sig")
        except OSError as error:
            raise ProjectError(f"{path}: cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise ProjectError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
        header, prose = {}, []
        for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
            if line and not line.startswith("--"):
                break
            setting = re.fullmatch(r"--+\s*([\w -]+?)\s*:\s*(.*)", line)
            key = "" if not setting else setting[1] if lenient else re.sub("[ -]", "_", setting[1].lower())
            if setting and key in HEADER_KEYS:
                header[key] = setting[2]
            elif not lenient and (near := difflib.get_close_matches(key, HEADER_KEYS[2:], n=1, cutoff=0.85)):
                raise ProjectError(f"{path}, line {number}: `{key}` is not a setting. Did you mean `{near[0]}`?")
            else:
                prose.append(line.lstrip("- "))
        if description := " ".join(filter(None, prose)):
            header.setdefault("description", description)
        return cls(path, text, header)


def sql_files(folder: Path) -> list[Path]:
    """The `.sql` files in a folder and its subfolders, but for hidden ones."""
    files = (file for _, files in walk(folder, lambda child: child.name.startswith(".")) for file in files)
    return sorted(file for file in files if file.suffix.lower() == ".sql" and not file.name.startswith("."))


def walk(top: Path, is_skipped: Callable[[Path], bool]) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder from `top` down, once, with its source files. One that cannot be listed is an error."""

    def refuse(error: OSError) -> None:
        raise ProjectError(f"{error.filename}: cannot be read: {error.strerror}.")

    seen = set()
    for parent, children, names in os.walk(top, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(child for child in children if not is_skipped(Path(parent, child)))
        # A folder of data may hold many thousands of files, and a Path is slow to make.
        yield Path(parent), [Path(parent, name) for name in sorted(names) if name.lower().endswith(_SOURCE_SUFFIXES)]

"""A folder's checks and their settings. A comment that only looks like a setting stays a comment."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.rule import Rule, check_name
from quality_pipeline.errors import ContractError, ProjectError
from quality_pipeline.project.queries import dialect_of
from quality_pipeline.project.sql_file import CHECK_SETTINGS, SqlFile, sql_files


@dataclass(frozen=True, kw_only=True)
class FileCheck(Rule):
    """One `.sql` file as a check. `label` is its path in the folder, and `problem` why it cannot be run."""

    file: SqlFile
    label: str
    dialect: str | None = None
    timeout: timedelta | None = None
    problem: str | None = None

    @property
    def promise(self) -> str:
        return f"{self.file.path.name} returns no rows"


def read_checks(place: Path) -> list[FileCheck]:
    """`place` is a folder, or one file. A folder with no checks gives one that cannot be run."""
    if not place.exists():
        raise ProjectError(f"{place} does not exist. Give the folder that holds the .sql files.")
    checks: dict[str, FileCheck] = {}
    for path in sql_files(place) if place.is_dir() else [place]:
        name = check_name(path.stem, checks)
        checks[name] = _read(path, name, path.name if path == place else path.relative_to(place).as_posix())
    empty = f"{place} has no .sql files, so nothing was checked. Add one, or give another folder."
    return list(checks.values()) or [_unrunnable(place, "folder", place.resolve().name, empty)]


def _read(path: Path, name: str, label: str) -> FileCheck:
    try:
        file = SqlFile.read(path, lenient=True)
    except ProjectError as error:
        return _unrunnable(path, name, label, str(error))

    settings: dict[str, Any] = {"description": file.header.get("description")}
    for key, read in (CHECK_SETTINGS | {"dialect": lambda _: dialect_of(file)}).items():
        with suppress(ContractError, ProjectError):
            settings[key] = read(Node(file.header.get(key, "")))
    return FileCheck(key="sql", name=name, file=file, label=label, **settings)


def _unrunnable(path: Path, name: str, label: str, problem: str) -> FileCheck:
    return FileCheck(key="sql", name=name, file=SqlFile(path, "", {}), label=label, problem=problem)

"""Finding the tables and checks that a folder's files declare."""

from __future__ import annotations

import inspect
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.model import Contract, table_name
from quality_pipeline.errors import ContractError, ProjectError, suggestion
from quality_pipeline.project.decorators import MARK, CheckMark, TableMark
from quality_pipeline.project.functions import Function, file_of
from quality_pipeline.project.model import CHECK_TIMEOUT, Check, TableSpec
from quality_pipeline.project.modules import Importer
from quality_pipeline.project.notebooks import Notebook, is_table_notebook
from quality_pipeline.project.sql_file import SqlFile, sql_files

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query

_NOT_OURS = re.compile(
    r"[._].*|(workspace|dagster|defs|mkdocs|environment|(docker-)?compose|(.*[._])?config)\.ya?ml"
    r"|(test_.*|.*_test|conftest|setup)\.py",
    re.IGNORECASE,
)
_NOT_PIPELINES = re.compile(r"[._].*|checks|data|deploy|docs|node_modules|(.*[._-]|unit)?tests?")
_DECORATES = re.compile(rb"\b(qp|quality_pipeline)\.(table|check)\b|@(\w+\.)?(table|check)\b")


@dataclass
class Declarations:
    """Each check comes with the table that it says it gates, if it does."""

    tables: list[TableSpec] = field(default_factory=list)
    checks: list[tuple[Check, str | None]] = field(default_factory=list)


def read_folder(folder: Path) -> Declarations:
    """A folder that declares nothing itself is a folder of pipelines."""
    found, importer = Declarations(), Importer(folder)
    pipelines = list(_pipelines(folder))
    for pipeline in pipelines:
        _read_pipeline(pipeline, importer, folder, found, neighbours=set(pipelines) - {pipeline})
    return found


def _pipelines(folder: Path) -> Iterator[Path]:
    if _files(folder, ".yml", ".yaml", ".sql") or _modules(folder) or _notebooks(folder):
        yield folder
        return
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not _NOT_PIPELINES.fullmatch(child.name) and not (child / "pyvenv.cfg").exists():
            yield from _pipelines(child)
    if (folder / "checks").is_dir():  # across the pipelines
        yield folder


def _files(folder: Path, *suffixes: str, others_too: bool = False) -> list[Path]:
    files = (file for file in sorted(folder.iterdir()) if file.suffix.lower() in suffixes and file.is_file())
    return [file for file in files if others_too or is_ours(file.name)]


def is_ours(name: str) -> bool:
    """False for the files that other tools keep in a project's folder."""
    return not _NOT_OURS.fullmatch(name)


def _modules(folder: Path) -> list[Path]:
    """Only files that use the decorators are imported, so a script that lies beside them is never run."""
    files = (file for file in _files(folder, ".py") if not is_table_notebook(file))
    return [file for file in files if _DECORATES.search(file.read_bytes())]


def _notebooks(folder: Path) -> list[Path]:
    """Of a notebook that jupytext keeps in both forms, the .py."""
    files = [file for file in _files(folder, ".ipynb", ".py") if is_table_notebook(file)]
    return [file for file in files if file.suffix == ".py" or file.with_suffix(".py") not in files]


def _read_pipeline(folder: Path, importer: Importer, root: Path, found: Declarations, neighbours: set[Path]) -> None:
    # A file such as app_config.yml is another tool's, unless it is named for a table that is built here.
    files: dict[str, Path] = {}
    for file in _files(folder, ".yml", ".yaml", others_too=True):
        if files.setdefault(table_name(file).lower(), file) != file and is_ours(file.name):
            raise ProjectError(f"{file}: {folder.name} has two contracts of this name. Keep one.")
    tables = []
    for file in _files(folder, ".sql"):
        query = _query(file)
        tables.append(_built(file.stem, file, query, query.file.header.get("description"), None, files))
    tables += [_built(file.stem, file, Notebook.read(file, root), None, None, files) for file in _notebooks(folder)]
    values = (value for file in _modules(folder) for value in vars(importer.load(file)).values())
    for call in dict.fromkeys(value for value in values if inspect.getattr_static(value, MARK, None)):
        mark, file = getattr(call, MARK), file_of(call)
        if file.parent in neighbours:
            continue  # imported from a pipeline that declares it itself
        function = Function.inspect(call, root, mark.pure)
        if isinstance(mark, TableMark):
            tables.append(_built(mark.name, file, function, inspect.getdoc(call), mark.contract, files))
        elif isinstance(mark, CheckMark):
            settings = {"on_failure": mark.on_failure, "description": inspect.getdoc(call) or ""}
            settings |= {} if mark.tolerance is None else {"tolerance": str(mark.tolerance)}
            found.checks.append((_check(mark.name, "python", file, function, settings), mark.table))
    found.checks += _sql_checks(folder / "checks") if (folder / "checks").is_dir() else ()
    used = {table.contract.path.resolve() for table in tables if table.contract.path}
    alone = (file for file in files.values() if is_ours(file.name) and file.resolve() not in used)
    tables = [_loaded(file, tables) for file in alone] + tables
    found.tables += [replace(table, pipeline=_pipeline_name(folder)) for table in tables]


def _pipeline_name(folder: Path) -> str:
    """The folder's name, or its project's if it is a project's root: a checkout may be cloned under any name."""
    file = folder / "pyproject.toml"
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise ProjectError(f"{file} names the pipeline, and cannot be read: {error}") from None
    project = settings.get("project") or settings.get("tool", {}).get("poetry", {})
    return str(project.get("name") or folder.name)


def _sql_checks(folder: Path) -> Iterator[tuple[Check, str | None]]:
    for file in _modules(folder):
        raise ProjectError(f"{file}: only .sql files are read here. Move it up, beside the tables.")
    for file in sql_files(folder):
        query = _query(file)
        yield _check(file.stem, "sql", file, query, query.file.header), query.file.header.get("table")


def _query(file: Path) -> Query:
    from quality_pipeline.project.queries import Query

    return Query.parse(SqlFile.read(file))


def _built(
    name: str, file: Path, body: Query | Function, description: str | None, given: object, files: Mapping[str, Path]
) -> TableSpec:
    if isinstance(given, Contract):
        contract = given
    else:
        path = file.parent / str(given) if given else files.get(name.lower())
        contract = Contract.load(path, name) if path else Contract()
    if contract.source or contract.external:
        raise ProjectError(
            f"{contract.path or file}: `{name}` is built by {file.name}, so its contract takes no `source` or "
            "`external`. Remove that key, or give the loaded table a name of its own."
        )
    return TableSpec(
        name=name, contract=contract, file=file, body=body, description=contract.description or description
    )


def _loaded(file: Path, built: list[TableSpec]) -> TableSpec:
    contract, name = Contract.load(file), table_name(file)
    if not contract.source and not contract.external:
        near = suggestion(name, (table.name for table in built))
        raise ProjectError(
            f"{file}: nothing builds `{name}`. Add `source:` or `external: true`, or write {name}.sql or a "
            f"@qp.table function of that name. {near}".rstrip()
        )
    return TableSpec(name=name, contract=contract, file=file, description=contract.description)


def _check(name: str, key: str, file: Path, body: Query | Function, settings: Mapping[str, str]) -> Check:
    nodes = Node(dict(settings)).mapping()
    try:
        on_failure = nodes["on_failure"].choice(("block", "warn")) if "on_failure" in nodes else "block"
        tolerance = nodes["tolerance"].allowance() if "tolerance" in nodes else None
        timeout = nodes["timeout"].duration() if "timeout" in nodes else CHECK_TIMEOUT
    except ContractError as error:
        raise ProjectError(f"{file}: {error}") from None
    description = settings.get("description") or None
    return Check(
        key=key,
        name=name,
        on_failure=on_failure,
        tolerance=tolerance,
        timeout=timeout,
        description=description,
        body=body,
        file=file,
        tables={},
    )

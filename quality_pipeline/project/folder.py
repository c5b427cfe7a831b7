"""Finding the tables and checks that a folder's files declare."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quality_pipeline.contracts.declaration import Node
from quality_pipeline.contracts.model import Contract, table_name
from quality_pipeline.errors import ContractError, ProjectError, suggestion
from quality_pipeline.names import NameMap, same_name
from quality_pipeline.project.decorators import MARK, CheckMark, TableMark
from quality_pipeline.project.functions import Function, file_of
from quality_pipeline.project.layout import PipelineFiles, find_pipelines
from quality_pipeline.project.layout import is_ours as is_ours
from quality_pipeline.project.model import Check, TableSpec
from quality_pipeline.project.modules import Importer
from quality_pipeline.project.notebooks import Notebook
from quality_pipeline.project.sql_file import CHECK_SETTINGS, SqlFile

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query

_NOT_A_PART = " If this subfolder is no part of the pipeline, start its name with _."
# A check, with the table that it says it gates, if it does.
DeclaredCheck = tuple[Check, str | None]


def read_folder(folder: Path) -> tuple[list[TableSpec], list[DeclaredCheck]]:
    """What a pipeline declares, or all the pipelines in a folder of them."""
    importer, pipelines = Importer(folder), list(find_pipelines(folder))
    owners: dict[Callable[..., Any], PipelineFiles] = {}
    for pipeline in pipelines:
        for value in (value for file in pipeline.modules for value in vars(importer.load(file)).values()):
            # A function that one pipeline imports from another belongs to the one that defines it.
            if inspect.getattr_static(value, MARK, None) and (
                value not in owners or file_of(value) in pipeline.modules
            ):
                owners[value] = pipeline
    calls = [(pipeline, [call for call in owners if owners[call] is pipeline]) for pipeline in pipelines]
    tables = [table for pipeline, own in calls for table in _tables(pipeline, own, folder)]
    return tables, [check for pipeline, own in calls for check in _checks(pipeline, own, folder)]


def _tables(pipeline: PipelineFiles, calls: list[Callable[..., Any]], root: Path) -> list[TableSpec]:
    contracts = _contract_files(pipeline)
    built = []
    for file in pipeline.selects:
        query = _query(file, "" if file.parent == pipeline.folder else _NOT_A_PART)
        built.append(_built(file.stem, file, query, query.file.header.get("description"), None, contracts))
    built += [_built(file.stem, file, Notebook.read(file, root), None, None, contracts) for file in pipeline.notebooks]
    for call in calls:
        if isinstance(mark := getattr(call, MARK), TableMark):
            function = Function.inspect(call, root, mark.pure)
            built.append(_built(mark.name, file_of(call), function, inspect.getdoc(call), mark.contract, contracts))
    used = {table.contract.path.resolve() for table in built if table.contract.path}
    unused = [file for file in pipeline.contracts if file.resolve() not in used]
    loaded = [_loaded(file, built) for file in unused if not _is_exported_copy(file, contracts)]
    return [replace(table, pipeline=pipeline.name, pipeline_folder=pipeline.folder) for table in (*loaded, *built)]


def _contract_files(pipeline: PipelineFiles) -> NameMap[list[Path]]:
    """The YAML files that are named for each table. One such as app_config.yml counts if that table is built here."""
    files: NameMap[list[Path]] = NameMap()
    certain = set(pipeline.contracts)
    declaring = {file.parent for file in pipeline.declaring}
    for file in (file for file in pipeline.yaml if file in certain or file.parent in declaring):
        namesakes = files.setdefault(table_name(file), [])
        if is_ours(file.name) and any(other.parent == file.parent for other in namesakes):
            raise ProjectError(f"{file}: {file.parent.name} has two contracts of this name. Keep one.")
        namesakes.append(file)
    return files


def _is_exported_copy(file: Path, contracts: Mapping[str, list[Path]]) -> bool:
    """Whether it is the ODCS form of a contract that the pipeline has in its own form."""
    return file.stem.endswith(".odcs") and any(not f.stem.endswith(".odcs") for f in contracts[table_name(file)])


def _checks(pipeline: PipelineFiles, calls: list[Callable[..., Any]], root: Path) -> Iterator[DeclaredCheck]:
    for call in calls:
        if isinstance(mark := getattr(call, MARK), CheckMark):
            settings = {"on_failure": mark.on_failure, "description": inspect.getdoc(call) or ""}
            settings |= {} if mark.tolerance is None else {"tolerance": str(mark.tolerance)}
            function = Function.inspect(call, root, mark.pure)
            yield _check(mark.name, "python", file_of(call), function, settings), mark.table
    for file in pipeline.checks:
        query = _query(file)
        yield _check(file.stem, "sql", file, query, query.file.header), query.file.header.get("table")


def _query(file: Path, advice: str = "") -> Query:
    from quality_pipeline.project.queries import Query

    try:
        return Query.parse(SqlFile.read(file))
    except ProjectError as error:
        raise ProjectError(f"{error}{advice}") from None


def _built(
    name: str,
    file: Path,
    body: Query | Function,
    description: str | None,
    given: object,
    files: Mapping[str, list[Path]],
) -> TableSpec:
    if isinstance(given, Contract):
        contract = given
    else:
        nearest = sorted(files.get(name, ()), key=lambda path: (path.parent != file.parent, ".odcs" in path.suffixes))
        path = file.parent / str(given) if given else next(iter(nearest), None)
        contract = Contract.load(path, name) if path else Contract()
    if contract.source or contract.external:
        raise ProjectError(
            f"{contract.path or file}: `{name}` is built by {file.name}, so its contract takes no `source` or "
            "`external`. Remove that key, or give the loaded table a name of its own."
        )
    if contract.cursor and isinstance(body, Function) and not isinstance(body, Notebook):
        body = body.with_cursor()
    return TableSpec(
        name=name, contract=contract, file=file, body=body, description=contract.description or description
    )


def _loaded(file: Path, built: list[TableSpec]) -> TableSpec:
    contract, name = Contract.load(file), table_name(file)
    if not contract.source and not contract.external:
        for table in built:
            if same_name(table.name, name) and table.contract.path:
                raise ProjectError(f"{file}: `{name}` has its contract in {table.contract.path}. Keep one.")
        near = suggestion(name, (table.name for table in built))
        raise ProjectError(
            f"{file}: nothing builds `{name}`. Add `source:` or `external: true`, or write {name}.sql or a "
            f"@qp.table function of that name. {near}".rstrip()
        )
    return TableSpec(name=name, contract=contract, file=file, description=contract.description)


def _check(name: str, key: str, file: Path, body: Query | Function, settings: Mapping[str, str]) -> Check:
    try:
        options = {key: read(Node(settings[key], (key,))) for key, read in CHECK_SETTINGS.items() if key in settings}
    except ContractError as error:
        raise ProjectError(f"{file}: {error}") from None
    return Check(key=key, name=name, description=settings.get("description") or None, body=body, file=file, **options)

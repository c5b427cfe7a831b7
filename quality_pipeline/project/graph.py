"""Linking a folder's tables and checks into one graph, and refusing what is not one."""

from __future__ import annotations

import graphlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from quality_pipeline.contracts.key_rules import References
from quality_pipeline.contracts.metric import counterparts
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.rule import check_name
from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.names import NameMap, NameSet, same_name
from quality_pipeline.project.folder import read_folder
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Check, Project, TableSpec

# PostgreSQL's names have 63 bytes, and the quarantine's is 11 longer than its table's.
MAX_NAME = 52


def load_project(folder: str | os.PathLike[str]) -> Project:
    root = Path(folder).resolve()
    if not root.is_dir():
        raise ProjectError(f"{folder} is not a folder. Give the folder that holds the pipeline's files.")
    declared, checks = read_folder(root)
    if not declared:
        raise ProjectError(
            f"{folder} has no tables. Add a contract with `source:`, a .sql file or a @qp.table function."
        )
    tables = _by_name(declared)
    for key, table in tables.items():
        read = (_owner(tables, name) or name for name in (table.body.inputs if table.body else ()))
        inputs = [_find(tables, name, table.file).name for name in read]
        referenced = (rule.table for rule in table.contract.rules if isinstance(rule, References))
        parents = [_find(tables, name, table.contract_file).name for name in referenced if not same_name(name, key)]
        compared = [
            _find(tables, o.table, table.contract_file).name for o in counterparts(table.contract.rules).values()
        ]
        tables[key] = replace(
            table, inputs=tuple(NameSet(inputs)), parents=tuple(NameSet(parents)), counterparts=tuple(compared)
        )
    ancestors: dict[str, set[str]] = {}
    for table in _in_order(tables):
        ancestors[table.name] = {table.name}.union(*(ancestors[name] for name in table.dependencies))
    for check, named in checks:
        table, reads = _place(check, named, tables, ancestors)
        name = check_name(check.name, {rule.name for rule in table.rules})
        tables[table.name] = replace(table, checks=(*table.checks, replace(check, name=name, tables=reads)))
    for table in list(tables.values()):  # it binds both ways
        for partner in (_find(tables, name, table.contract_file).name for name in table.contract.publish_with):
            for one, other in ((table.name, partner), (partner, table.name)) if partner != table.name else ():
                tables[one] = replace(tables[one], publish_with=(*tables[one].publish_with, other))
    ordered = (replace(table, cuts=_cuts(table, tables)) for table in _in_order(tables))
    linked = NameMap((table.name, replace(table, reads=_reads(table, tables))) for table in ordered)
    for table in linked.values():
        _refuse_other_partition_column(table, linked)
        _refuse_endless_append(table)
    return Project(root, linked)


def _refuse_other_partition_column(table: TableSpec, tables: Mapping[str, TableSpec]) -> None:
    """Such a table would miss the rows that lie in its input's other partitions, unless it says what it `reads`."""
    own, undeclared = table.contract.partitions, (tables[name] for name in table.inputs if name not in table.reads)
    columns = {other.name: other.contract.partitions.column for other in undeclared if other.contract.partitions}
    if not own or not table.body or not columns:
        return
    if isinstance(table.body, Function):
        # Its code is not followed. But an input's column of the same name is most likely passed on.
        passed_on = (name for name in columns if own.column in NameSet(tables[name].contract.columns))
        aligned = set(columns) - {name for name in passed_on if not same_name(columns[name], own.column)}
    else:
        from quality_pipeline.project.partition_column import aligned_inputs

        aligned = aligned_inputs(table.body.tree, own.column, own.timezone, columns)
    for name in (name for name in columns if name not in aligned):
        raise ProjectError(
            f"{table.contract_file}: {table.name} is partitioned by `{own.column}`, which is not known "
            f"to come from `{columns[name]}`, the partition column of {name}, so a partition could miss rows. Say what "
            f"it reads: `reads: {{{name}: all}}`, a span back such as 3d, or 0d for its own window alone."
        )


def _refuse_endless_append(table: TableSpec) -> None:
    contract = table.contract
    if contract.write and not contract.write.key and not (contract.cursor or isinstance(contract.source, FileSource)):
        raise ProjectError(
            f"{table.contract_file}: `append` would add the same rows to {table.name} on every build. Say where a "
            "batch starts, as in `cursor: {column: created_at}`, or merge by a key."
        )


def _cuts(table: TableSpec, tables: Mapping[str, TableSpec]) -> dict[str, str]:
    growing = [name for name in table.inputs if table.contract.partitions and tables[name].contract.write]
    if not growing:
        return {}
    from quality_pipeline.project.cuts import cut_column

    declared = NameSet(table.contract.reads)
    found = {name: cut_column(table, tables[name], declared=name in declared) for name in growing}
    return {name: column for name, column in found.items() if column}


def _reads(table: TableSpec, tables: Mapping[str, TableSpec]) -> NameMap[timedelta | None]:
    """The contract's `reads`, by each input's own name."""
    read, file = NameSet((*table.inputs, *table.check_inputs)), table.contract_file
    for name in table.contract.reads:
        if name not in read:
            raise ProjectError(
                f"{file}: `reads` names `{name}`, which {table.name} and its checks do not read. "
                f"{did_you_mean(name, read) if read else 'Remove it.'}"
            )
        if not tables[name].contract.partitions and tables[name].name not in table.cuts:
            raise ProjectError(f"{file}: `{name}` has no partitions, so all of it is read. Remove it from `reads`.")
    return NameMap((tables[name].name, span) for name, span in table.contract.reads.items())


def _by_name(declared: Iterable[TableSpec]) -> NameMap[TableSpec]:
    tables: NameMap[TableSpec] = NameMap()
    for table in declared:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", table.name) or len(table.name) > MAX_NAME:
            raise ProjectError(
                f"{table.file}: `{table.name}` cannot name a table. Use a letter, then letters, digits and _, "
                f"{MAX_NAME} in all at most."
            )
        if (other := tables.setdefault(table.name, table)) is not table:
            raise ProjectError(f"{table.file}: `{table.name}` is also declared by {other.file}. Rename one.")
    for owner in tables.values():
        if clash := tables.get(f"{owner.name}_quarantine"):
            raise ProjectError(f"{clash.file}: `{clash.name}` is where {owner.name} quarantines its rows. Rename it.")
    return tables


def _owner(tables: Mapping[str, TableSpec], name: str) -> str | None:
    """The table whose quarantine has this name, if any."""
    owner, _, ending = name.rpartition("_")
    return owner if same_name(ending, "quarantine") and name not in tables and owner in tables else None


def _find(tables: Mapping[str, TableSpec], name: str, file: Path) -> TableSpec:
    if owner := _owner(tables, name):
        raise ProjectError(
            f"{file}: `{name}` is the quarantine of {owner}, which only a table's SELECT or function can read. Make a "
            "table of it, and name that here."
        )
    if name not in tables:
        raise ProjectError(
            f"{file}: there is no table `{name}`. {did_you_mean(name, tables)} "
            f"If it is already in the store, declare it in {name}.yml with `external: true`."
        )
    return tables[name]


def _in_order(tables: Mapping[str, TableSpec]) -> list[TableSpec]:
    needs = {table.name: table.dependencies for table in tables.values()}
    try:
        return [tables[name] for name in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        path = error.args[1]
        raise ProjectError(
            f"{tables[path[0]].file}: these tables form a cycle: {' -> '.join(path)}. Remove one link; "
            "the tables that a `references` rule or a check reads count too."
        ) from None


def _place(
    check: Check, named: str | None, tables: Mapping[str, TableSpec], ancestors: Mapping[str, set[str]]
) -> tuple[TableSpec, dict[str, str]]:
    """The table that a check gates, and the table behind each name that it reads."""
    names = list(check.body.inputs)
    table = _find(tables, named, check.file) if named else None
    reads = {}
    if table and isinstance(check.body, Function) and table.name not in NameSet(names):
        if not names:
            raise ProjectError(f"{check.file}: `{check.name}` takes no table. Give it a parameter `{table.name}`.")
        reads[names.pop(0)] = table.name
    reads |= {name: _find(tables, name, check.file).name for name in names}
    last = [name for name in reads.values() if ancestors[name] >= set(reads.values())]
    if not table and not last:
        raise ProjectError(
            f"{check.file}: cannot tell which table this check gates, as none of those it reads descends from all "
            f"the others. Say which in its first line: -- table: {next(iter(reads.values()), 'NAME')}"
        )
    return table or tables[last[0]], reads

"""`build --sample`: a pipeline from end to end on the first rows of its sources, in a throw-away store."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dagster as dg

from quality_pipeline.contracts.declaration import Allowance
from quality_pipeline.contracts.key_rules import References
from quality_pipeline.contracts.metric import Metric
from quality_pipeline.contracts.reading import TableSource
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.table_rules import TableRule
from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.candidates import from_database
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Request
from quality_pipeline.names import NameSet
from quality_pipeline.orchestration.code_location import CodeLocation
from quality_pipeline.orchestration.direct_invocation import requests_of, selection_of
from quality_pipeline.orchestration.steps import BuildOptions
from quality_pipeline.planning.planner import require_sources
from quality_pipeline.project.model import Check, Project, TableSpec
from quality_pipeline.project.source_files import source_store
from quality_pipeline.results import TableResult
from quality_pipeline.runner.observer import Observer
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.urls import local_path
from quality_pipeline.testing.input_overrides import detached
from quality_pipeline.testing.sandbox import Sandbox

R = TypeVar("R", bound=Rule)


def run_sample(code: CodeLocation, options: BuildOptions, rows: int, observer: Observer) -> list[TableResult]:
    """The selected tables and all that they need. The configured store is only read, for external tables."""
    if options.select:
        asked = dict.fromkeys(request.table.name for request in requests_of(code, replace(options, partitions=None)))
        options = replace(options, select=",".join(f"+{selection_of(code, name)}" for name in asked) or options.select)
    requests, store, results = requests_of(code, options), code.store(), []
    require_sources(request.table for request in requests)
    observer.planned(len(requests))
    with tempfile.TemporaryDirectory(prefix="quality-pipeline-") as folder:
        sandbox = Sandbox(Path(folder), observer)
        whole = {request.project: _looked_up(request.project) for request in requests}
        projects = {project: replace(project, tables=dict(_adapted(project, whole[project]))) for project in whole}
        for index, request in enumerate(requests):
            table, project = request.table, projects[request.project]
            limit = None if table.inputs or table.name in whole[request.project] else rows
            reads = _from_database(request, store) if _in_database(table) else None
            requests[index] = replace(
                request, project=project, table=project.tables[table.name], override=reads, limit=limit
            )
        for attempt in sandbox.build(requests, lambda table: _resources(table, code.resources, store, sandbox)):
            result, table, limit = attempt.result, attempt.request.table, attempt.request.limit
            if result.outcome != "blocked":
                whole_source = "" if table.inputs else "read whole: other tables reference it"
                result = replace(result, reason=f"first {rows:,} rows" if limit else whole_source)
            results.append(sandbox.runner.report(result))
    return results


def _in_database(table: TableSpec) -> bool:
    return table.contract.external or isinstance(table.contract.source, TableSource)


def _from_database(request: Request, store: Store) -> Callable[[Reader], Rows]:
    if isinstance(source := request.table.contract.source, TableSource):
        return partial(from_database, request, source_store(request.table), source.table)
    return partial(from_database, request, store, request.table.name)


def _looked_up(project: Project) -> set[str]:
    """The tables behind the parents of `references`. Cut short, they would make orphans of sound rows."""
    origins: dict[str, set[str]] = {}
    for table in project.tables.values():
        origins[table.name] = {table.name}.union(*(origins[name] for name in table.inputs))
    tables = project.tables.values()
    return {name for table in tables for parent in table.parents for name in origins[parent] - origins[table.name]}


def _adapted(project: Project, whole: Collection[str]) -> Iterator[tuple[str, TableSpec]]:
    """Each table, on which the rules that a few rows cannot be held to only warn."""
    cut: set[str] = set()
    for table in project.tables.values():
        if cut.intersection(table.inputs) or not (table.inputs or table.name in whole):
            cut.add(table.name)
        table = detached(table) if _in_database(table) else table
        contract = copy.copy(table.contract)
        if table.name in cut:
            contract.max_quarantined = Allowance(Decimal(100), percent=True)
        contract.rules = tuple(_relaxed(rule, table, cut) for rule in contract.rules)
        checks = tuple(_relaxed(check, table, cut) for check in table.checks)
        yield table.name, replace(table, contract=contract, checks=checks)


def _relaxed(rule: R, table: TableSpec, cut: Collection[str]) -> R:
    if isinstance(rule, References):
        unfair = rule.table in NameSet(cut)
    elif isinstance(rule, Check) and len(read := set(rule.tables.values())) > 1:
        unfair = any(name in cut for name in read)
    elif isinstance(rule, Metric) and rule.equals:
        unfair = not NameSet(cut).isdisjoint((table.name, rule.equals.table))
    else:
        unfair = table.name in cut and (isinstance(rule, TableRule) or bool(rule.tolerance and rule.tolerance.percent))
    return replace(rule, on_failure="warn") if unfair else rule


def _resources(table: TableSpec, configured: Mapping[str, Any], store: Store, sandbox: Sandbox) -> dict[str, Any]:
    """The configured resources, but none that leads to the configured store."""
    resources = {}
    for name in (name for function in table.functions for name in function.resources):
        if name not in configured:
            raise ProjectError(f"{table.name} uses the resource `{name}`, which the definitions do not have.")
        resource = configured[name]
        values = (v.get_value() if isinstance(v, dg.EnvVar) else v for v in getattr(resource, "__dict__", {}).values())
        leads = any(isinstance(value, str) and _leads_to(store, value) for value in values)
        twin = sandbox.twin(type(resource))
        if leads and twin is None:
            raise ProjectError(
                f"The resource `{name}` of {table.name} points at the store, which a sample must not touch. "
                "Leave that table out with --select."
            )
        resources[name] = twin if leads or (twin is not None and hasattr(twin, "url")) else resource
    return resources


def _leads_to(store: Store, setting: str) -> bool:
    """Whether a path or URL is the store's, or lies in its folder."""
    place = setting.rpartition(":///")[2]
    if ":///" in store.url:
        return Path(os.path.realpath(os.path.expanduser(place))).is_relative_to(local_path(store.url).resolve())
    return store.url.partition("://")[2].rpartition("@")[2].partition("?")[0] in setting

"""What the `materialize` fixture does and returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
from click import unstyle

from quality_pipeline.contracts.reading import TableSource
from quality_pipeline.errors import ProjectError, QualityPipelineError, StoreError, did_you_mean
from quality_pipeline.gate.request import Request
from quality_pipeline.project.model import Project
from quality_pipeline.reports.terminal import evidence
from quality_pipeline.results import CheckResult, TableResult
from quality_pipeline.stores.store import Store, quarantine_name
from quality_pipeline.testing.input_overrides import InputOverride, needed, partition_keys
from quality_pipeline.testing.sandbox import Sandbox


@dataclass(frozen=True, repr=False)
class Run:
    """A finished test build. `run[TABLE]` is a published table as a frame. `results` has each table or partition."""

    results: list[TableResult]
    store: Store
    _project: Project
    _folder: Path
    _tables: Sequence[str]
    _options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, project: Project, folder: Path, tables: Sequence[str], **options: Any) -> Run:
        """Build in the store that is kept in `folder`. What a table's own function raises is raised."""
        __tracebackhide__ = True
        sandbox = Sandbox(folder)
        return cls(_build(sandbox, project, tables, **options), sandbox.store, project, folder, tables, options)

    def again(self, **changes: Any) -> Run:
        """Build once more in the same store, with some options changed. Given `inputs` add to the earlier ones."""
        __tracebackhide__ = True
        inputs = {**(self._options.get("inputs") or {}), **changes.get("inputs", {})}
        return Run.of(self._project, self._folder, self._tables, **self._options | changes | {"inputs": inputs})

    @property
    def ok(self) -> bool:
        return all(result.ok for result in self.results)

    def __getitem__(self, table: str) -> pd.DataFrame:
        """What a reader sees. If nothing is published, the test fails with the reason."""
        __tracebackhide__ = True
        name = self._project.table(table).name
        try:
            return self.store.read(name)
        except StoreError:
            raise AssertionError(f"{name} is not published.\n{self.explain()}") from None

    def quarantine(self, table: str) -> pd.DataFrame:
        """The rows that were set aside, with `_failed_checks`. There may be none."""
        name = quarantine_name(self._project.table(table).name)
        return self.store.read(name) if name in self.store.tables() else pd.DataFrame({"_failed_checks": []})

    def result(self, table: str, partition: str | None = None) -> TableResult:
        """`partition` is needed only where several were built."""
        name = self._project.table(table).name
        found = [each for each in self.results if each.table == name and partition in (None, each.partition)]
        if len(found) != 1:
            built = ", ".join(each.label for each in found or self.results)
            raise ProjectError(f"The run has {len(found)} results for {name}. Name one of: {built}.")
        return found[0]

    def check(self, table: str, name: str, partition: str | None = None) -> CheckResult:
        __tracebackhide__ = True
        result = self.result(table, partition)
        if not result.checks:
            raise AssertionError(f"No check of {result.label} ran.\n{self.explain()}")
        if name not in (names := [check.name for check in result.checks]):
            raise ProjectError(f"{result.label} has no check `{name}`. {did_you_mean(name, names)}")
        return result.check(name)

    def explain(self) -> str:
        """Every failure with its evidence, or else what was built."""
        failures = "\n".join(explained(result) for result in self.results if not result.ok)
        return failures or f"Built: {', '.join(result.label for result in self.results) or 'nothing'}."

    def __repr__(self) -> str:
        """pytest shows this when `assert run.ok` fails."""
        failures = "; ".join(" ".join(result.explain().split()) for result in self.results if not result.ok)
        return f"<Run: {failures or 'ok'}>"


def explained(result: TableResult) -> str:
    return unstyle("\n".join(evidence(result))).strip() or result.explain()


def _build(
    sandbox: Sandbox,
    project: Project,
    names: Sequence[str],
    *,
    inputs: Mapping[str, Any] | None = None,
    partition: str | None = None,
    config: Mapping[str, Mapping[str, Any]] | None = None,
    resources: Mapping[str, Any] | None = None,
    now: datetime | None = None,
) -> list[TableResult]:
    __tracebackhide__ = True
    asked = {project.table(name).name for name in names}
    given = {project.table(name).name: data for name, data in (inputs or {}).items()}
    tables = needed(project, asked, given)
    overrides = {
        table.name: InputOverride.of(table, given[table.name], gated=not asked or table.name in asked)
        for table in tables
        if table.name in given
    }
    for table in tables:
        if table.name not in given and (table.contract.external or isinstance(table.contract.source, TableSource)):
            raise ProjectError(
                f"{table.name} is read from a database, which tests never open. "
                f'Give rows that stand in for it: inputs={{"{table.name}": frame}}.'
            )
    settings = {}
    for name, own in (config or {}).items():
        table = project.table(name)
        table.refuse_unknown_settings(own)
        settings[table.name] = own
    now = now or datetime.now(UTC)
    keys = partition_keys(project, tables, overrides, partition, now)
    project = replace(project, tables={**project.tables, **{name: each.table for name, each in overrides.items()}})
    requests, results = [], []
    with sandbox.held_open(project.tables[table.name] for table in tables):
        for name, key in ((table.name, key) for table in tables for key in keys[table.name]):
            request = Request(project, project.tables[name], key, config=settings.get(name, {}), now=now)
            override, alone = overrides.get(name), len(keys[name]) == 1
            if override and not alone and request.window not in override.windows:
                sandbox.close(request)
            else:
                requests.append(override.serving(request, alone=alone) if override else request)
        for attempt in sandbox.build(requests, lambda table: resources or {}):
            if (result := attempt.result).outcome == "crashed":
                raise attempt.exception or QualityPipelineError(result.explain())
            if not attempt.request.is_fixture:
                results.append(result)
            elif not result.ok:
                raise ProjectError(f"The rows that stand in for {result.table} do not fit it.\n{explained(result)}")
    return results

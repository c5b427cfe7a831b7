"""A pipeline as a graph of tables, each with the checks of its gate."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from quality_pipeline.buckets.objects import BucketFile
from quality_pipeline.buckets.urls import BucketUrl
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.names import NameSet
from quality_pipeline.project.functions import Function

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query


@dataclass(frozen=True, kw_only=True, eq=False)
class Check(Rule):
    """A SQL or Python check in a table's gate. `tables` has the table behind each name that it reads."""

    body: Query | Function
    file: Path
    tables: Mapping[str, str] = field(default_factory=dict)
    timeout: timedelta = timedelta(hours=1)

    @property
    def promise(self) -> str:
        return f"{self.file.name} returns no rows" if self.key == "sql" else f"{self.name} holds"


@dataclass(frozen=True, kw_only=True, eq=False)
class TableSpec:
    """A table as its pipeline declares it: its contract, the code that builds it, and its checks.

    Without a `body`, the contract's `source` or `external` says where the rows are. `inputs` are the tables that the
    body reads, and `parents` those that `references` rules name. `reads` says how far before its own window a partition
    reads a table, where None is all of it. `pipeline` is the pipeline's name, which is the same in every checkout, and
    `pipeline_folder` its top folder. `cuts` has the column by which it reads only that much of a growing table.
    """

    name: str
    contract: Contract
    file: Path
    body: Query | Function | None = None
    inputs: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    counterparts: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    publish_with: tuple[str, ...] = ()
    description: str | None = None
    reads: Mapping[str, timedelta | None] = field(default_factory=dict)
    cuts: Mapping[str, str] = field(default_factory=dict)
    pipeline: str = ""
    pipeline_folder: Path = Path()

    @property
    def kind(self) -> str:
        if self.body:
            return "python" if isinstance(self.body, Function) else "sql"
        return "external" if self.contract.external else "source"

    @property
    def group(self) -> str:
        return self.file.parent.name

    @property
    def check_inputs(self) -> tuple[str, ...]:
        """The other tables that its SQL and Python checks read, and the `counterparts` that `equals` names."""
        names = (name for check in self.checks for name in check.tables.values())
        return tuple(dict.fromkeys(name for name in (*names, *self.counterparts) if name != self.name))

    @property
    def quarantines(self) -> dict[str, str]:
        """The quarantines that its body reads, each with the input that it belongs to."""
        read = NameSet(self.body.inputs if self.body else ())
        return {f"{name}_quarantine": name for name in self.inputs if f"{name}_quarantine" in read}

    @property
    def dependencies(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.inputs, *self.parents, *self.check_inputs)))

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Everything in its gate."""
        return (*self.contract.rules, *self.checks)

    @property
    def functions(self) -> list[Function]:
        return [body for body in (self.body, *(check.body for check in self.checks)) if isinstance(body, Function)]

    @property
    def contract_file(self) -> Path:
        return self.contract.path or self.file

    def refuse_unknown_settings(self, names: Iterable[str]) -> None:
        kinds = (kind for function in self.functions for kind in function.configs.values())
        known = [*(name for kind in kinds for name in kind.model_fields), *self.contract.vars]
        for name in names:
            if name not in known:
                raise ProjectError(f"{self.name} has no setting `{name}`. {did_you_mean(name, known)}")


@dataclass(frozen=True, eq=False)
class Project:
    """The tables of a folder, by name in any letter case, in an order in which they can be built."""

    folder: Path
    tables: Mapping[str, TableSpec]

    def table(self, name: str) -> TableSpec:
        if name not in self.tables:
            raise ProjectError(f"{shown(self.folder)} has no table `{name}`. {did_you_mean(name, self.tables)}")
        return self.tables[name]


def shown(path: Path | BucketUrl | BucketFile) -> str:
    """A path for messages: from the working directory, if it is under it."""
    return os.path.relpath(path) if isinstance(path, Path) and path.is_relative_to(Path.cwd()) else str(path)

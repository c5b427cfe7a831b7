"""From a command's FOLDER and store options to its code location."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, fields
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quality_pipeline.cli import options
from quality_pipeline.errors import ProjectError
from quality_pipeline.stores.urls import SCHEMA_VARIABLE, STORE_VARIABLE, WAIT_VARIABLE

if TYPE_CHECKING:
    from quality_pipeline.orchestration.code_location import CodeLocation
    from quality_pipeline.orchestration.steps import BuildOptions


@dataclass(frozen=True)
class Location:
    """The pipeline and store that a command works on, and the part of them that it selects."""

    folder: Path | None
    store: str | None
    schema: str | None
    wait: float | None
    defer: bool = False
    select: str | None = None
    partition: str | None = None
    config: Path | None = None

    @contextmanager
    def loaded(self) -> Iterator[CodeLocation]:
        """The folder, else the definitions of ./workspace.yaml, on the chosen store, which is printed.

        Within the block, what users' code prints goes to standard error, so that standard output has the report alone.
        """
        # Through the environment, a code location's own resources follow the choice too.
        wait = None if self.wait is None else f"{self.wait:f}"
        chosen = {STORE_VARIABLE: self.store, SCHEMA_VARIABLE: self.schema, WAIT_VARIABLE: wait}
        before = {name: os.environ.get(name) for name in chosen}
        _set({name: value for name, value in chosen.items() if value})
        try:
            with redirect_stdout(sys.stderr):
                code, own_schema = _folder(self.folder) if self.folder else _workspace(self.store, self.schema)
                if self.defer:
                    code.default_schema = _default_schema(code, own_schema, before[SCHEMA_VARIABLE])
                click.echo(f"Store: {options.place_of(code.store())}", err=True)
                yield code
        finally:
            _set(before)

    @property
    def run_config(self) -> dict[str, Any]:
        import yaml

        try:
            config = yaml.safe_load(self.config.read_bytes()) or {} if self.config else {}
        except (OSError, yaml.YAMLError) as error:
            cause = getattr(error, "strerror", None) or "it is not YAML"
            raise ProjectError(f"{self.config}: cannot read the run configuration: {cause}.") from None
        ops = config.get("ops", {}) if isinstance(config, dict) else None
        if not isinstance(ops, dict) or not all(
            isinstance(op, dict) and isinstance(op.get("config", {}), dict) for op in ops.values()
        ):
            raise ProjectError(f"{self.config}: expected `ops: {{TABLE: {{config: {{NAME: VALUE}}}}}}`.")
        return config

    def build_options(self, **flags: bool) -> BuildOptions:
        from quality_pipeline.gate.request import Flags
        from quality_pipeline.orchestration.steps import BuildOptions

        chosen = Flags(refetch=bool(self.partition), **flags)
        return BuildOptions(select=self.select, partitions=self.partition, flags=chosen, run_config=self.run_config)


def taking(*further: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A decorator that gives a command FOLDER, the store's options and `further` ones, as its argument `where`."""

    def decorate(function: Callable[..., None]) -> Any:
        @wraps(function)
        def command(**given: Any) -> None:
            function(Location(**{f.name: given.pop(f.name) for f in fields(Location) if f.name in given}), **given)

        all_options = (options.wait, *reversed(further), options.schema, options.store, options.folder)
        return reduce(lambda decorated, option: option(decorated), all_options, command)

    return decorate


def _folder(folder: Path) -> tuple[CodeLocation, None]:
    from quality_pipeline.orchestration.operations import location_of

    if os.getcwd() not in sys.path:  # as `dagster dev` does, for the user's own modules
        sys.path.append(os.getcwd())
    return location_of(folder), None


def _workspace(store: str | None, schema: str | None) -> tuple[CodeLocation, str | None]:
    """With the schema that its own resource names, unless another store was chosen."""
    import dagster as dg

    from quality_pipeline.orchestration.dagster_location import DagsterLocation
    from quality_pipeline.orchestration.io_manager import StoreIOManager
    from quality_pipeline.orchestration.naming import STORE_KEY
    from quality_pipeline.orchestration.workspace import load_workspace

    defs = load_workspace(Path("workspace.yaml").absolute())
    resources = defs.resources or {}
    if (own := resources.get(STORE_KEY)) and (store or schema):
        chosen = StoreIOManager(url=store, schema=schema) if store else own.in_schema(schema)
        resources = {key: chosen if value is own else value for key, value in resources.items()}
        kept = ("assets", "asset_checks", "jobs", "schedules", "sensors", "executor", "loggers")
        defs = dg.Definitions(resources=resources, **{name: getattr(defs, name) for name in kept})
    return DagsterLocation(defs), own.schema_ if own and not store else None


def _default_schema(code: CodeLocation, *others: str | None) -> str:
    """The schema that there would be without `--schema`: the first of the `others` that differs from it."""
    if not (chosen := code.store().options.schema):
        raise ProjectError("--defer reads what a schema lacks from the default one. Name that schema with --schema.")
    return next((name for name in others if name and name != chosen), "")


def _set(variables: dict[str, Any]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

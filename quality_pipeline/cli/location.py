"""From a command's FOLDER and store options to Dagster definitions."""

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
    import dagster as dg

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
    def definitions(self) -> Iterator[dg.Definitions]:
        """The folder's definitions, else those of ./workspace.yaml, on the chosen store, which is printed.

        Within the block, what users' code prints goes to standard error, so that standard output has the report alone.
        """
        # Through the environment, a code location's own resources follow the choice too.
        wait = None if self.wait is None else f"{self.wait:f}"
        chosen = {STORE_VARIABLE: self.store, SCHEMA_VARIABLE: self.schema, WAIT_VARIABLE: wait}
        before = {name: os.environ.get(name) for name in chosen}
        _set({name: value for name, value in chosen.items() if value})
        try:
            with redirect_stdout(sys.stderr):
                from quality_pipeline.orchestration.naming import store_of

                loaded = _load(self.folder)
                defs = loaded if self.folder else _on_store(loaded, self.store, self.schema)
                if self.defer:
                    defs = _deferring(defs, None if self.store else loaded, before[SCHEMA_VARIABLE])
                click.echo(f"Store: {options.place_of(store_of(defs))}", err=True)
                yield defs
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


def _load(folder: Path | None) -> dg.Definitions:
    from dagster_shared.record import replace

    from quality_pipeline.orchestration.io_manager import duckdb_resource
    from quality_pipeline.orchestration.naming import store_of
    from quality_pipeline.orchestration.pipeline import load_pipeline
    from quality_pipeline.orchestration.workspace import load_workspace

    if folder:
        if os.getcwd() not in sys.path:  # as `dagster dev` does, for the user's own modules
            sys.path.append(os.getcwd())
        defs = load_pipeline(folder)
        offered = {"duckdb": duckdb_resource(store_of(defs), folder)}
        return replace(defs, resources={**offered, **(defs.resources or {})})
    return load_workspace(Path("workspace.yaml").absolute())


def _on_store(defs: dg.Definitions, store: str | None, schema: str | None) -> dg.Definitions:
    from dagster_shared.record import replace

    from quality_pipeline.orchestration.io_manager import StoreIOManager
    from quality_pipeline.orchestration.naming import STORE_KEY

    resources = dict(defs.resources or {})
    if not (own := resources.get(STORE_KEY)) or not (store or schema):
        return defs
    chosen = (
        StoreIOManager(url=store, schema=schema)
        if store
        else StoreIOManager(**own.model_dump(by_alias=True) | {"schema": schema})
    )
    return replace(defs, resources={key: chosen if value is own else value for key, value in resources.items()})


def _deferring(defs: dg.Definitions, loaded: dg.Definitions | None, from_environment: str | None) -> dg.Definitions:
    """With the schema that there would be without `--schema`: that of the `loaded` resource, or of the environment."""
    from dagster_shared.record import replace

    from quality_pipeline.orchestration.io_manager import StoreIOManager
    from quality_pipeline.orchestration.naming import DEFAULT_STORE_KEY, STORE_KEY, store_of

    if not (chosen := store_of(defs).options.schema):
        raise ProjectError("--defer reads what a schema lacks from the default one. Name that schema with --schema.")
    resources = dict(defs.resources or {})
    own = (loaded.resources or {})[STORE_KEY].schema_ if loaded else None
    default = next((name for name in (own, from_environment) if name and name != chosen), "")
    manager = StoreIOManager(**resources[STORE_KEY].model_dump(by_alias=True) | {"schema": default})
    return replace(defs, resources=resources | {DEFAULT_STORE_KEY: manager})


def _set(variables: dict[str, Any]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

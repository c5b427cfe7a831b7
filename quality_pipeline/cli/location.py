"""From a command's FOLDER and store options to Dagster definitions."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quality_pipeline.cli.options import place_of
from quality_pipeline.errors import ProjectError
from quality_pipeline.stores.urls import SCHEMA_VARIABLE, STORE_VARIABLE, WAIT_VARIABLE

if TYPE_CHECKING:
    import dagster as dg


@contextmanager
def definitions(
    folder: Path | None, store: str | None, schema: str | None = None, wait: float | None = None
) -> Iterator[dg.Definitions]:
    """The folder's definitions, else those of ./workspace.yaml, on the chosen store, which is printed.

    Within the block, what users' code prints goes to standard error, so that standard output holds the report alone.
    """
    # Through the environment, a code location's own resources follow the choice too.
    chosen = {STORE_VARIABLE: store, SCHEMA_VARIABLE: schema, WAIT_VARIABLE: None if wait is None else f"{wait:f}"}
    before = {name: os.environ.get(name) for name in chosen}
    _set({name: value for name, value in chosen.items() if value})
    try:
        with redirect_stdout(sys.stderr):
            from quality_pipeline.orchestration.naming import store_of

            defs = _load(folder, store, schema)
            click.echo(f"Store: {place_of(store_of(defs))}", err=True)
            yield defs
    finally:
        _set(before)


def run_config(file: Path | None) -> dict[str, Any]:
    import yaml

    try:
        config = yaml.safe_load(file.read_bytes()) or {} if file else {}
    except (OSError, yaml.YAMLError) as error:
        raise ProjectError(
            f"{file}: cannot read the run configuration: {getattr(error, 'strerror', None) or 'it is not YAML'}."
        ) from None
    ops = config.get("ops", {}) if isinstance(config, dict) else None
    if not isinstance(ops, dict) or not all(
        isinstance(op, dict) and isinstance(op.get("config", {}), dict) for op in ops.values()
    ):
        raise ProjectError(f"{file}: expected `ops: {{TABLE: {{config: {{NAME: VALUE}}}}}}`.")
    return config


def _load(folder: Path | None, store: str | None, schema: str | None) -> dg.Definitions:
    from dagster_shared.record import replace

    from quality_pipeline.orchestration.io_manager import StoreIOManager, duckdb_resource
    from quality_pipeline.orchestration.naming import STORE_KEY, store_of
    from quality_pipeline.orchestration.pipeline import load_pipeline
    from quality_pipeline.orchestration.workspace import load_workspace

    if folder:
        if os.getcwd() not in sys.path:  # as `dagster dev` does, for the user's own modules
            sys.path.append(os.getcwd())
        defs = load_pipeline(folder)
        offered = {"duckdb": duckdb_resource(store_of(defs), folder)}
        return replace(defs, resources={**offered, **(defs.resources or {})})
    defs = load_workspace(Path("workspace.yaml").absolute())
    resources = dict(defs.resources or {})
    if not (own := resources.get(STORE_KEY)) or not (store or schema):
        return defs
    chosen = (
        StoreIOManager(url=store, schema=schema)
        if store
        else StoreIOManager(**own.model_dump(by_alias=True) | {"schema": schema})
    )
    return replace(defs, resources={key: chosen if value is own else value for key, value in resources.items()})


def _set(variables: dict[str, Any]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

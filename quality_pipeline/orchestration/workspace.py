"""The definitions of the code location that a workspace.yaml names."""

from __future__ import annotations

import importlib
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

from quality_pipeline.errors import ProjectError, QualityPipelineError


def load_workspace(file: Path) -> dg.Definitions:
    if not file.is_file():
        raise ProjectError(
            f"There is no {file.name} in {file.parent}. Give the pipeline's folder, as in `build orders`."
        )
    try:
        (entry,) = yaml.safe_load(file.read_bytes())["load_from"]
        ((kind, target),) = entry.items()
        key = {"python_module": "module_name", "python_package": "package_name", "python_file": "relative_path"}[kind]
        settings = target if isinstance(target, dict) else {key: target}
        name = settings[key]
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError):
        raise ProjectError(
            f"{file}: expected `load_from` with one python_module or python_file. Otherwise give the pipeline's folder."
        ) from None
    sys.path.insert(0, str(file.parent / settings.get("working_directory", ".")))
    try:
        found = (
            runpy.run_path(str(file.parent / name)) if kind == "python_file" else vars(importlib.import_module(name))
        )
    except QualityPipelineError:
        raise
    except Exception as error:
        raise ProjectError(
            f"{name} cannot be loaded: {''.join(traceback.format_exception_only(error)).strip()}"
        ) from None
    return _definitions(found, settings.get("attribute"), name)


def _definitions(namespace: dict[str, Any], attribute: str | None, name: str) -> dg.Definitions:
    for value in (namespace.get(attribute or "defs"), *namespace.values()):
        if isinstance(value, dg.Definitions):
            return value
        if type(value).__name__ == "LazyDefinitions":  # what @dg.definitions makes
            definitions: dg.Definitions = value()  # type: ignore[misc]
            return definitions
    raise ProjectError(f"{name} has no Dagster definitions. Add `defs = qp.load_pipeline(...)`.")

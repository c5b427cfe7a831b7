"""Calling a user's function with its tables, configuration and resources."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.engines.handle import Table
from quality_pipeline.gate.request import Request
from quality_pipeline.project.functions import Function


def as_arguments(function: Function, engine: Engine, tables: Mapping[str, Relation]) -> dict[str, Any]:
    """The function's tables by parameter. A `qp.Table` works while `engine` is open, and can query all of them."""
    return {
        name: Table.among(name, engine, tables) if kind is Table else as_argument(engine, tables[name], name, kind)
        for name, kind in function.tables.items()
    }


def takes_handle(function: Function) -> bool:
    return any(kind is Table for kind in function.tables.values())


def as_argument(engine: Engine, rows: Relation, name: str, annotation: Any) -> Any:
    """The rows as the annotation asks: an Arrow table, a Polars frame or, by default, a pandas frame."""
    table = engine.collect(rows, name)
    library = getattr(annotation, "__module__", "").partition(".")[0]
    if library == "pyarrow":
        return table
    if library == "polars":
        return annotation(table)
    from quality_pipeline.engines.frames import to_pandas

    return to_pandas(table)


def arguments(function: Function, tables: Mapping[str, Any], request: Request) -> dict[str, Any]:
    provided = {name: request.provided[name] for name in function.provided}
    return {**tables, **function.configured(request.config), **provided}

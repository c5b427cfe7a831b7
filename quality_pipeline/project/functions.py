"""A user's function: which parameters are tables, and which the orchestrator provides."""

from __future__ import annotations

import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from quality_pipeline.engines.handle import Table
from quality_pipeline.errors import ProjectError
from quality_pipeline.project.code import Code, code_of, library_versions

_RESOURCES = (
    "dagster.ResourceDefinition",
    "dagster._config.pythonic_config.ConfigurableResourceFactory",
    "dagster._core.definitions.resource_annotation.TreatAsResourceParam",
)
_UNIONS = (typing.Union, types.UnionType, typing.Annotated)


@dataclass(frozen=True, eq=False)
class Function:
    """A user's Python table or check, with the annotations of its parameters sorted by what each is given.

    `provided` are `context` and Dagster resources. A check that `asserts` returns nothing. `pure` is the user's own
    word on it, if any.
    """

    call: Callable[..., Any]
    code: Code
    tables: Mapping[str, Any]
    configs: Mapping[str, Any]
    provided: Mapping[str, Any] = field(default_factory=dict)
    asserts: bool = False
    pure: bool | None = None
    takes_since: bool = False

    @classmethod
    def inspect(cls, call: Callable[..., Any], root: Path, pure: bool | None = None) -> Function:
        signature, namespace = inspect.signature(call), inspect.unwrap(call).__globals__
        tables, configs, provided = {}, {}, {}
        for name, parameter in signature.parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise ProjectError(f"{file_of(call)}: `{call.__name__}` must take each table by name, without * or /.")
            annotation = _resolved(parameter.annotation, namespace)
            if name == "context" or _is_resource(annotation):
                provided[name] = annotation
            elif _is_subclass(annotation, "dagster.Config"):
                configs[name] = annotation
            elif parameter.default is parameter.empty or _is_frame(annotation):
                tables[name] = annotation
        asserts = signature.return_annotation in (None, "None")
        takes_handle = any(kind is Table for kind in tables.values())
        code = code_of(call, root, takes_handle=takes_handle, takes_context="context" in provided)
        return cls(call, code, tables, configs, provided, asserts, pure)

    def with_cursor(self) -> Function:
        """As the body of a table with a cursor, whose value a parameter `since` then gets."""
        if "since" not in inspect.signature(self.call).parameters:
            return self
        return replace(self, tables={n: kind for n, kind in self.tables.items() if n != "since"}, takes_since=True)

    # Any function may depend on the order of its inputs' rows.
    reads_order = True

    @property
    def digest(self) -> str:
        return self.code.digest

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.tables)

    @property
    def resources(self) -> tuple[str, ...]:
        return tuple(name for name in self.provided if name != "context")

    @property
    def volatile_reason(self) -> str | None:
        """Why equal code, configuration and inputs may give another result."""
        if self.pure is not None:
            return None if self.pure else "it is declared not to be pure"
        if self.resources:
            return f"it uses the resource {self.resources[0]}"
        return self.code.volatile_reason if self.tables else "it has no input tables"

    @property
    def libraries(self) -> Mapping[str, str]:
        """The versions of the distributions that its code imports, and of those that make its frames."""
        frames = {getattr(kind, "__module__", "").partition(".")[0] for kind in self.tables.values()}
        modules = self.code.imports | ({"pandas"} if frames - {"polars", "pyarrow"} else set())
        return library_versions(modules | {"numpy"} if "pandas" in modules else modules)

    def configured(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Its `dg.Config` arguments. A table and its checks share one set of values, by field name."""
        try:
            return {
                name: kind(**{key: values[key] for key in kind.model_fields if key in values})
                for name, kind in self.configs.items()
            }
        except ValueError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())  # type: ignore[attr-defined]
            raise ProjectError(
                f"The configuration of `{self.call.__name__}` is wrong. {faults}. See --config."
            ) from None


def file_of(call: Callable[..., Any]) -> Path:
    return Path(inspect.unwrap(call).__code__.co_filename)


def _resolved(annotation: Any, namespace: dict[str, Any]) -> Any:
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, namespace)  # as typing.get_type_hints does, but one name at a time
    except Exception:  # imported for type checking only
        return annotation


def _is_subclass(annotation: Any, *classes: str) -> bool:
    """The classes go by their full names. A library that is not yet imported has no subclasses, and stays unloaded."""
    found = (getattr(sys.modules.get(module), name, None) for module, name in (c.rsplit(".", 1) for c in classes))
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, tuple(filter(None, found)))


def _is_resource(annotation: Any) -> bool:
    marked = "resource_param" in getattr(annotation, "__metadata__", ())  # by `dg.ResourceParam[...]`
    return marked or _is_subclass(annotation, *_RESOURCES)


def _is_frame(annotation: Any) -> bool:
    if isinstance(annotation, str):  # its library is imported for type checking only
        return "DataFrame" in re.findall(r"\w+", annotation)
    options = typing.get_args(annotation) if typing.get_origin(annotation) in _UNIONS else [annotation]
    return any(_is_subclass(kind, "pandas.DataFrame", "polars.DataFrame", "polars.LazyFrame") for kind in options)

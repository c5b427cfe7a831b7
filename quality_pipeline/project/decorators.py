"""`@qp.table` and `@qp.check`. They only mark a function, which stays a plain callable."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, overload

from quality_pipeline.contracts.model import Contract
from quality_pipeline.errors import ProjectError

F = TypeVar("F", bound=Callable[..., Any])

MARK = "__quality_pipeline__"


@dataclass(frozen=True)
class TableMark:
    """The arguments of `@qp.table`, kept on the function."""

    name: str
    contract: Contract | str | os.PathLike[str] | None
    pure: bool | None


@dataclass(frozen=True)
class CheckMark:
    """The arguments of `@qp.check`, kept on the function."""

    table: str
    name: str
    on_failure: str
    tolerance: int | str | None
    pure: bool | None


@overload
def table(function: F, /) -> F: ...
@overload
def table(
    *, name: str | None = ..., contract: Contract | str | os.PathLike[str] | None = ..., pure: bool | None = ...
) -> Callable[[F], F]: ...
def table(function: Any = None, /, *, name: str | None = None, contract: Any = None, pure: bool | None = None) -> Any:
    """Make a function a table. Its parameters name its input tables; it returns a frame.

    The contract is `NAME.yml` beside the file, unless `contract` gives one, or a path from the file's folder.
    While nothing changes, a function that is known to be pure is skipped. `pure` says so, or denies it, for any.
    """

    def mark(function: F) -> F:
        return _marked(function, TableMark(name or _plain(function).__name__, contract, pure))

    if function is not None and not callable(function):
        raise ProjectError(f'Write @qp.table(name="{function}") to give a table another name than its function.')
    return mark(function) if function else mark


def check(
    table: str,
    *,
    name: str | None = None,
    on_failure: Literal["block", "warn"] = "block",
    tolerance: int | str | None = None,
    pure: bool | None = None,
) -> Callable[[F], F]:
    """Make a function part of a table's gate. It gets the rows that would be published.

    It returns a bool, a boolean Series of the valid rows, or a frame of the failing ones. One that is annotated
    `-> None` asserts instead. `pure` is as for a table.
    """
    if not isinstance(table, str):
        raise ProjectError('@qp.check needs the name of the table that it gates, as in @qp.check("orders").')

    def mark(function: F) -> F:
        return _marked(function, CheckMark(table, name or _plain(function).__name__, on_failure, tolerance, pure))

    return mark


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    if not inspect.isfunction(plain := inspect.unwrap(function)):
        raise ProjectError(f"A table or check is a function, not a {type(plain).__name__}. Call it from one.")
    return plain


def _marked(function: F, mark: TableMark | CheckMark) -> F:
    """A second mark would take the first one's place, and a check would then never run."""
    if (plain := _plain(function)) is function and getattr(function, MARK, mark) != mark:
        raise ProjectError(f"`{plain.__name__}` is a table or check already. Write another function that calls it.")
    if not isinstance(mark.pure, bool | None):
        raise ProjectError(f"`{plain.__name__}` has pure={mark.pure!r}. Write True or False, or leave it out.")
    setattr(function, MARK, mark)
    return function

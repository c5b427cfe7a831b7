"""The toolkit's exceptions. Each message says what is wrong, where, and what to do next."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quality_pipeline.results import TableResult


class QualityPipelineError(Exception):
    """Something could not start or be evaluated. The message is meant for the user, as it is."""


class ContractError(QualityPipelineError):
    """A contract is wrong. `path` is the chain of keys that leads to the fault."""

    def __init__(self, message: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.path = path


class SourceError(QualityPipelineError):
    """A file, frame or outside table cannot be read."""


class SettingNeeded(SourceError):
    """A file can be read only once the contract has a `read` setting, which the message names.

    `settings` has the value, where the file itself shows it. `init` adopts those.
    """

    def __init__(self, message: str, **settings: str | int) -> None:
        super().__init__(message)
        self.settings = settings


class ProjectError(QualityPipelineError):
    """A pipeline folder does not make a graph of tables."""


class StoreError(QualityPipelineError):
    """A store cannot be reached, read or written."""


class QueryError(QualityPipelineError):
    """An engine refused a query. Engines quote values in their errors; `without_values` never does."""

    def __init__(self, message: str, without_values: str | None = None) -> None:
        super().__init__(message)
        self.without_values = without_values or message


class OwnCodeError(Exception):
    """A table's own function or SQL failed. The text is ready to show."""


class DataQualityError(QualityPipelineError):
    """Data failed a check. `result` has the evidence."""

    def __init__(self, message: str, result: TableResult | None = None) -> None:
        super().__init__(message)
        self.result = result


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The one of `choices` that is most like `word` in any letter case, if one is near."""
    names = {name.lower(): name for name in choices}
    return next((names[found] for found in difflib.get_close_matches(word.lower(), names, n=1)), None)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`. Empty when none is near."""
    return f"Did you mean `{found}`?" if (found := nearest(word, choices)) else ""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them when none is near."""
    names = list(choices)
    if sentence := suggestion(word, names):
        return sentence
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"Choose from: {listed}." if names else "There are none."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs an optional extra, naming the install command if that is missing."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise QualityPipelineError(
            f"`{error.name}` is not installed. In the quality-pipeline checkout, run: pip install '.[{extra}]'"
        ) from None

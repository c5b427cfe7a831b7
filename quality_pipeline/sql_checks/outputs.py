"""The listeners to which each check of a folder is reported."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

import click

from quality_pipeline.reports.terminal import check_evidence, coloured, printable
from quality_pipeline.results import CheckResult


class CheckRows(list[Any]):
    """A check's first rows, or one row with its message if it has none to show. `result` has the whole count."""

    def __init__(self, rows: Iterable[Any], result: CheckResult) -> None:
        super().__init__(rows)
        self.result = result


class Output(Protocol):
    """A listener, such as a user's logger, to which each check is reported as it starts and ends."""

    def log(self, test_name: str, test_result: Any, code: str | None, /) -> object:
        """Called with None when a check starts, then with [] if it passes or with its rows if it only warns."""

    def error(self, test_name: str, test_result: Any, code: str, /) -> object:
        """Called when a check fails, or cannot be evaluated."""


class ConsoleOutput:
    """The default output: it prints progress on standard output, and failures on standard error."""

    def log(self, test_name: str, test_result: CheckRows | None = None, code: str | None = None) -> None:
        if test_result:
            click.echo("\n".join(check_evidence(test_result.result)))
        else:
            click.echo(f"  {coloured('running' if test_result is None else 'passed')} {printable(test_name)}")

    def error(self, test_name: str, test_result: CheckRows, code: str) -> None:
        click.echo("\n".join(check_evidence(test_result.result)), err=True)

"""A build's progress on standard error: a live bar at a terminal, else a line as each table ends."""

from __future__ import annotations

import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import click

from quality_pipeline.results import TableResult
from quality_pipeline.runner.observer import Observer

if TYPE_CHECKING:
    from rich.progress import Progress


class BuildProgress(Observer):
    """An observer that shows how far a build has come, and which table each of its threads is at."""

    def __init__(self) -> None:
        self._bar = _bar() if sys.stderr.isatty() else None
        self._task = self._bar.add_task("planning", total=None) if self._bar else None
        self._done = self._total = 0
        self._labels: dict[int, str] = {}
        self._guard = threading.Lock()

    def shown(self) -> AbstractContextManager[object]:
        return self._bar or nullcontext()

    def planned(self, steps: int) -> None:
        self._total = steps
        self._update("planning")

    def started(self, label: str) -> None:
        with self._guard:
            self._labels[threading.get_ident()] = label
            self._update(label)

    def waiting(self, message: str) -> None:
        with self._guard:
            click.echo(message, err=True)

    def finished(self, result: TableResult) -> None:
        with self._guard:
            self._done += 1
            self._labels.pop(threading.get_ident(), None)
            self._update(result.label)
            if not self._bar and result.outcome != "unchanged":
                click.echo(f"[{self._done}/{self._total}] {result.label} {result.outcome}", err=True)

    def _update(self, label: str) -> None:
        if self._bar and self._task is not None:
            label = ", ".join(self._labels.values()) or label
            self._bar.update(self._task, description=label, completed=self._done, total=self._total)


def _bar() -> Progress:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    label = progress.TextColumn("{task.description}", markup=False)
    return progress.Progress(*columns, label, console=Console(stderr=True), transient=True)

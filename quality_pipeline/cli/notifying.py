"""`--notify`: an alert when a command fails."""

from __future__ import annotations

from collections.abc import Sequence

import click

from quality_pipeline.reports import alerts
from quality_pipeline.reports.delivery import NOTIFY_VARIABLE, channels
from quality_pipeline.results import TableResult

ATTEMPTS = 3


def _remember(context: click.Context, parameter: click.Parameter, urls: tuple[str, ...]) -> None:
    """A wrong URL is refused now, not on the day that something fails."""
    context.meta[__name__] = channels(urls)


option = click.option(
    "--notify",
    metavar="URL",
    multiple=True,
    envvar=NOTIFY_VARIABLE,
    expose_value=False,
    callback=_remember,
    help=f"An apprise URL to alert if anything fails. [env: {NOTIFY_VARIABLE}]",
)


def mute() -> None:
    """A trial run is no incident."""
    click.get_current_context().meta.pop(__name__, None)


def of_results(results: Sequence[TableResult]) -> None:
    _send(alerts.of_results(results))


def of_error(command: str | None) -> None:
    _send([alerts.Alert(f"quality-pipeline {command}", "could not run", ["Its standard error has the cause."])])


def _send(found: Sequence[alerts.Alert]) -> None:
    context = click.get_current_context(silent=True)
    for channel in context.meta.get(__name__, ()) if context and found else ():
        if not channel.send(alerts.message(found), ATTEMPTS):
            click.echo(f"Error: the alert did not reach {channel.name} in {ATTEMPTS} attempts.", err=True)

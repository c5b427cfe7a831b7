"""`--notify`: an alert when a command fails."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import click

from quality_pipeline.contracts.ownership import Ownership
from quality_pipeline.reports import alerts
from quality_pipeline.reports.delivery import NOTIFY_VARIABLE, Routes
from quality_pipeline.results import TableResult

ATTEMPTS = 3


@dataclass
class _Audience:
    """Who hears of this command's tables."""

    routes: Routes
    ownerships: Mapping[str, Ownership] = field(default_factory=dict)


def _remember(context: click.Context, parameter: click.Parameter, urls: tuple[str, ...]) -> None:
    """A wrong URL is refused now, not on the day that something fails."""
    context.meta[__name__] = _Audience(Routes(urls))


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


def concerning(ownerships: Mapping[str, Ownership]) -> None:
    """Say who owns the command's tables, by their names in its results."""
    if audience := _audience():
        audience.ownerships = ownerships
        audience.routes.include(ownership.owner for ownership in ownerships.values())


def of_results(results: Sequence[TableResult]) -> None:
    if audience := _audience():
        _send(audience.routes, alerts.of_results(results, audience.ownerships))


def of_error(command: str | None) -> None:
    if audience := _audience():
        owners = list(dict.fromkeys([None, *(ownership.owner for ownership in audience.ownerships.values())]))
        details = ["Its standard error has the cause."]
        _send(audience.routes, [alerts.Alert(f"quality-pipeline {command}", "could not run", details, owners=owners)])


def _audience() -> _Audience | None:
    context = click.get_current_context(silent=True)
    return context.meta.get(__name__) if context else None


def _send(routes: Routes, found: Sequence[alerts.Alert]) -> None:
    for channel, own in routes.distribute(found).items():
        if not channel.send(alerts.message(own), ATTEMPTS, or_title=True):
            click.echo(f"Error: the alert did not reach {channel.name} in {ATTEMPTS} attempts.", err=True)

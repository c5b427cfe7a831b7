"""`quality-pipeline drill`."""

from __future__ import annotations

import re
from dataclasses import replace
from decimal import Decimal

import click

from quality_pipeline.cli import location, options
from quality_pipeline.errors import ProjectError

_partition = click.option("--partition", metavar="KEY", help="The partition to drill. [default: the latest with rows]")


def _percentage(context: click.Context, parameter: click.Parameter, text: str | None) -> Decimal:
    if text is not None and not (re.fullmatch(r"[0-9]+(\.[0-9]+)?%", text) and Decimal(text[:-1]) <= 100):
        raise click.BadParameter("give a percentage, with its sign: 80%.")
    return Decimal(text[:-1] if text else 0)


@click.command("drill")
@location.taking(options.select, _partition, options.config)
@click.option("--min-caught", metavar="PERCENT", callback=_percentage, help="Exit 1 if fewer faults are stopped: 80%.")
@click.option("--misses", is_flag=True, help="List only the faults that were not stopped.")
@options.text_or_json
def command(where: location.Location, min_caught: Decimal, misses: bool, output_format: str) -> None:
    """Test the checks: inject faults into a copy of each published table, and see which get through."""
    from quality_pipeline.gate.request import Flags
    from quality_pipeline.orchestration.direct_invocation import requests_of
    from quality_pipeline.reports.drill import counted, drill_json, drill_text, score
    from quality_pipeline.testing.drill import drill

    trials = []
    with where.loaded() as code:
        requests = requests_of(code, replace(where.build_options(), flags=Flags()))
        for name in dict.fromkeys(request.table.name for request in requests):
            own = [request for request in requests if request.table.name == name]
            found = list(drill(own, code.store(), code.resources, any_partition=not where.partition))
            click.echo(f"{name}: {score(found) if found else 'not drilled, as it has no published rows'}", err=True)
            trials += found
    if not trials:
        raise ProjectError("No table has published rows to inject faults into. Run `quality-pipeline build` first.")
    click.echo(drill_json(trials) if output_format == "json" else drill_text(trials, only_misses=misses))
    if counted(trials, "stopped") * 100 < min_caught * len(trials):
        click.echo(f"{score(trials)}: that is under --min-caught {min_caught}%.", err=True)
        raise SystemExit(1)

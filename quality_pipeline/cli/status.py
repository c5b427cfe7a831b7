"""`quality-pipeline status`."""

from __future__ import annotations

from datetime import UTC, datetime

import click

from quality_pipeline.cli import location, options


@click.command("status")
@location.taking(options.defer, options.select, options.partition, options.config)
@options.text_or_json
def command(where: location.Location, output_format: str) -> None:
    """Say what `build` would run and why, and which rejections stand. Nothing is written."""
    from quality_pipeline.orchestration.build import forecast
    from quality_pipeline.orchestration.naming import projects_of, store_of
    from quality_pipeline.reports.status import TableStatus, status_json, status_text
    from quality_pipeline.runner.housekeeping import leftovers

    with where.definitions() as defs:
        decisions = forecast(defs, where.build_options())
        left = leftovers(projects_of(defs), store_of(defs), datetime.now(UTC))
    statuses = [TableStatus.of(decision) for decision in decisions]
    if output_format == "json":
        click.echo(status_json(statuses, left.undeclared))
    else:
        click.echo("\n".join(filter(None, (status_text(statuses), left.notice))))

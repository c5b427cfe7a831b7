"""`quality-pipeline status`."""

from __future__ import annotations

from datetime import UTC, datetime

import click

from quality_pipeline.cli import location, options


@click.command("status")
@location.taking(options.defer, options.select, options.partition, options.config)
@options.text_or_json
def command(where: location.Location, output_format: str) -> None:
    """Say how each table stands, and what `build` would run and why. Nothing is written."""
    from quality_pipeline.orchestration.build import forecast
    from quality_pipeline.orchestration.naming import projects_of, store_of
    from quality_pipeline.orchestration.steps import store_for
    from quality_pipeline.planning.conditions import read_conditions
    from quality_pipeline.reports.status import TableStatus, status_json, status_text
    from quality_pipeline.runner.housekeeping import leftovers

    with where.definitions() as defs:
        build_options = where.build_options()
        decisions, store = forecast(defs, build_options), store_for(defs, build_options)
        tables = {
            found.table.name: found
            for project in projects_of(defs)
            for found in read_conditions(project, store, build_options.now, decisions)
        }
        left = leftovers(projects_of(defs), store_of(defs), datetime.now(UTC))
    statuses = [TableStatus.of(decision, tables.get(decision.state.table)) for decision in decisions]
    if output_format == "json":
        click.echo(status_json(statuses, tables.values(), left.undeclared))
    else:
        click.echo("\n".join(filter(None, (status_text(statuses, tables.values()), left.notice))))

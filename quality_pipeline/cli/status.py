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
    from quality_pipeline.orchestration.steps import store_for
    from quality_pipeline.planning.conditions import read_conditions
    from quality_pipeline.reports.status import TableStatus, status_json, status_text
    from quality_pipeline.runner.housekeeping import leftovers

    with where.loaded() as code:
        build_options = where.build_options()
        decisions, store = forecast(code, build_options), store_for(code, build_options)
        tables = {
            found.table.name: found
            for project in code.projects
            for found in read_conditions(project, store, build_options.now, decisions)
        }
        left = leftovers(code.projects, code.store(), datetime.now(UTC))
    statuses = [TableStatus.of(decision, tables.get(decision.state.table)) for decision in decisions]
    if output_format == "json":
        click.echo(status_json(statuses, tables.values(), left.undeclared))
    else:
        click.echo("\n".join(filter(None, (status_text(statuses, tables.values()), left.notice))))

"""`quality-pipeline status`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import location, options


@click.command("status")
@options.folder
@options.store
@options.schema
@options.defer
@options.select
@options.partition
@options.config
@options.wait
@options.text_or_json
def command(
    folder: Path | None,
    store: str | None,
    schema: str | None,
    defer: bool,
    select: str | None,
    partition: str | None,
    config: Path | None,
    wait: float | None,
    output_format: str,
) -> None:
    """Say what `build` would run and why, and which rejections stand. Nothing is written."""
    from quality_pipeline.orchestration.build import forecast
    from quality_pipeline.orchestration.steps import BuildOptions
    from quality_pipeline.reports.status import TableStatus, status_json, status_text

    with location.definitions(folder, store, schema, wait, defer=defer) as defs:
        decisions = forecast(
            defs, BuildOptions(select=select, partitions=partition, run_config=location.run_config(config))
        )
    statuses = [TableStatus.of(decision) for decision in decisions]
    click.echo(status_json(statuses) if output_format == "json" else status_text(statuses))

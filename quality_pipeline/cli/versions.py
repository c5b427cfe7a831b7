"""`quality-pipeline versions`."""

from __future__ import annotations

import click

from quality_pipeline.cli import location, options


@click.command("versions")
@click.argument("table")
@location.taking(options.one_partition)
@options.text_or_json
def command(where: location.Location, table: str, output_format: str) -> None:
    """List the versions of TABLE that are kept, newest first."""
    from quality_pipeline.orchestration.operations import versions
    from quality_pipeline.reports.versions import versions_json, versions_text

    with where.loaded() as code:
        found = versions(code, table, partition=where.partition)
    options.show(versions_json(found) if output_format == "json" else versions_text(found), output_format)

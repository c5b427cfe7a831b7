"""`quality-pipeline versions`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import location, options


@click.command("versions")
@click.argument("table")
@options.folder
@options.store
@options.schema
@options.one_partition
@options.wait
@options.text_or_json
def command(
    table: str,
    folder: Path | None,
    store: str | None,
    schema: str | None,
    partition: str | None,
    wait: float | None,
    output_format: str,
) -> None:
    """List the versions of TABLE that are kept, newest first."""
    from quality_pipeline.orchestration.operations import versions
    from quality_pipeline.reports.versions import versions_json, versions_text

    with location.definitions(folder, store, schema, wait) as defs:
        found = versions(defs, table, partition=partition)
    options.show(versions_json(found) if output_format == "json" else versions_text(found), output_format)

"""`quality-pipeline replay`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import location, options


@click.command("replay")
@click.argument("table")
@location.taking(options.config)
@click.option("--from", "file", type=options.LocalPath(path_type=Path), metavar="FILE", help="The rows, corrected.")
@options.text_or_json
def command(where: location.Location, table: str, file: Path | None, output_format: str) -> None:
    """Offer the quarantined rows of a growing TABLE as a batch. What passes leaves the quarantine."""
    from quality_pipeline.orchestration.operations import attempt_replay

    with where.loaded() as code:
        results = attempt_replay(code, table, file, where.run_config)
    options.finish(results, output_format)

"""`quality-pipeline drop`."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict

import click

from quality_pipeline.cli import location, options
from quality_pipeline.errors import QualityPipelineError


@click.command("drop")
@click.argument("table")
@location.taking()
@click.option("--versions", is_flag=True, help="Remove only the table's earlier versions.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@options.text_or_json
def command(where: location.Location, table: str, versions: bool, yes: bool, output_format: str) -> None:
    """Remove TABLE with its quarantine and its versions, even if the pipeline no longer declares it."""
    from quality_pipeline.runner.dropping import Dropped, drop

    def confirm(foreseen: Dropped) -> None:
        with suppress(click.Abort):  # nobody is there to answer
            if yes or click.confirm(f"Drop {foreseen}? This cannot be undone.", err=True):
                return
        raise QualityPipelineError("Nothing was dropped. Answer yes, or pass --yes.")

    with where.loaded() as code:
        dropped = drop(code.projects, code.store(), table, versions_only=versions, confirm=confirm)
    options.show(json.dumps(asdict(dropped)) if output_format == "json" else f"Dropped {dropped}.", output_format)

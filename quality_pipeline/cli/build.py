"""`quality-pipeline build`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import location, options


@click.command("build")
@options.folder
@options.store
@options.schema
@options.select
@options.partition
@options.config
@click.option("--force", is_flag=True, help="Build tables even if nothing changed.")
@click.option("--allow-stale", is_flag=True, help="Build on the last good version of a rejected or crashed input.")
@click.option("--adopt", is_flag=True, help="Replace tables that this toolkit did not write.")
@options.wait
@options.notify
@options.output_format
def command(
    folder: Path | None,
    store: str | None,
    schema: str | None,
    select: str | None,
    partition: str | None,
    config: Path | None,
    force: bool,
    allow_stale: bool,
    adopt: bool,
    wait: float | None,
    output_format: str,
) -> None:
    """Build what changed in a pipeline FOLDER, or in the code location of ./workspace.yaml."""
    from quality_pipeline.cli.progress import BuildProgress
    from quality_pipeline.gate.request import Flags
    from quality_pipeline.orchestration.build import run_build
    from quality_pipeline.orchestration.steps import Order

    flags = Flags(force=force, allow_stale=allow_stale, adopt=adopt)
    order = Order(select=select, partitions=partition, flags=flags, run_config=location.run_config(config))
    with location.definitions(folder, store, schema, wait) as defs:
        progress = BuildProgress()
        with progress.shown():
            results = run_build(defs, order, progress)
    options.finish(results, output_format)

"""`quality-pipeline build`."""

from __future__ import annotations

from dataclasses import replace

import click

from quality_pipeline.cli import location, notifying, options


@click.command("build")
@location.taking(options.defer, options.select, options.partition, options.config)
@options.flags
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    help="Build up to N independent tables at once, on PostgreSQL or Spark.",
)
@click.option(
    "--sample",
    type=click.IntRange(1, 2**62),
    metavar="N",
    help="Try the pipeline on the first N rows of each source, in a temporary store.",
)
@click.option("--pdb", is_flag=True, help="Enter the debugger where a table's function crashes.")
@options.notify
@options.output_format
def command(
    where: location.Location, jobs: int, sample: int | None, pdb: bool, output_format: str, **flags: bool
) -> None:
    """Build what changed in a pipeline FOLDER, or in the code location of ./workspace.yaml."""
    from quality_pipeline.cli.debugger import StoppingAtCrashes
    from quality_pipeline.cli.progress import BuildProgress
    from quality_pipeline.orchestration.build import run_build

    if sample and where.defer:
        raise click.UsageError("--sample builds in a temporary store, so it cannot go with --defer.")
    if sample:
        notifying.mute()
    chosen = replace(where.build_options(**flags), jobs=jobs)
    with where.loaded() as code:
        notifying.concerning(code.ownerships)
        progress = StoppingAtCrashes() if pdb else BuildProgress()
        if sample:
            from quality_pipeline.testing.sample import run_sample

            click.echo("This is a sample: it is published to a temporary store instead.", err=True)
        with progress.shown():
            results = run_sample(code, chosen, sample, progress) if sample else run_build(code, chosen, progress)
    options.finish(results, output_format)

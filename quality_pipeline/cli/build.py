"""`quality-pipeline build`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import location, notifying, options


@click.command("build")
@options.folder
@options.store
@options.schema
@options.defer
@options.select
@options.partition
@options.config
@click.option("--force", is_flag=True, help="Build tables even if nothing changed.")
@click.option("--allow-stale", is_flag=True, help="Build on the last good version of a rejected or crashed input.")
@click.option("--adopt", is_flag=True, help="Take over tables that another pipeline or program wrote.")
@click.option("--together", is_flag=True, help="Commit all of the run's tables, or none.")
@click.option(
    "--sample",
    type=click.IntRange(1, 2**62),
    metavar="N",
    help="Try the pipeline on the first N rows of each source, in a temporary store.",
)
@click.option("--pdb", is_flag=True, help="Enter the debugger where a table's function crashes.")
@options.wait
@options.notify
@options.output_format
def command(
    folder: Path | None,
    store: str | None,
    schema: str | None,
    defer: bool,
    select: str | None,
    partition: str | None,
    config: Path | None,
    force: bool,
    allow_stale: bool,
    adopt: bool,
    together: bool,
    sample: int | None,
    pdb: bool,
    wait: float | None,
    output_format: str,
) -> None:
    """Build what changed in a pipeline FOLDER, or in the code location of ./workspace.yaml."""
    from quality_pipeline.cli.debugger import StoppingAtCrashes
    from quality_pipeline.cli.progress import BuildProgress
    from quality_pipeline.gate.request import Flags
    from quality_pipeline.orchestration.build import run_build
    from quality_pipeline.orchestration.ownership import ownerships
    from quality_pipeline.orchestration.steps import BuildOptions

    if sample and defer:
        raise click.UsageError("--sample builds in a temporary store, so it cannot go with --defer.")
    if sample:
        notifying.mute()
    flags = Flags(force=force, allow_stale=allow_stale, adopt=adopt, together=together, refetch=bool(partition))
    order = BuildOptions(select=select, partitions=partition, flags=flags, run_config=location.run_config(config))
    with location.definitions(folder, store, schema, wait, defer=defer) as defs:
        notifying.concerning(ownerships(defs))
        progress = StoppingAtCrashes() if pdb else BuildProgress()
        if sample:
            from quality_pipeline.testing.sample import run_sample

            click.echo("This is a sample: it is published to a temporary store instead.", err=True)
        with progress.shown():
            results = run_sample(defs, order, sample, progress) if sample else run_build(defs, order, progress)
    options.finish(results, output_format)

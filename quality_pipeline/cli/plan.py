"""`quality-pipeline plan`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import location, options


@click.command("plan")
@options.folder
@options.store
@options.schema
@options.defer
@options.select
@options.partition
@options.config
@click.option("--force", is_flag=True, help="Try tables even if nothing changed.")
@click.option("--together", is_flag=True, help="As `build --together`.")
@click.option("--allow-stale", is_flag=True, help="As `build --allow-stale`.")
@click.option("--adopt", is_flag=True, help="As `build --adopt`.")
@options.wait
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown", "html"]),
    default="text",
    show_default=True,
)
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
    **flags: bool,
) -> None:
    """Stage and audit what `build` would, and show the verdicts and diffs. Nothing is published or recorded."""
    from quality_pipeline.cli.progress import BuildProgress
    from quality_pipeline.gate.request import Flags
    from quality_pipeline.orchestration.plan import run_plan
    from quality_pipeline.orchestration.steps import BuildOptions
    from quality_pipeline.reports import plan as reports

    order = BuildOptions(
        select=select,
        partitions=partition,
        flags=Flags(refetch=bool(partition), **flags),
        run_config=location.run_config(config),
    )
    with location.definitions(folder, store, schema, wait, defer=defer) as defs, (progress := BuildProgress()).shown():
        plan = run_plan(defs, order, progress)
    options.finish_with(getattr(reports, f"to_{output_format}")(plan), [each.result for each in plan], output_format)

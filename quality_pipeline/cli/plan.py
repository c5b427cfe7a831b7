"""`quality-pipeline plan`."""

from __future__ import annotations

import click

from quality_pipeline.cli import location, options


@click.command("plan")
@location.taking(options.defer, options.select, options.partition, options.config)
@options.flags
@options.formats("text", "json", "markdown", "html")
def command(where: location.Location, output_format: str, **flags: bool) -> None:
    """Stage and audit what `build` would, and show the verdicts and diffs. Nothing is published or recorded."""
    from quality_pipeline.cli.progress import BuildProgress
    from quality_pipeline.orchestration.plan import run_plan
    from quality_pipeline.reports import plan as reports

    with where.loaded() as code, (progress := BuildProgress()).shown():
        plan = run_plan(code, where.build_options(**flags), progress)
    options.finish_with(getattr(reports, f"to_{output_format}")(plan), [each.result for each in plan], output_format)

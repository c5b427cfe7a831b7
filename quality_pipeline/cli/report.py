"""`quality-pipeline report`."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path

import click

from quality_pipeline.cli import location, options
from quality_pipeline.errors import QualityPipelineError


@click.command("report")
@location.taking()
@click.option(
    "--output",
    "-o",
    type=options.LocalPath(dir_okay=False, path_type=Path),
    default="report.html",
    show_default=True,
    help="The page to write.",
)
def command(where: location.Location, output: Path) -> None:
    """Write one HTML page on how the tables stand, to open anywhere or pass on. The store is only read."""
    from quality_pipeline.atomic import replacing
    from quality_pipeline.reports.html.page import store_page
    from quality_pipeline.reports.html.store_report import read_reports

    if output.exists() and output.suffix.lower() not in (".html", ".htm"):
        raise QualityPipelineError(f"{output} exists and is not an HTML file. Give --output a name ending in .html.")
    now = datetime.now(UTC)
    with where.loaded() as code:
        opened = code.store()
        reports = read_reports(code.projects, opened, now)
    page = store_page(reports, (where.folder or Path()).resolve().name, options.place_of(opened), now)
    with replacing(output) as file:
        file.write_text(page, "ascii")
    click.echo(f"Wrote {output}")

"""`quality-pipeline init`."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from quality_pipeline.cli import options, reading


@click.command("init")
@click.argument("folder", type=options.LocalPath(file_okay=False, path_type=Path))
@click.argument("more", nargs=-1, metavar="[--from FILE...]")
@click.option(
    "--from", "first", multiple=True, metavar="FILE...", help="Files, globs, folders, databases or database URLs."
)
@reading.option
def command(folder: Path, more: tuple[str, ...], first: tuple[str, ...], read: tuple[str, ...]) -> None:
    """Write a project to FOLDER: a contract for each table of your data, or else a small starter.

    Nothing is overwritten, and your data is neither changed nor copied.
    """
    from quality_pipeline.contracts.yaml_text import one_line
    from quality_pipeline.discovery.scaffold import init_project

    if more and not first:
        raise click.UsageError(f"Put `--from` before {more[0]}.")
    with reading.settings(read) as settings:
        project = init_project(folder, first + more, settings)
    click.echo(f"Wrote to {folder}:")
    for name in project.written:
        summary, *notes = project.findings.get(name, [""])
        for line in (f"  {name}{': ' * bool(summary)}{summary}", *(f"    {note}" for note in notes)):
            click.echo(one_line(line))
    if project.kept:
        click.echo(f"Kept as they were: {', '.join(project.kept)}")
    place = shlex.quote(str(folder))
    click.echo(f"\nNext:\n  quality-pipeline build {place}\n  quality-pipeline report {place} --output report.html")

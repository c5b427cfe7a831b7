"""`quality-pipeline rollback`."""

from __future__ import annotations

import click

from quality_pipeline.cli import location, options


@click.command("rollback")
@click.argument("table")
@location.taking(options.one_partition, options.config)
@click.option("--to", type=int, metavar="N", help="The version. [default: the previous one]")
@click.option("--with", "others", metavar="TABLE", multiple=True, help="Roll this table back too, in the same commit.")
@options.reason
@options.text_or_json
def command(
    where: location.Location, table: str, to: int | None, others: tuple[str, ...], reason: str, output_format: str
) -> None:
    """Publish an earlier version of TABLE again, in one commit with all that was built from it."""
    from quality_pipeline.orchestration.operations import attempt_rollback

    with where.loaded() as code:
        results = attempt_rollback(code, [table, *others], reason, to, where.partition, where.run_config)
    if not any(result.outcome == "published" for result in results):
        click.echo(
            "Nothing was rolled back: the version, and all that is built from it, must pass today's gate.", err=True
        )
    options.finish(results, output_format)

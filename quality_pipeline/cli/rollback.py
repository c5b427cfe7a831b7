"""`quality-pipeline rollback`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import location, options


@click.command("rollback")
@click.argument("table")
@options.folder
@click.option("--to", type=int, metavar="N", help="The version. [default: the previous one]")
@click.option("--with", "others", metavar="TABLE", multiple=True, help="Roll this table back too, in the same commit.")
@options.reason
@options.store
@options.schema
@options.one_partition
@options.config
@options.wait
@options.text_or_json
def command(
    table: str,
    folder: Path | None,
    to: int | None,
    others: tuple[str, ...],
    reason: str,
    store: str | None,
    schema: str | None,
    partition: str | None,
    config: Path | None,
    wait: float | None,
    output_format: str,
) -> None:
    """Publish an earlier version of TABLE again, in one commit with all that was built from it."""
    from quality_pipeline.orchestration.operations import attempt_rollback

    with location.definitions(folder, store, schema, wait) as defs:
        results = attempt_rollback(defs, [table, *others], reason, to, partition, location.run_config(config))
    if not any(result.outcome == "published" for result in results):
        click.echo(
            "Nothing was rolled back: the version, and all that is built from it, must pass today's gate.", err=True
        )
    options.finish(results, output_format)

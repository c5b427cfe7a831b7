"""`quality-pipeline profile`."""

from __future__ import annotations

import json

import click

from quality_pipeline.cli import options, reading


@click.command("profile")
@click.argument("source", metavar="FILE|URL")
@click.option("--table", metavar="NAME", help="The table of a database, or the sheet of a workbook.")
@click.option("--suggest", is_flag=True, help="Print a contract for the data instead.")
@reading.option
@options.text_or_json
def command(source: str, table: str | None, suggest: bool, read: tuple[str, ...], output_format: str) -> None:
    """Describe each column of a file, a glob or a table, from all of its rows.

    The values of columns that look like personal data are not shown.
    """
    from quality_pipeline.discovery import keys
    from quality_pipeline.discovery import suggest as suggestions
    from quality_pipeline.discovery.datasets import one_table
    from quality_pipeline.discovery.profile import profile
    from quality_pipeline.engines.duckdb.engine import DuckDB
    from quality_pipeline.reports.profile import profile_text

    with reading.settings(read) as settings, DuckDB() as engine:
        found = profile(engine, one_table(source, table, settings))
        name = found.input.name
        contract = suggestions.suggest(found, keys.find_keys({name: found})[name]) if suggest else None
    if output_format == "json":
        click.echo(json.dumps(found.to_dict() | ({"contract": contract} if contract else {}), indent=2))
    else:
        click.echo(contract.rstrip() if contract else profile_text(found))

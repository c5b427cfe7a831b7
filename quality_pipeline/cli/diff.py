"""`quality-pipeline diff`."""

from __future__ import annotations

import json
from pathlib import Path

import click

from quality_pipeline.cli import options, reading


@click.command("diff")
@click.argument("names", metavar="OLD_FILE NEW_FILE", nargs=2)
@click.option("--key", metavar="A,B", help="The columns by which files' rows match. [default: as whole rows]")
@click.option(
    "--contract", metavar="YML", type=click.Path(path_type=Path), help="The files' `read`, key and sensitive columns."
)
@reading.option
@options.text_or_json
def command(
    names: tuple[str, ...], key: str | None, contract: Path | None, read: tuple[str, ...], output_format: str
) -> None:
    """Show how two files differ: in their columns, and in added, removed and changed rows."""
    from quality_pipeline.contracts.model import Contract
    from quality_pipeline.diff.files import diff_files
    from quality_pipeline.reports.diff import diff_lines

    with reading.settings(read) as settings:
        rules = Contract.load(contract) if contract else Contract()
        rules = rules.replacing(read={**rules.declaration.get("read", {}), **settings}) if settings else rules
        diff = diff_files(names[0], names[1], rules, [name.strip() for name in key.split(",")] if key else ())
    if output_format == "json":
        click.echo(json.dumps({"tables": [{"table": names[1], **diff.to_dict()}]}))
    else:
        click.echo("\n".join(diff_lines(names[1], diff)))

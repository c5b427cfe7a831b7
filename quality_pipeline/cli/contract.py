"""`quality-pipeline contract`."""

from __future__ import annotations

from pathlib import Path

import click


@click.command("contract")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--to", "form", type=click.Choice(["yaml", "odcs"]), default="yaml", show_default=True)
@click.option("--table", metavar="NAME", help="Which table, of an ODCS file that has several.")
def command(file: Path, form: str, table: str | None) -> None:
    """Print a contract in this toolkit's YAML, or in the Open Data Contract Standard 3.1.

    What is not enforced, and what the standard cannot say, is listed on standard error.
    """
    from quality_pipeline.contracts.model import Contract
    from quality_pipeline.contracts.yaml_text import block, portable

    contract = Contract.load(file, table)
    notes = [rule.promise for rule in contract.rules if rule.key == "unenforced"]
    if (keys := portable(contract.declaration)) != contract.declaration:
        notes.append("left out: the source's URL, which may hold a password. ${SOURCE_URL} stands for it.")
    if form == "odcs":
        export = contract.to_odcs(table)
        notes += [f"not in the standard, so other tools pass over it: {item}" for item in export.unsaid]
    click.echo(export.text if form == "odcs" else block(keys), nl=False)
    for note in notes:
        click.echo(note[0].upper() + note[1:], err=True)

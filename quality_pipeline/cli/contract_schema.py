"""`quality-pipeline contract-schema`."""

from __future__ import annotations

import click


@click.command("contract-schema")
def command() -> None:
    """Print the JSON Schema by which editors complete contracts."""
    from quality_pipeline.contracts.json_schema import schema_text

    click.echo(schema_text(), nl=False)

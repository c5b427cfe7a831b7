"""`quality-pipeline check`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import notifying, options
from quality_pipeline.names import folded


def _parents(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]]:
    parents: dict[str, list[str]] = {}
    for name, _, path in (pair.partition("=") for pair in pairs):
        if not name or not path:
            raise click.BadParameter("write it as NAME=FILE, as in customers=customers.csv.")
        parents.setdefault(folded(name), []).append(path)
    return parents


@click.command("check")
@click.argument("data", metavar="FILE...|URL", nargs=-1, required=True)
@click.option("--contract", required=True, metavar="YML", type=click.Path(path_type=Path), help="The rules.")
@click.option("--table", metavar="NAME", help="The table to check at the URL. For files, the name to report them by.")
@options.schema
@click.option("--ref", multiple=True, metavar="NAME=FILE", callback=_parents, help="A parent of `references`.")
@click.option(
    "--failed-rows", metavar="FILE", type=click.Path(path_type=Path), help="Write failing rows to a .csv or .parquet."
)
@options.wait
@options.notify
@options.output_format
def command(
    data: tuple[str, ...],
    contract: Path,
    table: str | None,
    schema: str | None,
    ref: dict[str, list[str]],
    failed_rows: Path | None,
    wait: float | None,
    output_format: str,
) -> None:
    """Audit files, or a store's table, by a contract. Several files or a glob are one table.

    Reads CSV and TSV, JSON Lines (all also gzipped), Parquet and xlsx. Writes nothing but --failed-rows.
    """
    from quality_pipeline.audit.validate import validate
    from quality_pipeline.buckets.urls import in_bucket
    from quality_pipeline.contracts.model import Contract
    from quality_pipeline.stores.urls import open_store

    # A URL may hold a password, so no message quotes it.
    is_url = any("://" in each and not in_bucket(each) for each in data)
    if is_url and (len(data) > 1 or not table):
        raise click.UsageError("Give one URL, and name its table with --table.")
    if schema and not is_url:
        raise click.UsageError("--schema goes with a store's URL, not with files.")
    source = open_store(data[0], schema=schema, wait=wait) if is_url else data
    rules = Contract.load(contract, table)
    notifying.concerning({table or rules.name or "data": rules.ownership})
    options.finish([validate(source, rules, name=table, references=ref, failed_rows=failed_rows)], output_format)

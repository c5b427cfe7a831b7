"""`quality-pipeline sql-checks`."""

from __future__ import annotations

from pathlib import Path

import click

from quality_pipeline.cli import options
from quality_pipeline.errors import StoreError
from quality_pipeline.sql_checks import run
from quality_pipeline.stores.urls import STORE_VARIABLE, default_url, open_store


@click.command("sql-checks")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--store", metavar="URL", envvar=STORE_VARIABLE, help=f"The database to check. [env: {STORE_VARIABLE}]")
@options.schema
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=run.TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="How long each check may run.",
)
@click.option(
    "--max-rows", type=click.IntRange(0), default=run.MAX_ROWS, show_default=True, help="Rows shown of each failure."
)
@click.option("--jobs", type=click.IntRange(1), default=run.JOBS, show_default=True, help="Checks that run at once.")
@options.wait
@options.notify
@options.output_format
def command(
    folder: Path,
    store: str | None,
    schema: str | None,
    timeout: float,
    max_rows: int,
    jobs: int,
    wait: float | None,
    output_format: str,
) -> None:
    """Run the .sql files in FOLDER as written, read-only. Any row that one returns is a failure."""
    if not store and not (folder / "warehouse.duckdb").is_file():
        raise StoreError(f"Say which database to check, with --store URL or {STORE_VARIABLE}.")
    database = open_store(store or default_url(folder), schema=schema, wait=wait)
    click.echo(f"Store: {options.place_of(database)}", err=True)
    result = run.run_sql_checks(folder, database, [], timeout=timeout, max_rows=max_rows, jobs=jobs)
    options.finish([result], output_format)

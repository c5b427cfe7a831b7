"""What the commands share: their options, and how they print results and exit."""

from __future__ import annotations

import importlib
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from quality_pipeline.buckets.urls import scheme_of
from quality_pipeline.cli import notifying
from quality_pipeline.results import TableResult, exit_code

if TYPE_CHECKING:
    from quality_pipeline.stores.store import Store

# format: (the module under reports/, its function from results to text)
FORMATS = {
    "text": ("terminal", "to_text"),
    "json": ("json_report", "to_json"),
    "junit": ("junit", "to_junit"),
    "html": ("html.page", "to_html"),
}
_FLAGS = {
    "--force": "Build tables even if nothing changed.",
    "--full-refresh": "Discard the rows of growing tables, and start them again.",
    "--allow-stale": "Build on the last good version of a rejected or crashed input.",
    "--adopt": "Take over tables that another pipeline or program wrote.",
    "--together": "Commit all of the run's tables, or none.",
}


class LocalPath(click.Path):
    """A path on this machine. A URL would otherwise be taken for a folder named after its scheme."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if scheme_of(value):
            self.fail("give a path on this machine, not a URL.", param, ctx)
        return super().convert(value, param, ctx)


folder = click.argument("folder", required=False, type=click.Path(path_type=Path))
store = click.option(
    "--store", metavar="URL", help="The store. [default: QUALITY_PIPELINE_STORE, else warehouse.duckdb in the folder]"
)
schema = click.option("--schema", metavar="NAME", help="The schema within the store. [env: QUALITY_PIPELINE_SCHEMA]")
defer = click.option(
    "--defer", is_flag=True, help="Read the inputs that --schema lacks from the default schema, which is never written."
)
wait = click.option(
    "--wait", type=click.FloatRange(0), metavar="SECONDS", help="How long to wait for another writer or client."
)
select = click.option(
    "--select", metavar="QUERY", help="The tables, in Dagster's selection syntax: orders, +orders+, ..."
)
partition = click.option("--partition", metavar="KEY|FROM..TO", help="The partitions. [default: all that are due]")
one_partition = click.option("--partition", metavar="KEY", help="Only this partition.")
reason = click.option("--reason", metavar="TEXT", required=True, help="Why. It is kept in the history.")
config = click.option("--config", type=click.Path(path_type=Path), help="A YAML file of Dagster run configuration.")
notify = notifying.option


def formats(*choices: str) -> Any:
    """The option `--format`. The choice is remembered for `show_error`."""

    def remember(context: click.Context, parameter: click.Parameter, choice: str) -> str:
        context.meta[__name__] = choice
        return choice

    return click.option(
        "--format", "output_format", type=click.Choice(choices), default="text", show_default=True, callback=remember
    )


output_format, text_or_json = formats(*FORMATS), formats("text", "json")


def place_of(opened: Store) -> str:
    return opened.url + (f", schema {opened.options.schema}" if opened.options.schema else "")


def finish(results: Sequence[TableResult], output_format: str) -> NoReturn:
    """Print the results in one of `FORMATS`, and exit by them."""
    module, function = FORMATS[output_format]
    report = getattr(importlib.import_module(f"quality_pipeline.reports.{module}"), function)(results)
    finish_with(report, results, output_format)


def show(report: str, output_format: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected stream may be in an encoding that lacks a character
        sys.stdout.reconfigure(encoding=None if output_format == "text" else "utf-8", errors="backslashreplace")
    click.echo(report)


def show_error(context: click.Context, error: Exception) -> None:
    """Whoever asked for a page will look there, so it gets the error too."""
    click.echo(f"Error: {error}", err=True)
    if context.meta.get(__name__) == "html":
        from quality_pipeline.reports.html.page import error_page

        show(error_page(str(error)), "html")


def finish_with(report: str, results: Sequence[TableResult], output_format: str) -> NoReturn:
    """Print the report alone on standard output, and exit by its results. Exit 2 has its cause on standard error."""
    show(report, output_format)
    code = exit_code(results)
    if code == 2:
        causes = (
            result.error or result.explain() for result in results if not result.ok and result.outcome != "blocked"
        )
        for cause in list(dict.fromkeys(causes))[:10]:
            click.echo(f"Error: {cause}", err=True)
    notifying.of_results(results)
    raise SystemExit(code)


def flags(command: Any) -> Any:
    """The options that become a build's `Flags`."""
    for name, meaning in reversed(_FLAGS.items()):
        command = click.option(name, is_flag=True, help=meaning)(command)
    return command

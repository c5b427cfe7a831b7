"""The command."""

from __future__ import annotations

import sys

import click

from benchmarks import environments, report, runner
from benchmarks.tools import TOOLS
from benchmarks.workloads import WORKLOADS


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--tool", "only", multiple=True, type=click.Choice(list(TOOLS)), help="Leave out the other peers.")
@click.option("--repeats", default=3, type=click.IntRange(1), show_default=True)
@click.option("--scale", default=1.0, show_default=True, help="The size of the generated data. 1 is 6 million rows.")
@click.option("--prepare", is_flag=True, help="Only generate the data.")
def main(names: tuple[str, ...], only: tuple[str, ...], repeats: int, scale: float, prepare: bool) -> None:
    """Time the named workloads, or all, and print a table. Exits with 1 if a tool miscounts the failing rows."""
    environments.compile_toolkit()
    rows, miscounted = [], False
    for name in names or WORKLOADS:
        workload = WORKLOADS[name]

        def tell(tool: str, run: runner.Run, name: str = name) -> None:
            figures = f"{run.seconds:7.3f} s {run.cpu:7.3f} CPU s {run.peak / 1e6:6.0f} MB"
            click.echo(f"{name:22}{tool:19}{figures}  {'; '.join(run.wrong)}", err=True)

        if not (prepared := runner.prepare(workload, scale)):
            click.echo(f"{name} is skipped: there is no {workload.data}.", err=True)
        elif not prepare:
            ours, *peers = workload.tools
            tools = [ours, *(peer for peer in peers if not only or peer in only)]
            runs = runner.compare(*prepared, tools, workload.repeats or repeats, tell)
            rows.append(report.row(workload.title, runs))
            miscounted |= any(run.wrong for done in runs.values() for run in done)
    if rows:
        click.echo("\n".join([report.HEADER, *rows]))
    sys.exit(int(miscounted))


if __name__ == "__main__":
    main()

"""`quality-pipeline debug`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quality_pipeline.cli import location, options
from quality_pipeline.errors import ProjectError
from quality_pipeline.results import TableResult, exit_code

if TYPE_CHECKING:
    from quality_pipeline.testing.rehearsal import Rehearsal

_MEANINGS = {
    "candidate": "the rows that came in",
    "accepted": "what would be published",
    "checks": "every check's verdict",
    "offenders": "the rows that broke a check, with _failed_checks",
}


@click.command("debug")
@click.argument("table")
@options.folder
@click.option("--shell", is_flag=True, help="Open a prompt with the inputs, candidate, verdicts and offending rows.")
@options.store
@options.schema
@click.option("--partition", metavar="KEY", help="The partition. [default: the latest that failed, else the latest]")
@options.config
@options.wait
def command(
    table: str,
    folder: Path | None,
    shell: bool,
    store: str | None,
    schema: str | None,
    partition: str | None,
    config: Path | None,
    wait: float | None,
) -> None:
    """Step through TABLE's function on its real inputs, in pdb. Nothing is published."""
    from quality_pipeline.orchestration.build import store_of
    from quality_pipeline.orchestration.direct_invocation import provided, requests_of, selection_of
    from quality_pipeline.orchestration.steps import BuildOptions
    from quality_pipeline.project.functions import Function
    from quality_pipeline.project.notebooks import Notebook
    from quality_pipeline.testing.rehearsal import Rehearsal, most_telling
    from quality_pipeline.testing.scratch import Scratch

    with location.definitions(folder, store, schema, wait) as defs:
        order = BuildOptions(
            select=selection_of(defs, table), partitions=partition, run_config=location.run_config(config)
        )
        if not (requests := requests_of(defs, order)):
            raise ProjectError(f"{table} has no partition that is due. Name one with --partition.")
        opened, body = store_of(defs), requests[0].table.body
        with (
            Scratch(opened, requests[0].table.contract.timezone) as scratch,
            scratch.reading() as reader,
            provided(most_telling(requests, reader), defs.resources or {}) as request,
        ):
            rehearsal = Rehearsal(request, opened, reader)
            click.echo(f"Debugging {rehearsal.label}. Nothing will be published.", err=True)
            steps = not shell and isinstance(body, Function) and not isinstance(body, Notebook)
            result = _step(rehearsal) if steps else _shell(rehearsal)
    raise SystemExit(exit_code([result]) if result else 1)


def _step(rehearsal: Rehearsal) -> TableResult | None:
    """None after a crash."""
    from quality_pipeline.cli.debugger import post_mortem, step_into
    from quality_pipeline.gate.calls import OwnCodeError
    from quality_pipeline.project.modules import own_traceback
    from quality_pipeline.reports.terminal import to_text

    function, arguments = rehearsal.request.table.functions[0], rehearsal.arguments()
    try:
        value = step_into(function.call, arguments)
    except click.exceptions.Exit:
        raise
    except Exception as error:
        click.echo(own_traceback(error, sensitive=bool(rehearsal.sensitive)), err=True)
        post_mortem(error)
        return None
    try:
        result, _ = rehearsal.judged(rehearsal.returned(value))
    except OwnCodeError as error:
        click.echo(error, err=True)
        return None
    click.echo(to_text([result]), err=True)
    return result


def _shell(rehearsal: Rehearsal) -> TableResult | None:
    """After a crash the prompt opens all the same, with the inputs."""
    import pandas as pd

    import quality_pipeline as qp
    from quality_pipeline.cli.debugger import prompt
    from quality_pipeline.gate.calls import OwnCodeError
    from quality_pipeline.reports.terminal import grid, to_text

    inputs, result = rehearsal.inputs(), None
    frames: dict[str, Any] = dict(inputs)
    try:
        result, load = rehearsal.judged(rehearsal.candidate())
        frames |= load()
        click.echo(to_text([result]), err=True)
    except OwnCodeError as error:
        click.echo(f"{rehearsal.label} crashed.\n{error}", err=True)
    legend = [[name, f"{len(frame):,} rows", _MEANINGS.get(name, "an input")] for name, frame in frames.items()]
    banner = "\n".join(["", *grid(legend, right=(1,)), "Also: inputs, result, pd, qp. Leave with Ctrl-D."])
    prompt({"pd": pd, "qp": qp, **frames, "inputs": inputs, "result": result}, banner)
    return result

"""`quality-pipeline debug`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from quality_pipeline.cli import location, options
from quality_pipeline.errors import ProjectError
from quality_pipeline.results import TableResult, exit_code

if TYPE_CHECKING:
    from quality_pipeline.testing.debugging import Frames

_MEANINGS = {
    "candidate": "the rows that came in",
    "accepted": "what would be published",
    "checks": "every check's verdict",
    "offenders": "the rows that broke a check, with _failed_checks",
}


@click.command("debug")
@click.argument("table")
@location.taking(options.config)
@click.option("--shell", is_flag=True, help="Open a prompt with the inputs, candidate, verdicts and failing rows.")
@click.option("--partition", metavar="KEY", help="The partition. [default: the latest that failed, else the latest]")
def command(where: location.Location, table: str, shell: bool) -> None:
    """Step through TABLE's function on its real inputs, in pdb. Nothing is published."""
    from quality_pipeline.cli.debugger import Quit, post_mortem, stepping
    from quality_pipeline.gate.inputs import Reader
    from quality_pipeline.orchestration.direct_invocation import provided, requests_of, selection_of
    from quality_pipeline.project.functions import Function
    from quality_pipeline.project.notebooks import Notebook
    from quality_pipeline.reports.terminal import to_text
    from quality_pipeline.stores.transaction import Transaction
    from quality_pipeline.testing.debugging import Frames, latest_failed, staged
    from quality_pipeline.testing.scratch import Scratch

    with where.loaded() as code:
        chosen = replace(where.build_options(), select=selection_of(code, table))
        if not (requests := requests_of(code, chosen)):
            raise ProjectError(f"{table} has no partition that is due. Name one with --partition.")
        body, timezone = requests[0].table.body, requests[0].table.contract.timezone
        with (
            Scratch(code.store(), timezone) as scratch,
            Transaction(scratch, timezone=timezone) as transaction,
            provided(latest_failed(requests, Reader(transaction)), code.resources) as request,
        ):
            click.echo(f"Debugging {request.label}. Nothing will be published.", err=True)
            steps = not shell and isinstance(body, Function) and not isinstance(body, Notebook)
            if steps and isinstance(body, Function):
                request = replace(request, table=replace(request.table, body=replace(body, call=stepping(body.call))))
            try:
                attempt = staged(request, transaction)
            except Quit:
                return
            click.echo(to_text([attempt.result]), err=True)
            if not steps:
                _shell(Frames(attempt, Reader(transaction)), attempt.result if attempt.audit else None)
            elif attempt.exception:
                post_mortem(attempt.exception)
    raise SystemExit(exit_code([attempt.result]))


def _shell(frames: Frames, result: TableResult | None) -> None:
    """After a crash the prompt opens all the same, with the inputs."""
    import pandas as pd

    import quality_pipeline as qp
    from quality_pipeline.cli.debugger import prompt
    from quality_pipeline.reports.terminal import grid

    inputs = frames.inputs()
    named = inputs | frames.audited()
    legend = [[name, f"{len(frame):,} rows", _MEANINGS.get(name, "an input")] for name, frame in named.items()]
    banner = "\n".join(["", *grid(legend, right=(1,)), "Also: inputs, result, pd, qp. Leave with Ctrl-D."])
    prompt({"pd": pd, "qp": qp, **named, "inputs": inputs, "result": result}, banner)

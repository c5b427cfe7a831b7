"""`quality-pipeline waive`."""

from __future__ import annotations

import json

import click

from quality_pipeline.cli import location, options


@click.command("waive")
@click.argument("table")
@click.argument("check")
@location.taking(options.one_partition)
@options.reason
@options.text_or_json
def command(where: location.Location, table: str, check: str, reason: str, output_format: str) -> None:
    """Let the latest rejected candidate of TABLE past CHECK. The next build publishes those rows."""
    from quality_pipeline.runner.waiving import waive

    with where.loaded() as code:
        project, _ = code.table(table)
        state = waive(project, code.store(), table, check, reason=reason, partition=where.partition)
    waiver = state.waivers[-1]
    waived = {each.check for each in state.waivers if each.content == waiver.content}
    failing = [each.name for each in (state.attempt.failures if state.attempt else ()) if each.name not in waived]
    if output_format == "json":
        given = {"check": waiver.check, "reason": waiver.reason, "user": waiver.user, "at": waiver.at}
        report = json.dumps({"table": state.table, "partition": state.partition, **given, "still_failing": failing})
    else:
        then = f"They still fail {', '.join(failing)}." if failing else "The next build publishes them."
        report = f"Waived {waiver.check} for the rejected rows of {state.label}. {then}"
    options.show(report, output_format)

"""The command's entry point. A subcommand is imported only when it is run, so that each pays for its own needs."""

from __future__ import annotations

import atexit
import gc
import importlib
import signal
import threading
from functools import partial
from typing import Any

import click

from quality_pipeline.cli import notifying, options
from quality_pipeline.errors import QualityPipelineError

# Each is the `command` of its module under cli/.
COMMANDS = """init profile check build plan diff sql-checks status versions rollback waive replay drop debug drill
    report contract contract-schema""".split()


class _Commands(click.Group):
    """The subcommands, each imported on use, with the exit codes of their errors and signals."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"quality_pipeline.cli.{name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        received = [signal.SIGINT.value]

        def interrupt(number: int, _: object) -> None:
            received.append(number)
            raise KeyboardInterrupt

        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) != signal.SIG_IGN:
                ctx.call_on_close(partial(signal.signal, number, signal.signal(number, interrupt)))
        try:
            return super().invoke(ctx)
        except QualityPipelineError as error:
            options.show_error(ctx, error)
            notifying.of_error(ctx.invoked_subcommand)
            ctx.exit(2)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(128 + received[-1])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="quality-pipeline")
def main() -> None:
    """Tables that are staged, audited and only then published.

    Exit 0: nothing failed. 1: data failed a check, or a table's own code raised. 2: could not start or evaluate.
    """
    # Importing Dagster makes half a million objects that live on. Scanning them is a fifth of a short run.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)

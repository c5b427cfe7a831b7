"""pdb and the interactive prompt, on the user's terminal."""

from __future__ import annotations

import code
import pdb
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import wraps
from typing import Any

import click

from quality_pipeline.cli.progress import BuildProgress
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.project.modules import own_frames


class StoppingAtCrashes(BuildProgress):
    """The progress of `build --pdb`, which enters the debugger where a table's function crashes."""

    def crashed(self, attempt: Attempt) -> None:
        assert attempt.exception
        if self._bar:
            self._bar.stop()
        click.echo(f"{attempt.result.label} crashed.\n{attempt.result.error}", err=True)
        post_mortem(attempt.exception)
        if self._bar:
            self._bar.start()


class Stepper(pdb.Pdb):
    """A debugger that notes whether it was `abandoned`: `runcall` gives None then, as for a bare `return`."""

    abandoned = False

    def set_quit(self) -> None:
        self.abandoned = True
        super().set_quit()


class Quit(BaseException):
    """The user left the debugger. It is not an Exception, which the gate would take for a crash of the function."""


def stepping(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, stopping in the debugger at its first line."""

    @wraps(function)
    def stepped(**arguments: Any) -> Any:
        with _terminal() as streams:
            debugger = Stepper(nosigint=True, **streams)
            value = debugger.runcall(function, **arguments)
        if debugger.abandoned:
            raise Quit
        return value

    return stepped


def post_mortem(error: BaseException) -> None:
    """Stop in the last frame that is the user's own, rather than deep in a library."""
    frames, own = traceback.extract_tb(error.__traceback__), own_frames(error)
    below = list(reversed(frames)).index(own[-1]) if own else 0
    with _terminal() as streams:
        debugger = pdb.Pdb(nosigint=True, **streams)
        debugger.rcLines += [f"up {below}"] if below else []
        debugger.reset()
        debugger.interaction(None, error.__traceback__)


def prompt(names: dict[str, Any], banner: str) -> None:
    with suppress(ImportError):  # Windows has none
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
    with _terminal(), suppress(SystemExit):
        code.InteractiveConsole(names).interact(banner, exitmsg="")


@contextmanager
def _terminal() -> Iterator[dict[str, Any]]:
    """Commands send what is printed to standard error, but line editing works on the real standard output only."""
    real = sys.__stdout__
    if real and real.isatty() and sys.stdin.isatty():
        with redirect_stdout(real):
            yield {}
    else:
        yield {"stdin": sys.stdin, "stdout": sys.stdout}

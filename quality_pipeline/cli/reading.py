"""`--read`: a contract's `read` settings, for the commands that have no contract yet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from quality_pipeline.errors import SettingNeeded, SourceError

option = click.option(
    "--read",
    multiple=True,
    metavar="KEY=VALUE",
    help="A `read` setting of the contract, such as encoding=cp1252, decimal=, or missing=NA. May be repeated.",
)


@contextmanager
def settings(pairs: Sequence[str]) -> Iterator[dict[str, Any]]:
    """An error that names a setting also says how to give it here."""
    read: dict[str, Any] = {}
    for key, equals, value in (pair.removeprefix("read.").partition("=") for pair in pairs):
        if not equals:
            raise click.BadParameter(f"write it as {key}=VALUE.", param_hint="--read")
        read[key] = [*read.get(key, ()), value] if key == "missing" else value
    try:
        yield read
    except SettingNeeded as error:
        raise SourceError(f"{error} Here, `read.KEY` is given as `--read KEY=VALUE`.") from None

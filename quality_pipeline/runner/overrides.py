"""What rollbacks, waivers and drops share: whose word it is, for what reason, and that the table is the pipeline's."""

from __future__ import annotations

import getpass

from quality_pipeline.errors import ProjectError, StoreError
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.project.model import Project, TableSpec


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "an unnamed user"


def stated(reason: str) -> str:
    """The reason on one line."""
    if not (line := " ".join("".join(c if c.isprintable() else " " for c in reason).split())):
        raise ProjectError("The reason is empty. Say why, for those who read the history.")
    return line


def own_table(project: Project, name: str, reader: Reader) -> TableSpec:
    """A table that the project declares and publishes."""
    table = project.table(name)
    if table.contract.external:
        raise ProjectError(f"{table.name} is external: another system writes it, so it is left alone.")
    if owner := reader.other_owner(table):
        raise StoreError(f"{table.name} in {reader.transaction.store.url} belongs to {owner}. Do this from there.")
    return table

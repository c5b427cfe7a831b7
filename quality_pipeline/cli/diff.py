"""`quality-pipeline diff`."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quality_pipeline.cli import location, options, reading

if TYPE_CHECKING:
    from quality_pipeline.diff.model import Diff

_FOR_A_TABLE = {"old": "--from", "new": "--to", "partition": "--partition", "store": "--store", "schema": "--schema"}
_FOR_FILES = {"key": "--key", "contract": "--contract", "read": "--read"}


@click.command("diff")
@click.argument("first", metavar="TABLE|OLD_FILE")
@click.argument("second", metavar="[FOLDER|NEW_FILE]", required=False)
@click.option("--from", "old", type=int, metavar="N", help="The old version. [default: the one before the new]")
@click.option("--to", "new", type=int, metavar="N", help="The new version. [default: the current one]")
@click.option("--partition", metavar="KEY", help="Compare only this partition.")
@options.store
@options.schema
@options.wait
@click.option("--key", metavar="A,B", help="The columns by which files' rows match. [default: as whole rows]")
@click.option(
    "--contract", metavar="YML", type=click.Path(path_type=Path), help="The files' `read`, key and sensitive columns."
)
@reading.option
@options.text_or_json
def command(first: str, second: str | None, output_format: str, **given: Any) -> None:
    """Show how two versions of a table differ, or two files: in columns, and in added, removed and changed rows."""
    from quality_pipeline.reports.diff import diff_lines

    # A folder may hold a pipeline or data. A table's name is no path.
    is_table = second is None or (os.path.isdir(second) and not _is_data(first, given))
    for name, option in (_FOR_FILES if is_table else _FOR_A_TABLE).items():
        if given[name] not in (None, ()):
            raise click.UsageError(f"{option} goes with {'two files' if is_table else 'a table and its folder'}.")
    if second and not is_table:
        label, facts, diff = second, {"table": second}, _of_files(first, second, **given)
    else:
        label, facts, diff = _of_table(first, Path(second) if second else None, **given)
    if output_format == "json":
        options.show(json.dumps({"tables": [facts | diff.to_dict()]}, ensure_ascii=False), output_format)
    else:
        options.show("\n".join(diff_lines(label, diff)), output_format)


def _is_data(name: str, given: dict[str, Any]) -> bool:
    """A pipeline's folder often has the name of one of its tables, so a bare name counts only with a file's option."""
    if not os.path.isdir(name):
        return os.path.exists(name) or "*" in name or "://" in name
    return not name.isidentifier() or any(given[option] for option in _FOR_FILES)


def _of_files(before: str, after: str, key: str | None, contract: Path | None, read: tuple[str, ...], **_: Any) -> Diff:
    from quality_pipeline.contracts.model import Contract
    from quality_pipeline.diff.files import diff_files

    with reading.settings(read) as settings:
        rules = Contract.load(contract) if contract else Contract()
        rules = rules.replacing(read={**rules.declaration.get("read", {}), **settings}) if settings else rules
        return diff_files(before, after, rules, [name.strip() for name in key.split(",")] if key else ())


def _of_table(name: str, folder: Path | None, **given: Any) -> tuple[str, dict[str, Any], Diff]:
    from quality_pipeline.gate import inputs
    from quality_pipeline.runner.version_diff import diff_versions

    with location.Location(folder, given["store"], given["schema"], given["wait"]).loaded() as code:
        project, table = code.table(name)
        with inputs.reading(code.store(), table.contract.timezone) as reader:
            partition, old, new, diff = diff_versions(
                reader, project, table, given["partition"], given["old"], given["new"]
            )
    label = f"{table.name}{f'[{partition}]' if partition else ''}, from version {old} to {new}"
    return label, {"table": table.name, "partition": partition, "from": old, "to": new}, diff

"""A new project: contracts suggested from the user's data, or a small starter. Nothing is ever overwritten."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from quality_pipeline.buckets.urls import in_bucket
from quality_pipeline.contracts.rule import check_name
from quality_pipeline.contracts.yaml_text import portable
from quality_pipeline.discovery.boilerplate import SCHEMA_LINE, project_files, sample_check
from quality_pipeline.discovery.datasets import find_datasets
from quality_pipeline.discovery.inputs import Dataset
from quality_pipeline.discovery.keys import Keys, find_keys
from quality_pipeline.discovery.profile import Profile, profile
from quality_pipeline.discovery.suggest import suggest
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import ProjectError, SourceError
from quality_pipeline.names import folded
from quality_pipeline.project.folder import is_ours
from quality_pipeline.stores.store import quarantine_name
from quality_pipeline.stores.urls import is_outside, local_path

_STARTER = Path(__file__).with_name("starter")


@dataclass
class Scaffold:
    """What `init` wrote. `findings` has a few lines about each contract, by file. `kept` were there already."""

    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    findings: dict[str, list[str]] = field(default_factory=dict)


def init_project(folder: Path, places: Sequence[str], read: Mapping[str, Any]) -> Scaffold:
    """All data is read before the first file is written, so a fault in it leaves no half of a project."""
    result = Scaffold()
    if places:
        inputs = list(_named(find_datasets(places, read)))
        if not inputs:
            raise SourceError("There is no table in what `--from` names.")
        _refuse_existing(folder, [f"{source.name}.yml" for source in inputs])
        own = _suggested(folder, inputs, result) | project_files(next((s.name for s in inputs if s.table), None))
    else:
        files = sorted(file for file in _STARTER.rglob("*") if file.is_file())
        own = {file.relative_to(_STARTER).as_posix(): file.read_text("utf-8") for file in files}
        _refuse_existing(folder, list(own))
        own |= project_files()
    for name, text in own.items():
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(folder / name):
                result.kept.append(name)
                continue
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(SCHEMA_LINE + text if name.endswith(".yml") else text)
        except OSError as error:
            raise ProjectError(f"Cannot write {folder / name}: {error.strerror}. Choose another folder.") from None
        result.written.append(name)
    return result


def _refuse_existing(folder: Path, names: Sequence[str]) -> None:
    """A table of the same name counts too, whichever file declares it."""
    endings = (".yml", ".yaml", ".odcs.yaml", ".odcs.yml", ".sql")
    for name in names:
        for path in (folder / name, *(folder / (Path(name).stem + ending) for ending in endings)):
            if os.path.lexists(path):
                raise ProjectError(f"{path} exists already, and nothing is overwritten. Choose another folder.")


def _named(inputs: Sequence[Dataset]) -> Iterator[Dataset]:
    """Each under a name of its own, which a pipeline folder does not take for something else."""
    taken: set[str] = set()
    for source in inputs:
        usable = is_ours(f"{source.name}.yml") and not folded(source.name).endswith(quarantine_name(""))
        wanted = source.name if usable else f"{source.name}_table"
        name = wanted + check_name(folded(wanted), taken)[len(wanted) :]
        taken.add(folded(name))
        yield replace(source, name=name)


def _suggested(folder: Path, inputs: Sequence[Dataset], result: Scaffold) -> dict[str, str]:
    files = {}
    with DuckDB() as engine:
        profiles = {source.name: profile(engine, source) for source in inputs}
        for name, keys in find_keys(profiles).items():
            source = _source(profiles[name].input, folder)
            files[f"{name}.yml"] = suggest(profiles[name], keys, source)
            result.findings[f"{name}.yml"] = list(_findings(profiles[name], keys, source))
    return files | sample_check(max(profiles.values(), key=lambda table: table.rows))


def _source(source: Dataset, folder: Path) -> Any:
    """The data stays where it is, so that the next build sees its next version."""
    if not source.table:
        return source.place if in_bucket(source.place) else _relative(Path(source.place).expanduser(), folder)
    scheme, _, rest = source.place.partition("://")
    is_local = rest.startswith("/") and not scheme.startswith("postgres") and not is_outside(source.place)
    url = f"{scheme}:///{_relative(local_path(source.place), folder)}" if is_local else source.place
    return portable({"source": {"url": url, "table": source.table}})["source"]


def _relative(path: Path, folder: Path) -> str:
    """A path near the project moves with it. One that is far away does not."""
    whole = path if glob.has_magic(str(path.parent)) and not path.parent.exists() else path.parent.resolve() / path.name
    relative = Path(os.path.relpath(whole, folder.resolve()))
    return (relative if relative.parts.count("..") <= 2 else Path(os.path.abspath(whole))).as_posix()


def _findings(table: Profile, keys: Keys, source: Any) -> Iterator[str]:
    key = f"; key {', '.join(keys.key)}" if keys.certain else ""
    yield f"{table.rows:,} rows, {len(table.columns):,} columns{key}"
    yield from table.input.notes
    if parents := dict.fromkeys(each.link.table for each in keys.references if not each.circular):
        yield f"refers to {', '.join(parents)}"
    if sensitive := [name for name, column in table.columns.items() if column.sensitive]:
        yield f"sensitive: {', '.join(sensitive)}"
    yield from (f"{name}: {column.note}" for name, column in table.columns.items() if column.note)
    if isinstance(source, dict) and source["url"] == "${SOURCE_URL}":
        yield "its URL may hold a password, so it is not written down: set SOURCE_URL before you build"

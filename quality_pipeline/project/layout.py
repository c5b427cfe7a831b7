"""Which files under a folder declare tables and checks, and which pipeline each belongs to."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from quality_pipeline.errors import ProjectError
from quality_pipeline.project.notebooks import is_table_notebook
from quality_pipeline.project.sql_file import sql_files, walk

_NOT_OURS = re.compile(
    r"[._].*|(workspace|dagster|defs|mkdocs|environment|(docker-)?compose|(.*[._])?config)\.ya?ml"
    r"|(test_.*|.*_test|conftest|setup)\.py"
    r"|\d{8}T\d{12}Z\.ipynb",  # a kept run of a notebook
    re.IGNORECASE,
)
_NOT_PIPELINES = re.compile(r"[._].*|data|deploy|docs|node_modules|(.*[._-]|unit)?tests?")
_DECORATES = re.compile(rb"\b(qp|quality_pipeline)\.(table|check)\b|@(\w+\.)?(table|check)\b")
_CONTRACT_KEY = re.compile(
    rb"""(^\W{0,3}|[{,]\s*)["']?(source|external|export|partitions|columns|checks)["']?\s*:|\bDataContract\b""",
    re.MULTILINE,
)


@dataclass
class PipelineFiles:
    """The files of the pipeline whose top folder is `folder`, by what they declare.

    `yaml` has every YAML file, since one of any name is a contract if it is named for a table.
    """

    folder: Path
    yaml: list[Path] = field(default_factory=list)
    selects: list[Path] = field(default_factory=list)
    notebooks: list[Path] = field(default_factory=list)
    modules: list[Path] = field(default_factory=list)
    checks: list[Path] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The folder's name, or its project's if it is a project's root: a checkout may be cloned under any name."""
        file = self.folder / "pyproject.toml"
        try:
            settings = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
        except (OSError, ValueError) as error:
            raise ProjectError(f"{file} names the pipeline, and cannot be read: {error}") from None
        project = settings.get("project") or settings.get("tool", {}).get("poetry", {})
        return str(project.get("name") or self.folder.name)

    @property
    def contracts(self) -> list[Path]:
        """The YAML files that are contracts for certain. In a subfolder, that takes one of a contract's keys."""
        ours = (file for file in self.yaml if is_ours(file.name))
        return [file for file in ours if file.parent == self.folder or _CONTRACT_KEY.search(file.read_bytes())]

    @property
    def declaring(self) -> list[Path]:
        return [*self.contracts, *self.selects, *self.notebooks, *self.modules]

    def add(self, files: list[Path]) -> PipelineFiles:
        """Sorts the files of one folder in."""
        self.yaml += [file for file in files if file.suffix.lower() in (".yml", ".yaml")]
        ours = [file for file in files if file.suffix.lower() in (".sql", ".py", ".ipynb") and is_ours(file.name)]
        notebooks = [file for file in ours if file.suffix.lower() != ".sql" and is_table_notebook(file)]
        scripts = [file for file in ours if file.suffix.lower() == ".py" and file not in notebooks]
        self.selects += [file for file in ours if file.suffix.lower() == ".sql"]
        # Of a notebook that jupytext keeps in both forms, the .py.
        self.notebooks += [f for f in notebooks if f.suffix == ".py" or f.with_suffix(".py") not in notebooks]
        # Only files that use the decorators are imported, so a script that lies beside them is never run.
        self.modules += [file for file in scripts if _DECORATES.search(file.read_bytes())]
        return self

    def add_checks(self, folder: Path) -> PipelineFiles:
        """Takes in a folder named `checks`."""
        others = PipelineFiles(self.folder)
        for _, files in walk(folder, _is_passed_over):
            others.add([file for file in files if file.suffix.lower() != ".sql"])
        for file in others.declaring:
            raise ProjectError(f"{file}: only .sql files are read here. Move it up, beside the tables.")
        self.checks += sql_files(folder)
        return self


def is_ours(name: str) -> bool:
    """False for the files that other tools keep in a project's folder."""
    return not _NOT_OURS.fullmatch(name)


def find_pipelines(root: Path) -> Iterator[PipelineFiles]:
    """A folder that declares something is a pipeline, with all its subfolders. Any other is a folder of pipelines."""
    pipelines: list[PipelineFiles] = []
    shared = []
    for folder, files in walk(root, lambda child: child.name == "checks" or _is_passed_over(child)):
        if pipelines and folder.is_relative_to(pipelines[-1].folder):
            pipeline = pipelines[-1].add(files)
        elif (pipeline := PipelineFiles(folder).add(files)).declaring:
            pipelines.append(pipeline)
        else:
            shared.append(pipeline)  # for its checks, which may span the pipelines
        if (folder / "checks").is_dir():
            pipeline.add_checks(folder / "checks")
    yield from pipelines
    yield from reversed(shared)


def _is_passed_over(folder: Path) -> bool:
    environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    built_copy = folder.name == "build" and (folder / "lib").is_dir()  # left by `pip install .`
    return environment or built_copy or bool(_NOT_PIPELINES.fullmatch(folder.name))

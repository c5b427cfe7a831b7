"""Importing a pipeline folder's Python files, so that they can import each other with a dot."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import sys
import traceback
from contextvars import ContextVar
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from quality_pipeline.errors import ProjectError, QualityPipelineError
from quality_pipeline.project.code import TOOLKIT, is_first_party

# True while a pipeline's file is being imported, which may itself call `load_pipeline`.
importing: ContextVar[bool] = ContextVar("importing", default=False)


class _FromSource(SourceFileLoader):
    """A loader that ignores cached bytecode, which misses an edit that keeps a file's size and second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class Importer:
    """Imports a folder's files. A folder outside any importable package is read afresh, under a made-up name."""

    def __init__(self, folder: Path) -> None:
        self.root = folder
        while (self.root.parent / "__init__.py").is_file():
            self.root = self.root.parent
        self._package = self.root.name
        if not self._is_importable():
            self._package = f"_pipeline_{hashlib.sha256(bytes(self.root)).hexdigest()[:12]}"
            for name in [name for name in list(sys.modules) if name.partition(".")[0] == self._package]:
                del sys.modules[name]
            spec = ModuleSpec(self._package, None, is_package=True)
            spec.submodule_search_locations = [str(self.root)]
            sys.modules[self._package] = importlib.util.module_from_spec(spec)

    def load(self, file: Path) -> ModuleType:
        parts = file.relative_to(self.root).with_suffix("").parts
        for folder in (file.parent, *file.parents[1 : len(parts)]):
            sys.path_importer_cache[str(folder)] = FileFinder(str(folder), (_FromSource, [".py"]))
        token = importing.set(True)
        try:
            return importlib.import_module(".".join((self._package, *parts)))
        except QualityPipelineError as error:
            raise ProjectError(f"{file}: {error}") from None
        except (Exception, SystemExit) as error:
            sibling = isinstance(error, ModuleNotFoundError) and (file.parent / f"{error.name}.py").exists()
            fix = "\nA file beside it is imported with a dot, as in `from .calculations import ...`." if sibling else ""
            frames = own_frames(error)
            place = f", line {frames[-1].lineno}" if frames and Path(frames[-1].filename) == file else ""
            cause = "".join(traceback.format_exception_only(error)).strip()
            raise ProjectError(f"{file}{place} cannot be imported: {cause}{fix}") from None
        finally:
            importing.reset(token)

    def _is_importable(self) -> bool:
        if not (self.root / "__init__.py").is_file() or not self._package.isidentifier():
            return False
        try:
            spec = importlib.util.find_spec(self._package)
        except (ImportError, ValueError):
            return False
        return bool(spec and spec.origin and Path(spec.origin).resolve().parent == self.root)


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The frames of an error that are in the user's own files."""
    frames = (frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_absolute())
    return [frame for frame in frames if is_first_party(Path(frame.filename).resolve(), TOOLKIT / "pipelines")]


def own_traceback(error: BaseException, *, sensitive: bool) -> str:
    """A traceback without the frameworks' frames. An error's text may quote a value, so it can be withheld."""
    cause = "".join(traceback.format_exception_only(error)).strip()
    if sensitive:
        cause = f"{type(error).__name__} (its text is withheld: the table has sensitive columns)"
    return "".join(["Traceback (most recent call last):\n", *traceback.format_list(own_frames(error)), cause])

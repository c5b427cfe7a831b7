"""Lazy exports: a package's names are imported on first use, so that importing the package itself is quick."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__` for the names that a package's file imports under `if TYPE_CHECKING`."""
    (block,) = (node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.If))
    homes = {name.name: node.module for node in block.body if isinstance(node, ast.ImportFrom) for name in node.names}

    def get(name: str) -> Any:
        if not (home := homes.get(name)):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(home), name)

    return get, lambda: sorted(homes), sorted(homes)

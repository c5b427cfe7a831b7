"""Paths of source files, as the readers need them."""

import os
from collections.abc import Iterable
from pathlib import Path

from quality_pipeline.engines.dialect import DUCKDB


def file_list(paths: Iterable[Path]) -> str:
    """Absolute paths, as a list for DuckDB's readers."""
    return f"[{', '.join(DUCKDB.path(Path(os.path.abspath(path))) for path in paths)}]"

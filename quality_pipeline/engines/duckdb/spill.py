"""Where what does not fit in memory goes. DuckDB cleans up on closing, which a killed process never does."""

from __future__ import annotations

import os
import shutil
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import duckdb

from quality_pipeline.errors import StoreError


@contextmanager
def spilling() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot use the temporary folder: {error}. Make room there, or set TMPDIR.") from None


def spill_folder() -> str:
    """A new name, for a database in memory. DuckDB creates the folder only if it spills."""
    folder, prefix = Path(tempfile.gettempdir()), f"quality-pipeline-{socket.gethostname()}-"
    if os.name == "posix":
        _sweep(folder, prefix)
    return str(folder / f"{prefix}{os.getpid()}.{uuid.uuid4().hex}")


@cache
def _sweep(folder: Path, prefix: str) -> None:
    for left in folder.glob(f"{prefix}*.*"):
        with suppress(ValueError, OverflowError, PermissionError):
            try:
                os.kill(int(left.stem.removeprefix(prefix)), 0)  # signal 0 only asks whether the process lives
            except ProcessLookupError:
                shutil.rmtree(left, ignore_errors=True)


def sweep_beside(database: Path, writer: duckdb.DuckDBPyConnection) -> None:
    """No other process has the file open while `writer` does, so what this one has not spilt is left over."""
    left = list(database.with_name(f"{database.name}.tmp").glob("duckdb_temp_*"))
    if left and not writer.execute("FROM duckdb_temporary_files()").fetchall():
        for file in left:
            file.unlink(missing_ok=True)

"""The names of a partition's files in a folder store. They have no colon, which Windows and Hadoop refuse.

The first release named an hour's files by its key, colon and all. Readers take those, and writers rename them.
"""

from __future__ import annotations

from pathlib import Path


def partition_file(folder: Path, key: str, suffix: str) -> Path:
    by_key = folder / f"{key}{suffix}"
    return by_key if ":" not in key or by_key.exists() else portable(by_key)


def portable(file: Path) -> Path:
    return file.with_name(file.name.replace(":", ""))


def rename_portably(file: Path) -> None:
    if file != portable(file) and file.exists():
        file.replace(portable(file))

"""Timing one whole process, for the benchmarks that print a row for each command."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import ROOT
from benchmarks.environments import VARIABLES


def timed_python(title: str | None, *arguments: object, code: int = 0, variables: dict[str, str] | None = None) -> str:
    """Its output. Without a `title` it only prepares for the next one, and gets no row."""
    command, start, before = [sys.executable, *map(str, arguments)], time.perf_counter(), os.times()
    done = subprocess.run(command, cwd=ROOT, env=VARIABLES | (variables or {}), capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, os.times()
    if done.returncode != code:
        sys.exit(f"{title or command} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    if title:
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        print(f"| {title} | {seconds:.2f} | {cpu:.2f} |", flush=True)
    return done.stdout


def timed(title: str | None, *arguments: object, code: int = 0, variables: dict[str, str] | None = None) -> str:
    """One command of the toolkit."""
    return timed_python(title, "-m", "quality_pipeline.cli", *arguments, code=code, variables=variables)


def written(folder: Path, files: dict[str, str]) -> Path:
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder

"""Runs a workload's tools in turn, each in a new process and a new folder, and checks their counts."""

from __future__ import annotations

import hashlib
import json
import multiprocessing
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import CACHE, environments
from benchmarks.job import Job
from benchmarks.tools import TOOLS
from benchmarks.workloads import Workload

# A peer that takes this many times as long as another decides no ratio, and runs once.
OUTRUN = 2


@dataclass(frozen=True)
class Run:
    """`wrong` has the rules whose count differs from the true one."""

    seconds: float
    cpu: float
    peak: int
    wrong: list[str]


def prepare(workload: Workload, scale: float) -> tuple[Job, dict[str, int]] | None:
    """The job and its true counts, or None if its data is not on this machine."""
    # In another process, as the peak memory of a child starts from that of its parent.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_prepare, workload, scale).result()


def _prepare(workload: Workload, scale: float) -> tuple[Job, dict[str, int]] | None:
    from benchmarks import data

    path = workload.data if Path(workload.data).is_absolute() else str(data.make(workload.data, scale))
    parent = workload.parent and str(data.make(workload.parent, scale))
    job = Job(workload.form, path, workload.types, workload.rules, parent, options=workload.options)
    if not job.files():
        return None
    known = CACHE / "data" / f"{hashlib.sha256(repr((path, job.rules)).encode()).hexdigest()[:16]}.json"
    if not known.exists():
        known.parent.mkdir(parents=True, exist_ok=True)
        known.write_text(json.dumps(data.true_counts(job)))
    return job, json.loads(known.read_text())


def compare(
    job: Job, truth: dict[str, int], tools: Collection[str], repeats: int, tell: Callable[[str, Run], None]
) -> dict[str, list[Run]]:
    """The tools take turns, so that a slow spell of the machine falls on all of them."""
    runs: dict[str, list[Run]] = {tool: [] for tool in tools}
    for name in job.files():  # so that the first tool does not wait for the disk on the others' behalf
        with open(name, "rb") as file:
            while file.read(1 << 20):
                pass
    with ExitStack() as stack:
        if job.form == "postgres":
            from benchmarks.postgres import server_with

            job = replace(job, url=stack.enter_context(server_with(job)))
        for _ in range(repeats):
            peers = {tool: done[0].seconds for tool, done in runs.items() if done and not tool.startswith("ours")}
            for tool in tools:
                if tool not in peers or peers[tool] < OUTRUN * min(peers.values()):
                    runs[tool].append(_run(tool, job, truth))
                    tell(tool, runs[tool][-1])
    return runs


def _run(tool: str, job: Job, truth: dict[str, int]) -> Run:
    environment, module = TOOLS[tool]
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        (folder / "work").mkdir()
        (folder / "job").write_bytes(pickle.dumps(replace(job, folder=str(folder / "work"))))
        command = [environments.python(environment), "-m", "benchmarks.worker", module, folder]
        done = subprocess.run(command, cwd=folder, env=environments.VARIABLES, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{tool} failed:\n{done.stderr[-3000:]}")
        measured: dict[str, Any] = json.loads((folder / "run.json").read_text())
    counts = measured.pop("counts")
    wrong = [f"{name}: {count:,}, not {truth[name]:,}" for name, count in counts.items() if count != truth[name]]
    return Run(**measured, wrong=wrong)

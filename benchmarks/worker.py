"""One timed run, in a process of its own: `python -m benchmarks.worker MODULE FOLDER`."""

from __future__ import annotations

import importlib
import json
import os
import pickle
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.job import Job

_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


def measure(module: str, job: Job) -> dict[str, object]:
    """A tool's `prepare` is not timed. With the option `calls`, a first call is not either, and the median counts."""
    if cap := job.options.get("cap"):
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    tool = importlib.import_module(f"benchmarks.tools.{module}")
    work = tool.prepare(job)
    if calls := job.options.get("calls", 0):
        work()
    seconds, cpu, peaks, outcomes = zip(*(_timed(work, job) for _ in range(calls or 1)), strict=True)
    counts = {name: int(count) for name, count in tool.counts(outcomes[-1], job).items()}
    return {"seconds": median(seconds), "cpu": median(cpu), "peak": peaks[0], "counts": counts}


def _timed(work: Callable[[], object] | list[str], job: Job) -> tuple[float, float, int, object]:
    """The seconds, CPU seconds, peak bytes and outcome of a function, or of a command as a whole process."""
    cpu, start = time.process_time(), time.perf_counter()
    if callable(work):
        outcome = work()
        usage, cpu = resource.getrusage(resource.RUSAGE_SELF), time.process_time() - cpu
    else:
        with subprocess.Popen(work, cwd=job.folder, stdout=subprocess.PIPE, text=True) as process:
            outcome = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{work[0]} failed:\n{outcome[-2000:]}")
        cpu = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - start, cpu, usage.ru_maxrss * _MAXRSS_BYTES, outcome


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    (folder / "run.json").write_text(json.dumps(measure(sys.argv[1], pickle.loads((folder / "job").read_bytes()))))

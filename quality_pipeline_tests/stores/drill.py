"""A table that is built again and again in other processes, which can be stopped at any moment.

Every row of a version carries its number, so one query tells a whole version from a mixture or a part.
"""

import itertools
import logging
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

from quality_pipeline.engines.engine import SQL_LOG
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.rollback import roll_back
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.stores.outsiders import Locked, leftovers, query

ROWS = 20_000
DAY = "2024-01-02"
CONTRACT = """
timezone: UTC
columns:
  id: {type: integer, min: {value: 0, on_failure: quarantine}}
  version: {type: integer}
  day: {type: date}
  note: {type: string}
"""
WHOLE = "source: rows.csv"
PARTITIONED = "source: '{partition}.csv'\npartitions: {every: day, column: day, start: 2024-01-01}"
SUMMARY = f"SELECT count(*), sum(id), min(version), max(version) FROM {{}} WHERE day = '{DAY}'"

# Forked from a process that has the imports loaded and no threads.
processes = multiprocessing.get_context("forkserver")
LIBRARIES = ["psycopg", "pyarrow.csv", "pyarrow.parquet", "filelock", "pyiceberg.catalog.sql", "pyiceberg.io.pyarrow"]
processes.set_forkserver_preload([__name__, *LIBRARIES])


def version_in(url, table="things"):
    """The version that an outside client sees, which must be whole."""
    ((count, total, lowest, highest),) = query(url, SUMMARY.format(table), table)
    assert (count, total, lowest) == (ROWS, ROWS * (ROWS - 1) // 2, highest)
    return highest


class Drill:
    def __init__(self, folder, url, *, partitioned=False, joint=False):
        """With `joint`, each commit also has the table `mirror`, which is built from `things`."""
        self.folder, self.url, self.version = folder / "pipeline", url, 0
        self.key, self.scratch = DAY if partitioned else None, folder / "scratch"
        self.environment = dict(os.environ)  # which other processes would get as it was when the first one started
        for needed in (self.folder, self.scratch):
            needed.mkdir(parents=True)
        (self.folder / "things.yml").write_text((PARTITIONED if partitioned else WHOLE) + CONTRACT)
        if joint:
            (self.folder / "mirror.sql").write_text("SELECT * FROM things")

    def advance(self, note="a"):
        """A new source, with one row that is quarantined."""
        self.version += 1
        lines = (f"{row},{self.version},{DAY},{note}{row * 7919 % 100_003}\n" for row in range(-1, ROWS))
        (self.folder / f"{self.key or 'rows'}.csv").write_text("id,version,day,note\n" + "".join(lines))

    def start(self, **options):
        """A build, and the pipe on which it says `started`, `publishing` and then its result."""
        ours, theirs = processes.Pipe(duplex=False)
        process = processes.Process(target=_build, args=(self, theirs), kwargs=options, daemon=True)
        process.start()
        theirs.close()
        return process, ours

    def build(self, **options):
        """The result and the number of steps that publishing took; None for a build that died."""
        return finish(*self.start(**options))

    def assert_recovers(self):
        result, _ = self.build()
        assert result.outcome in ("published", "unchanged"), result.error
        assert self.seen() == self.set_aside() == self.version
        assert leftovers(self.url, self.scratch) == []

    def seen(self):
        return version_in(self.url)

    def set_aside(self):
        ((version,),) = query(self.url, "SELECT version FROM things_quarantine", "things_quarantine")
        return int(version)

    @contextmanager
    def watched(self):
        """While an outside client reads in a loop. Afterwards the value has its number of reads."""
        stop, reads = processes.Event(), processes.Value("i", 0)
        reader = processes.Process(target=_watch, args=(self, stop, reads), daemon=True)
        reader.start()
        try:
            yield reads
        finally:
            stop.set()
            reader.join(60)
        assert reader.exitcode == 0 and reads.value


def finish(process, pipe):
    last = None
    with suppress(EOFError), pipe:
        while True:
            last = pipe.recv()
    process.join()
    return last if isinstance(last, tuple) else None


def _watch(drill, stop, reads):
    os.environ.update(drill.environment)
    url, newest = drill.url, 0
    while not stop.wait(0.05 if url.startswith("duckdb") else 0.005) or not reads.value:
        with suppress(Locked):
            newest, before = version_in(url), newest
            assert newest >= before
            reads.value += 1


def die(url):
    os.kill(os.getpid(), signal.SIGKILL)


def spill_and_die(drill):
    tempfile.tempdir = str(drill.scratch)
    with open_store(drill.url).session() as session:
        session.engine.execute(
            "SET threads = 1; SET memory_limit = '20MB'; CREATE TEMP TABLE big AS FROM range(5000000)"
        )
        die(drill.url)


def disconnect(url):
    mine = f"application_name LIKE 'quality-pipeline (PID {os.getpid()} %'"
    query(url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {mine}")


def _build(drill, pipe, *, at_step=None, then=die, from_start=False, file_bytes=None, force=False, undo=False):
    """A step is a SQL statement, or the renaming or removal of a file. They count from the start of publishing."""
    tempfile.tempdir = str(drill.scratch)
    os.environ.update(drill.environment)
    if file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    steps, counting = itertools.count(), from_start

    def step(_=None):
        if counting and next(steps) == at_step:
            then(drill.url)

    SQL_LOG.setLevel(logging.DEBUG)
    SQL_LOG.addFilter(step)
    sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and step())
    project = load_project(drill.folder)
    pipe.send("started")
    requests = [Request(project, table, drill.key, Flags(force=force)) for table in project.tables.values()]

    class Publishing(Observer):
        def audited(self, attempt):
            nonlocal counting
            if attempt.request.table is requests[-1].table:
                counting = True
                pipe.send("publishing")

    store, observer = open_store(drill.url), Publishing()
    if undo:
        attempts = roll_back(project, store, ["things"], reason="a drill", observer=observer)
    else:
        attempts = Runner(store, observer).build_together(requests)
    pipe.send((attempts[0].result, next(steps)))


def phases(process, pipe):
    """The seconds that a build took to prepare, and to publish, and its number of steps."""
    heard = [(pipe.recv(), time.perf_counter()) for _ in range(3)]
    finish(process, pipe)
    return heard[1][1] - heard[0][1], heard[2][1] - heard[1][1], heard[2][0][1]

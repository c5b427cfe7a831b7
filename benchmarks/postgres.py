"""A throwaway PostgreSQL server that holds a job's rows as `lineitem`."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.job import Job
from quality_pipeline_tests.servers.postgres import cluster

_TYPES = {"integer": "bigint", "float": "float8", "string": "text", "date": "date"}
_AS_CSV = (
    "import sys, pyarrow.csv as c, pyarrow.parquet as p; c.write_csv(p.read_table(sys.argv[1]), sys.stdout.buffer)"
)


@contextmanager
def server_with(job: Job) -> Iterator[str]:
    """The database's URL."""
    with cluster() as server, server.connect() as connection:
        connection.execute(f"CREATE TABLE lineitem ({', '.join(f'{c} {_TYPES[t]}' for c, t in job.types.items())})")
        with (
            subprocess.Popen([sys.executable, "-c", _AS_CSV, job.path], stdout=subprocess.PIPE) as writer,
            connection.cursor().copy("COPY lineitem FROM STDIN (FORMAT csv, HEADER)") as copy,
        ):
            while chunk := writer.stdout.read(1 << 20):
                copy.write(chunk)
        connection.execute("VACUUM ANALYZE lineitem")
        yield server.url()

"""Frames are validated in a database that is used again, which must change no verdict."""

import gc
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import quality_pipeline as qp
from quality_pipeline.engines.duckdb.pool import pooled_duckdb

CONTRACT = qp.Contract(columns={"n": {"max": 0}})
FORKING = """
import os, pyarrow as pa, quality_pipeline as qp
def failing(rows):
    return qp.validate(pa.table({"n": [1] * rows}), qp.Contract(columns={"n": {"max": 0}})).check("n_max").failed_rows
assert failing(1) == 1
if not (child := os.fork()):
    raise SystemExit(failing(200_000) != 200_000)
assert failing(2) == 2 and os.waitpid(child, 0)[1] == 0
"""


def failing(rows):
    return qp.validate(pa.table({"n": [1] * rows}), CONTRACT).check("n_max").failed_rows


def test_the_database_stays_and_what_an_engine_made_does_not():
    with pooled_duckdb("Asia/Tokyo") as engine:
        engine.stage(engine.relation(engine.register(pa.table({"n": [1]}))))
        engine.execute("CREATE SCHEMA marker")
    with pooled_duckdb() as engine:
        engine.execute("DROP SCHEMA marker")
        assert engine.fetch("SHOW ALL TABLES") == []
        assert engine.fetch("SELECT current_setting('TimeZone')") == [("UTC",)]


def test_a_connection_that_serves_again_sees_only_the_new_frames_and_keeps_none(caplog):
    contract = qp.Contract(columns={"n": {"references": "parent.n"}}, checks=[{"name": "low", "expect": "n < 'c'"}])

    def failing(children, parents):
        frame, parent = (pa.table({"n": list(letters)}) for letters in (children, parents))
        result = qp.validate(frame, contract, references={"parent": parent})
        return [result.check(name).failed_rows for name in ("n_references", "low")]

    assert failing("abc", "a") == [2, 1]
    gc.collect()
    held = pa.total_allocated_bytes()
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        assert [failing("a", "abc"), failing("xyz" * 1000, "x")] == [[0, 0], [2000, 3000]]
    gc.collect()
    assert pa.total_allocated_bytes() <= held
    assert all(sql.startswith("SELECT") for sql in caplog.messages)


def test_a_connection_does_not_serve_another_time_zone():
    for zone in ("Asia/Tokyo", "UTC"):
        with pooled_duckdb(zone) as engine:
            assert engine.fetch("SELECT current_setting('TimeZone')") == [(zone,)]


def test_each_thread_gets_its_own_verdict():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(failing, range(1, 13))) == list(range(1, 13))


@pytest.mark.slow
@pytest.mark.integration
@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork on Windows")
def test_both_sides_of_a_fork_validate_and_end():
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=120)

"""What a signal handler raises during a long query or parse comes out at once, and unchanged."""

import signal
import threading
import time

import pyarrow as pa
import pytest

import quality_pipeline as qp
from quality_pipeline.engines.duckdb.engine import DuckDB

ENDLESS = "(SELECT i FROM range(1000000000000) AS t (i) WHERE i < 1000000 OR hash(i) = 1)"


class Stop(BaseException):
    pass


def assert_stops(work, after=0.1):
    def stop(*_):
        raise Stop

    before, start = signal.signal(signal.SIGUSR1, stop), time.monotonic()
    timer = threading.Timer(after, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    try:
        with pytest.raises(Stop):
            timer.start()
            work()
    finally:
        timer.cancel()
        signal.signal(signal.SIGUSR1, before)
    assert time.monotonic() - start < after + 2
    spent = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - spent < 0.05


@pytest.mark.parametrize("use", [DuckDB.count, DuckDB.stage, lambda engine, rows: engine.collect(rows, "t")])
def test_a_query_stops_and_leaves_the_engine_usable(use):
    with DuckDB() as engine:
        rows = engine.relation(ENDLESS)
        assert_stops(lambda: use(engine, rows))
        assert engine.fetch("SELECT 1") == [(1,)]


def test_an_audit_does_not_retry():
    contract = qp.Contract(checks=[{"expect": f"length(sha256(repeat(n::varchar, 500))) > {n}"} for n in (1, 2)])
    qp.validate(pa.table({"n": [1]}), contract)
    frame = pa.table({"n": range(1_000_000)})
    assert_stops(lambda: qp.validate(frame, contract), 0.3)


def test_parsing_a_file_stops(tmp_path):
    (path := tmp_path / "t.csv").write_text("day\n" + "31/01/2024\n" * 4_000_000)
    assert_stops(lambda: qp.validate(path, qp.Contract(columns={"day": {"type": "date", "format": "%d/%m/%Y"}})), 0.2)

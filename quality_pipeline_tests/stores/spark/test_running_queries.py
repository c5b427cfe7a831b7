"""Queries that are running: another program's while its table is adopted, and ours when Ctrl-C comes."""

import signal
import threading
import time

import pytest

from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.stores.test_round_trip import publish

pytestmark = pytest.mark.spark


@pytest.mark.parametrize(
    "design", ["USING parquet", "USING parquet PARTITIONED BY (part)", "STORED AS ORC PARTITIONED BY (part)"]
)
def test_adopting_leaves_the_files_that_a_running_query_reads(spark_url, outsider, design):
    outsider.fetch("SET hive.exec.dynamic.partition.mode = nonstrict")
    outsider.fetch(f"CREATE TABLE things {design} AS SELECT 0 AS version, 'a' AS part")
    ((file,),) = outsider.fetch("SELECT input_file_name() FROM things")
    publish(open_store(spark_url), "SELECT 1 AS version")
    ((_, adopted, _),) = outsider.fetch("SHOW TABLES LIKE '_quality_adopted_*'")
    assert outsider.fetch(f"SELECT version, input_file_name() FROM {adopted}") == [(0, file)]
    assert outsider.fetch("SELECT * FROM things") == [(1,)]


def test_an_interrupt_cancels_a_long_query_and_leaves_the_table_whole(spark_url, outsider):
    store = open_store(spark_url)
    publish(store, "SELECT 1 AS version")
    timer = threading.Timer(1.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), store.lock("things"), store.session() as session:
            endless = session.engine.relation("(SELECT max(sha2(string(id), 256)) AS version FROM range(10000000000))")
            timer.start()
            due = time.monotonic() + timer.interval
            session.engine.stage(endless)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, usual)
    assert time.monotonic() - due < 5
    assert outsider.fetch("SELECT * FROM things") == [(1,)]  # which needs the workers to be free again
    assert not outsider.fetch("SHOW TABLES LIKE '_quality_lock_*|_quality_scratch_*'")

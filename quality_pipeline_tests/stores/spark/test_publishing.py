"""What other programs see of a publish, when old versions go, and who may write."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from quality_pipeline.contracts.partitions import Partitions
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.stores.test_round_trip import publish

pytestmark = pytest.mark.spark

DAYS = Partitions("day", "day", "UTC", datetime(2024, 1, 1, tzinfo=UTC))


def publish_day(store, day, version, more=""):
    rows = f"SELECT {version} AS version, DATE '{day}' AS day {more} FROM range(100)"
    publish(store, rows, zone="UTC", part=(DAYS, day))


def versions(outsider):
    holders = [name for _, name, _ in outsider.fetch("SHOW TABLES LIKE '_quality_rows_things_*'")]
    return sum(len(outsider.fetch(f"SHOW PARTITIONS {holder}")) for holder in holders)


@pytest.mark.parametrize("partitioned", [False, True], ids=["whole", "partition"])
def test_a_reader_always_sees_one_whole_version_even_as_columns_change(spark_url, outsider, partitioned):
    store, done, seen = open_store(spark_url), threading.Event(), []

    def write(version):
        more = ", 'new' AS note" if version > 1 else ""
        if partitioned:
            publish_day(store, "2024-01-02", version, more)
        else:
            publish(store, f"SELECT {version} AS version {more} FROM range(100)")

    def look():
        seen.append(sorted(outsider.fetch("SELECT version, count(*) FROM things GROUP BY version")))

    def read():
        while not done.is_set():
            look()
        look()

    if partitioned:
        publish_day(store, "2024-01-01", -1)
    write(0)
    look()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read)
        try:
            for version in (1, 2, 3):
                write(version)
        finally:
            done.set()
        reading.result()
    wholes = [[(-1, 100)] * partitioned + [(version, 100)] for version in range(4)]
    assert seen == sorted(seen) and all(rows in wholes for rows in seen)
    assert (seen[0], seen[-1]) == (wholes[0], wholes[-1])
    assert outsider.fetch("SELECT count(note) FROM things") == [(100,)]


def test_old_versions_stay_for_the_grace_period_and_no_longer(spark_url, outsider):
    store = open_store(spark_url)
    publish_day(store, "2024-01-01", 1)
    # What a query that began now would go on reading.
    earlier = json.loads(outsider.fetch("DESCRIBE EXTENDED things AS JSON")[0][0])["view_text"]
    publish_day(store, "2024-01-02", 2)
    publish_day(store, "2024-01-01", 3, ", 1 AS more")
    assert versions(outsider) == 3
    assert outsider.fetch(f"SELECT DISTINCT version FROM ({earlier})") == [(1,)]

    abandoned = f"_quality_scratch_{time.time() - 3 * 86400:.0f}_1"
    in_use = f"_quality_scratch_{time.time():.0f}_1"
    for name in (abandoned, in_use):
        outsider.fetch(f"CREATE TABLE {name} (x INT) USING parquet")
    publish_day(open_store(f"{spark_url};grace_hours=0.0001"), "2024-01-02", 4)
    assert versions(outsider) == 3  # version 1 is gone, and version 2 has only now been replaced
    assert sorted(store.read("things").version.unique()) == [3, 4]
    assert [name for _, name, _ in outsider.fetch("SHOW TABLES LIKE '_quality_scratch_*'")] == [in_use]


def test_adopting_keeps_the_rows_of_other_partitions(spark_url, outsider):
    outsider.fetch(
        "CREATE TABLE things USING parquet AS SELECT 0 AS version, DATE '2024-01-01' + int(id) AS day FROM range(3)"
    )
    store = open_store(spark_url)
    publish_day(store, "2024-01-01", 1)
    publish_day(store, "2024-01-02", 2)
    assert store.read("things").version.value_counts().to_dict() == {0: 1, 1: 100, 2: 100}


def test_writers_take_turns(spark_url):
    inside, most = [], []

    def write(_):
        with open_store(spark_url).lock("things"):
            inside.append(1)
            time.sleep(0.3)
            most.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert most == [1] * 4


def test_a_killed_writer_frees_the_table_at_once_on_its_own_machine(spark_url):
    code = (
        "import sys, quality_pipeline as qp\nwith qp.open_store(sys.argv[1]).lock('things'): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code, spark_url], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        with pytest.raises(StoreError, match=f"writing things .process {holder.pid} on"):
            publish(open_store(spark_url, wait=0), "SELECT 1 AS version")
        holder.kill()
    publish(open_store(spark_url, wait=0), "SELECT 2 AS version")
    assert list(open_store(spark_url).read("things").version) == [2]


def test_a_live_writer_keeps_its_lease_past_the_term(spark_url, outsider, monkeypatch):
    from quality_pipeline.engines.spark.connection import Connection
    from quality_pipeline.stores.spark import lease

    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.2)
    with open_store(spark_url).lock("things"), ThreadPoolExecutor() as pool:
        # The server's clock jumps past the term and stops there, so the time that a renewal takes is of no account.
        later, deadline = outsider.now() + 2 * lease.TERM, time.monotonic() + 120
        monkeypatch.setattr(Connection, "now", lambda _: later)
        while dict(outsider.fetch("SHOW TBLPROPERTIES _quality_lock_things"))["renewed"] != later.isoformat():
            assert time.monotonic() < deadline
            time.sleep(0.1)
        with pytest.raises(StoreError, match="Gave up after waiting 1 s"):
            pool.submit(publish, open_store(spark_url, wait=1), "SELECT 1 AS version").result()


def test_a_writer_that_fell_silent_cannot_publish_over_its_successor(spark_url, monkeypatch):
    from quality_pipeline.stores.records import State
    from quality_pipeline.stores.spark import lease
    from quality_pipeline.stores.store import Change, Write

    monkeypatch.setattr(lease, "TERM", timedelta(seconds=1))
    monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)
    store = open_store(spark_url)

    def be_overtaken():
        with ThreadPoolExecutor() as pool:
            pool.submit(publish, store, "SELECT 2 AS version").result()

    with store.lock("things"), store.session() as session:
        rows = session.engine.relation("(SELECT 1L AS version)")
        with pytest.raises(StoreError, match="Another run took over things"):
            session.commit(Change([Write("things", rows)], [State(table="things")], guards=[be_overtaken]))
    assert list(store.read("things").version) == [2]

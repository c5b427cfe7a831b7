"""A build keeps a DuckDB file open across tables, and still lets others at it."""

import logging
import subprocess
import sys
import threading
import time

import pytest

from quality_pipeline.stores.duckdb_store import DuckDBStore
from quality_pipeline.stores.kept_open import TURN_SECONDS, keeping_open
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline_tests.folders import Folder

# Opens the file in a process of its own, trying for as many seconds as it is given.
CLIENT = """
import duckdb, sys, time
end = time.monotonic() + float(sys.argv[2])
while True:
    try:
        sys.exit(duckdb.connect(sys.argv[1]).close())
    except duckdb.IOException:
        if time.monotonic() > end:
            raise
        time.sleep(0.1)
"""


@pytest.fixture
def store(tmp_path):
    return DuckDBStore(f"duckdb:///{tmp_path / 'store.duckdb'}", StoreOptions(wait=20))


def test_the_tables_of_a_build_share_an_opening(tmp_path):
    """A commit is in the write-ahead log until the file is closed."""
    folder = Folder(tmp_path).write({f"t{number}.sql": f"SELECT {number} AS n" for number in range(4)})
    folder.write({"t0.yml": "publish_with: [t1]", "t2.yml": "publish_with: [t3]"})  # which no batch takes in
    log, sizes, logger = tmp_path / "warehouse.duckdb.wal", [], logging.getLogger("quality_pipeline.sql")

    def note(record):
        sizes.extend([log.stat().st_size if log.exists() else 0] * (record.getMessage() == "COMMIT"))

    logger.setLevel(logging.DEBUG)
    logger.addFilter(note)
    try:
        assert folder.cli("build").exit_code == 0
    finally:
        logger.removeFilter(note)
        logger.setLevel(logging.NOTSET)
    assert any(sizes) and not log.exists()
    assert [folder.rows(f"t{number}") for number in range(4)] == [[(number,)] for number in range(4)]


def test_a_session_finds_nothing_of_the_one_before(store):
    with keeping_open():
        with store.session("Asia/Tokyo") as session:
            session.engine.execute("CREATE TEMP TABLE scratch AS SELECT 1; BEGIN; CREATE TABLE unfinished AS SELECT 1")
        with store.session() as session:
            assert session.engine.fetch("SELECT count(*), current_setting('TimeZone') FROM duckdb_tables()") == [
                (0, "UTC")
            ]


@pytest.mark.integration
def test_a_function_can_open_the_file_from_another_process(tmp_path):
    function = f"""
        import subprocess

        @qp.table
        def second(first):
            subprocess.run({[sys.executable, "-c", CLIENT, str(tmp_path / "warehouse.duckdb"), "0"]!r}, check=True)
            return first
    """
    folder = Folder(tmp_path).write({"first.sql": "SELECT 1 AS n", "assets.py": function})
    assert [table["outcome"] for table in folder.json("build")[1]] == ["published"] * 2


def test_it_is_closed_to_wait_for_a_run_that_holds_a_table_and_needs_the_file(store):
    locked, opened = threading.Event(), []

    def other_run():
        with store.lock("orders"):
            locked.set()
            with store.session():
                opened.append(True)

    with keeping_open():
        with store.session():
            (other := threading.Thread(target=other_run)).start()
            locked.wait()
        with store.lock("orders"):
            assert opened
    other.join()


@pytest.mark.slow
@pytest.mark.integration
def test_an_outside_client_gets_its_turn(store):
    with keeping_open():
        with store.session():
            client = subprocess.Popen([sys.executable, "-c", CLIENT, store.path, str(10 * TURN_SECONDS)])
        while client.poll() is None:
            with store.session():
                time.sleep(0.02)
    assert client.returncode == 0

"""A worker or the server dies, or is not there."""

import os
import secrets
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import quality_pipeline as qp
from quality_pipeline.errors import StoreError
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.spark

ROWS = 300_000


@pytest.fixture
def folder(spark_server, tmp_path):
    return Folder(tmp_path, f"{spark_server.url}/;schema=test_{secrets.token_hex(6)}")


def write(folder, version, rows=ROWS):
    query = (
        f"-- dialect: spark\nSELECT id, {version} AS version, sha2(string(id), 256) AS text FROM range(0, {rows}, 1, 4)"
    )
    contract = "columns: {id: {unique: true}, version: {}, text: {pattern: '[0-9a-f]+'}}"
    return folder.write({"things.sql": query, "things.yml": contract})


def published(folder):
    counts = folder.store.table("things").sql("SELECT version, count(*), count(DISTINCT id) FROM things GROUP BY 1")
    return counts.to_numpy().tolist()


# Each is the start of a statement that is a job on the workers.
@pytest.mark.parametrize("step", ["CREATE TABLE", "INSERT OVERWRITE"], ids=["staging", "publishing"])
def test_a_killed_worker_gives_the_new_table_or_the_old(folder, spark_server, statements, step):
    assert write(folder, 1, 10).outcomes() == {"things": "published"}
    sent, workers = len(statements()), spark_server.workers()
    with ThreadPoolExecutor() as pool:
        building = pool.submit(write(folder, 2).outcomes)
        while not any(statement.startswith(step) for statement in statements()[sent:]):
            assert not building.done()
            time.sleep(0.01)
        time.sleep(0.3)
        os.kill(workers[0], signal.SIGKILL)
        outcome = building.result()["things"]
    assert published(folder) == {"published": [[2, ROWS, ROWS]], "crashed": [[1, 10, 10]]}[outcome]


def test_nothing_is_lost_when_the_server_dies_between_two_views(folder, spark_server, monkeypatch):
    from quality_pipeline.engines.spark.connection import Connection

    assert write(folder, 1, 10).outcomes() == {"things": "published"}
    folder.write({"other.sql": "SELECT 1 AS n"}).build("other")
    script = Connection.script

    def die_before_the_last_switch(connection, *statements):
        if not statements[-1].startswith("ALTER VIEW") or "_quality_records_" not in statements[-1]:
            return script(connection, *statements)
        script(connection, *statements[:-1])
        spark_server.kill()
        return script(connection, *statements[-1:])

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "script", die_before_the_last_switch)
        result = write(folder, 2, 10).build("things")["things"]
    spark_server.start()
    assert result.outcome == "crashed" and result.error.startswith(f"Cannot reach {spark_server.url}")
    assert published(folder) == [[2, 10, 10]]

    # The records still describe version 1, and must not be believed.
    results = write(folder, 1, 10).build()
    assert (results["things"].reason, results["other"].outcome) == ("its last publish was cut short", "unchanged")
    assert published(folder) == [[1, 10, 10]]


def test_a_server_that_is_not_there_gives_one_line_without_the_token(spark_address):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"sc://127.0.0.1:{unanswered.getsockname()[1]}"
        store = qp.open_store(f"{address}/;token=hunter2==")
        with pytest.raises(StoreError, match=f"^Cannot reach {address}: unavailable") as refusal:
            store.tables()
    assert "hunter2" not in f"{refusal.value} {store.url}" and "\n" not in str(refusal.value)


@pytest.mark.parametrize("url", ["sc://", "sc://me:hunter2@host", "sc://host/db", "sc://host/;hunter2", "sc://h:99999"])
def test_a_bad_url_is_refused_without_being_shown(spark_address, url):
    with pytest.raises(StoreError, match="^A Spark URL is written") as refusal:
        qp.open_store(url)
    assert "hunter2" not in str(refusal.value)


def test_a_catalog_other_than_the_metastore_is_not_written_to(folder, monkeypatch):
    from quality_pipeline.engines.spark import connection

    monkeypatch.setitem(connection.SETTINGS, "spark.sql.defaultCatalog", "another")
    with pytest.raises(StoreError, match="catalogImplementation=hive"), folder.store.lock("things"):
        pass

"""Other writers: their tables as inputs, their changes to ours, and races with them."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.cli.main import main
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import Change, Patch, Write
from quality_pipeline_tests.conftest import NOWHERE
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.lake import clients
from quality_pipeline_tests.stores.lake.test_tables import TWO_DAYS, publish

pytestmark = pytest.mark.slow

THEIRS = pa.table({"n": pa.array([1, 2, -3], pa.int32()), "region": ["eu", "us", "us"]})
RULES = "columns: {n: {type: integer, min: 0}, region: {type: string}}"
EVERYWHERE = ["delta", "iceberg", "delta+s3", "iceberg+s3"]


@pytest.mark.parametrize("lake", EVERYWHERE, indirect=True)
def test_their_table_is_checked_and_serves_as_a_source_and_as_external(lake, tmp_path):
    clients.create(lake.url, "theirs", THEIRS)
    lake.write({"theirs.yml": f"external: true\n{RULES}", "total.sql": "select sum(n) as n from theirs"})
    (tmp_path / "rules.yml").write_text(RULES)
    check = ["check", lake.url, "--table", "theirs", "--contract", str(tmp_path / "rules.yml"), "--format", "json"]
    [checked] = json.loads(CliRunner().invoke(main, check).stdout)["tables"]
    assert {own["name"]: own["failed_rows"] for own in checked["checks"]}["n_min"] == 1
    assert lake.outcomes()["total"] == "blocked"

    copy = Folder(tmp_path / "copy").write({"copy.yml": f"source: {{url: '{lake.url}', table: theirs}}"})
    assert copy.outcomes() == {"copy": "published"}
    clients.opened(lake.url, "theirs").delete("n < 0")
    assert copy.outcomes() == {"copy": "published"} and copy.rows("copy") == [(1, "eu"), (2, "us")]
    assert lake.outcomes()["total"] == "published" and clients.values(lake.url, "total", "n") == [3]


def test_their_partitioned_table_is_read_but_never_written(lake):
    clients.create(lake.url, "t", THEIRS, partition_by="region")
    refused = lake.write({"t.sql": "select 1 as n"}).build(adopt=True)["t"]
    assert refused.outcome == "crashed" and "can read but not write" in refused.error
    assert lake.rows("t") == [(-3, "us"), (1, "eu"), (2, "us")]


def test_their_table_is_adopted_only_when_asked(lake):
    clients.create(lake.url, "t", THEIRS)
    assert "--adopt" in lake.write({"t.sql": "select 7 as n"}).build()["t"].error
    assert lake.outcomes(adopt=True) == {"t": "published"} and clients.values(lake.url, "t", "n") == [7]


@pytest.mark.parametrize("lake", ["delta"], indirect=True)
def test_a_folder_of_other_files_does_not_become_a_table(lake):
    (folder := lake.store.storage.folder / "t").mkdir(parents=True)
    (folder / "only-copy.csv").write_text("n\n1\n")
    assert "only-copy.csv" in lake.write({"t.sql": "select 1 as n"}).build()["t"].error
    assert [file.name for file in folder.iterdir()] == ["only-copy.csv"]


def test_a_partition_is_replaced_after_they_compact_the_table(lake):
    lake.write(TWO_DAYS).build()
    clients.compact(lake.url, "t")
    assert len(clients.live_files(lake.url, "t")) == 1 and set(lake.outcomes().values()) == {"unchanged"}
    lake.write({"2024-01-02.csv": "n,at\n3,2024-01-02T00:00:00Z\n"}).build()
    assert clients.values(lake.url, "t", "n") == [1, 3] and clients.leftovers(lake.url) == []


@pytest.mark.parametrize("lake", EVERYWHERE, indirect=True)
def test_rows_that_they_add_are_noticed(lake):
    publish(lake, "select 1 as n")
    clients.append(lake.url, "t", pa.table({"n": [2]}))
    assert lake.outcomes() == {"t": "published"} and clients.values(lake.url, "t", "n") == [1]


def commit(store, n, tables=("t",), guard=lambda: None):
    with store.lock("t"), store.session() as session:
        writes = [Write(table, session.engine.relation(f"(SELECT {n} AS n)")) for table in tables]
        session.commit(Change(writes, [State(table=table, run_id=str(n)) for table in tables], guards=[guard]))


def test_a_commit_that_they_overtake_publishes_none_of_its_tables(lake):
    commit(lake.store, 1, ["t", "u"])
    with pytest.raises(StoreError, match="Someone else wrote u"):
        commit(lake.store, 2, ["t", "u"], lambda: clients.append(lake.url, "u", pa.table({"n": [9]})))
    assert [clients.values(lake.url, table, "n") for table in "tu"] == [[1], [1, 9]]
    assert len(clients.data_files(lake.url)) <= 3 and lake.store.journal.root().claims == {}


def test_a_writer_whose_lease_has_ended_publishes_nothing(delta_az_url, azure):
    def overtake():
        azure.put("lake/_quality/locks/t", b"{}")
        other = threading.Thread(target=commit, args=(qp.open_store(delta_az_url), 3))
        other.start()
        other.join()

    commit(store := qp.open_store(delta_az_url), 1)
    with pytest.raises(StoreError, match="Someone else wrote t"):
        commit(store, 2, guard=overtake)
    with store.session(read_only=True) as session:
        assert session.states("t")[None].run_id == "3"
    assert clients.read(delta_az_url, "t").to_pylist() == [{"n": 3}] and clients.leftovers(delta_az_url) == []


@pytest.mark.parametrize("lake", ["delta+az", "iceberg"], indirect=True)
def test_writers_of_different_tables_all_succeed(lake):
    def write(table):
        store = qp.open_store(lake.url)
        for n in range(3):
            with store.lock(table), store.session() as session:
                session.commit(Change([Write(table, session.engine.relation(f"(SELECT {n} AS n)"))]))

    commit(lake.store, 0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, "abc"))
    assert [lake.rows(table) for table in "abc"] == [[(2,)]] * 3 and clients.leftovers(lake.url) == []


def test_readers_that_finish_a_running_commit_add_no_row_twice(lake):
    done = threading.Event()

    def read():
        while not done.wait(0.01):
            rows = sorted(qp.open_store(lake.url).read("t")["n"])
            assert rows == list(range(len(rows)))

    commit(lake.store, 0)
    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for n in range(1, 12):
                with lake.store.lock("t"), lake.store.session() as session:
                    session.commit(Change([Write("t", session.engine.relation(f"(SELECT {n} AS n)"), patch=Patch())]))
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None, None]
    assert clients.values(lake.url, "t", "n") == list(range(12))


def failure(tmp_path, url):
    run = Folder(tmp_path / "pipeline", url).write({"t.sql": "select 1 as n"}).cli("build")
    assert run.exit_code and "Traceback" not in run.output
    return " ".join(run.output.split())


def test_an_unreachable_bucket_is_named(tmp_path):
    assert "Cannot reach s3://lake" in failure(tmp_path, "delta+s3://lake/tables")


def test_a_refused_key_is_not_shown(delta_az_url, azure, tmp_path, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "c2VjcmV0")
    said = failure(tmp_path, delta_az_url)
    assert "was refused" in said and "c2VjcmV0" not in said and azure.keys() == []


def test_a_catalogs_password_is_not_shown(tmp_path, monkeypatch):
    assert "`test` is not configured" in failure(tmp_path, "iceberg://test/lake")
    monkeypatch.setenv("PYICEBERG_CATALOG__TEST__URI", NOWHERE.replace("http://", "postgresql+psycopg://me:hunter2@"))
    said = failure(tmp_path, "iceberg://test/lake")
    assert "Cannot use iceberg://test/lake" in said and "hunter2" not in said


@pytest.mark.parametrize("lake", ["iceberg"], indirect=True)
def test_a_catalog_with_no_place_for_files_is_only_read(lake, tmp_path, monkeypatch):
    clients.create(lake.url, "theirs", THEIRS)
    monkeypatch.setenv("PYICEBERG_CATALOG__TEST__WAREHOUSE", "only-a-name")
    assert len(qp.open_store(lake.url).read("theirs")) == 3
    assert "has no place for files" in failure(tmp_path, lake.url)


@pytest.mark.parametrize(("library", "url"), [("deltalake", "delta:///lake"), ("pyiceberg", "iceberg://test/lake")])
def test_a_missing_extra_is_named(library, url, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(qp.QualityPipelineError, match=rf"pip install '\.\[{url.partition(':')[0]}\]'"):
        qp.open_store(url)

"""SQLite files as other programs write and read them."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

import quality_pipeline as qp
from quality_pipeline.errors import StoreError
from quality_pipeline.gate.integrity import CHECKSUM_ROWS
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.test_round_trip import publish

pytestmark = pytest.mark.integration


@pytest.fixture
def store(tmp_path):
    return qp.open_store(f"sqlite:///{tmp_path / 'a #1?.sqlite'}", wait=0.05)


@pytest.fixture
def client(store):
    with closing(sqlite3.connect(store.path, isolation_level=None)) as connection:
        yield connection


def test_sqlites_own_functions_understand_the_values(store, client):
    publish(store, "SELECT 9.50::DECIMAL(38,2) AS total, TRUE AS paid, TIMESTAMPTZ '2024-01-31 00:30+01' AS seen")
    found = client.execute("SELECT total, total < 10, paid, date(seen) FROM things").fetchall()
    assert found == [(9.5, 1, 1, "2024-01-30")]


def test_views_and_indexes_survive_changes_of_columns(store, client):
    publish(store, "SELECT 1 AS id, 2 AS old")
    client.executescript(
        "CREATE VIEW ids AS SELECT id FROM things; CREATE INDEX kept ON things (id); CREATE INDEX lost ON things (old)"
    )
    publish(store, "SELECT 'a' AS new, 5 AS id")
    assert client.execute("SELECT id, name FROM ids, pragma_index_list('things')").fetchall() == [(5, "kept")]


def test_a_foreign_table_is_judged_value_by_value(store, client):
    client.executescript("""
        CREATE TABLE t (qty INTEGER, price NUMERIC(10,2), day DATETIME, paid BOOLEAN);
        INSERT INTO t VALUES (3, 0.1 + 0.2, '2024-01-31 00:00:00', 1), ('n/a', 1.005, 'soon', 0), (-1, 2, NULL, 2)
    """)
    kinds = {"price": "decimal(10,2)", "day": "date", "paid": "boolean"}
    columns = {"qty": {"type": "integer", "min": 0}} | {name: {"type": kind} for name, kind in kinds.items()}
    result = qp.validate(store, qp.Contract(columns=columns), name="T")
    failed = {check.name: check.failed_rows for check in result.checks if check.status != "passed"}
    assert failed == dict.fromkeys(["qty_type", "qty_min", "price_type", "day_type", "paid_type"], 1)
    assert [path.name for path in store.path.parent.iterdir()] == [store.path.name]


def test_a_column_has_its_declared_type_if_every_value_fits(store, client):
    client.executescript("""
        CREATE TABLE t (a INT, b INT, c INT, d NUMERIC(10,2), e NVARCHAR(9), f DATETIME, g, h BLOB);
        INSERT INTO t VALUES (1, 1, 1, 0.99, '007', '2024-01-31T12:00', 1, x'00ff'), (2, 2.5, 'x', 1, 7, NULL, 2, NULL)
    """)
    with store.session(read_only=True) as session:
        kinds = list(map(str, session.require("t").columns.values()))
    assert kinds == ["integer", "float", "string", "decimal(10,2)", "string", "timestamp", "integer", "BLOB"]
    assert store.read("t").h[0] == b"\0\xff"


def test_a_reader_does_not_hold_up_a_publish_and_a_writer_does_not_for_ever(store):
    publish(store, "SELECT 1 AS id")
    with closing(sqlite3.connect(store.path, isolation_level=None)) as client:
        client.executescript("BEGIN; SELECT * FROM things")
        publish(store, "SELECT 2 AS id")
        assert client.execute("SELECT id FROM things").fetchall() == [(1,)]
        client.executescript("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="0.05 s for another program to end its transaction"):
            publish(store, "SELECT 3 AS id")
    assert list(store.read("things").id) == [2]


def test_reading_what_is_no_database_creates_nothing(store):
    with pytest.raises(StoreError, match="does not exist"):
        store.tables()
    assert not list(store.path.parent.iterdir())
    store.path.write_text("id,name\n" * 100)
    with pytest.raises(StoreError, match="not a database"):
        store.tables()


@pytest.mark.slow
@pytest.mark.parametrize("write", ["append", "{merge: [id, day]}"])
def test_a_batch_takes_from_a_large_table_only_the_rows_of_its_keys(tmp_path, write, caplog):
    folder = Folder(tmp_path, f"sqlite:///{tmp_path}/store.db")
    contract = f"source: in/*.parquet\nwrite: {write}\non_failure: quarantine\nchecks: [unique: [id, day]]"
    folder.write({"t.yml": f"{contract}\nmax_quarantined: 1", "in/_notes": ""})
    rows = "SELECT 'k' || i AS id, DATE '2024-01-01' AS day, {} AS n FROM range({}, {}) AS t (i)"
    duckdb.sql(rows.format(0, 0, CHECKSUM_ROWS + 1)).write_parquet(str(tmp_path / "in/1.parquet"))
    folder.build()
    duckdb.sql(rows.format(1, CHECKSUM_ROWS, CHECKSUM_ROWS + 3)).write_parquet(str(tmp_path / "in/2.parquet"))
    with caplog.at_level("DEBUG", "quality_pipeline.sql"):
        assert folder.build()["t"].quarantined == (write == "append")
    copies = [sql for sql in caplog.messages if 'FROM "t" AS t WHERE TRUE' in sql and "count(*)" not in sql]
    assert copies and all("_quality_keys" in sql for sql in copies)
    with closing(sqlite3.connect(tmp_path / "store.db")) as client:
        totals = client.execute("SELECT count(*), sum(n) FROM t").fetchone()
    assert totals == (CHECKSUM_ROWS + 3, 2 if write == "append" else 3)

"""What is published is an ordinary table of its format, and its files are cleaned up."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import polars as pl
import pytest

from quality_pipeline.gate.recording import LARGE_ROWS
from quality_pipeline_tests.gate.test_online_retail import COLUMNS, TOTAL, counts
from quality_pipeline_tests.gate.test_versions import command
from quality_pipeline_tests.stores.lake import clients

pytestmark = pytest.mark.slow

VALUES = {
    "9223372036854775807": 2**63 - 1,
    "'é'": "é",
    "0.1::double": 0.1,
    "true": True,
    "1.25::decimal(6,2)": Decimal("1.25"),
    "1.5::decimal(38,10)": Decimal("1.5"),
    "date '2024-02-29'": date(2024, 2, 29),
    "timestamp '2024-02-29 01:02:03.000004'": datetime(2024, 2, 29, 1, 2, 3, 4),
    "timestamptz '2024-02-29 01:02:03.000004+01'": datetime(2024, 2, 29, 0, 2, 3, 4, UTC),
    "'ab'::blob": b"ab",
    "[1, null]": [1, None],
    "{'a': ['x'], 'b': 2}": {"a": ["x"], "b": 2},
}
DAYS = """
    source: "{partition}.csv"
    timezone: UTC
    partitions: {every: day, column: at, start: 2024-01-01, end: 2024-01-02}
    extra_columns: keep
    columns: {n: {type: integer}, at: {type: timestamptz}}
"""
TWO_DAYS = {
    "t.yml": DAYS,
    "2024-01-01.csv": "n,at\n1,2024-01-01T23:59:59.999999Z\n",
    "2024-01-02.csv": "n,at\n2,2024-01-02T00:00:00.000001Z\n",
}


def publish(lake, query):
    result = lake.write({"t.sql": query}).build()["t"]
    assert result.outcome == "published", result.error


def seen(lake):
    """The rows of `t`, on which the format's library and Polars agree."""
    rows = clients.read(lake.url, "t").to_pylist()
    assert sorted(map(repr, pl.DataFrame(rows).rows())) == sorted(
        map(repr, clients.polars(lake.url, "t").collect().rows())
    )
    return sorted(rows, key=repr)


def test_clients_read_every_type_and_each_change_of_columns(lake):
    publish(lake, "select 1 as a, 'x' as \"b.c d\"")
    assert seen(lake) == [{"a": 1, "b.c d": "x"}]
    publish(lake, "select 'y' as \"b.c d\", 0.5::double as a, 3 as e")
    assert [list(row.items()) for row in seen(lake)] == [[("b.c d", "y"), ("a", 0.5), ("e", 3)]]
    publish(lake, "select " + ", ".join(f"{sql} as c{index}" for index, sql in enumerate(VALUES)))
    assert [list(row.values()) for row in clients.read(lake.url, "t").to_pylist()] == [list(VALUES.values())]
    assert clients.polars(lake.url, "t").collect().rows() == [tuple(VALUES.values())]
    assert lake.outcomes() == {"t": "unchanged"}


def test_a_time_of_day_is_text_only_where_the_format_has_none(lake):
    publish(lake, "select time '12:30:00' as at")
    assert lake.rows("t") == [(time(12, 30),)] and lake.outcomes() == {"t": "unchanged"}
    assert seen(lake) == [{"at": "12:30:00" if lake.url.startswith("delta") else time(12, 30)}]


@pytest.mark.parametrize("value", ["interval 1 day", "[1::utinyint]"])
def test_a_type_that_the_format_lacks_changes_nothing(lake, value):
    publish(lake, "select 1 as a")
    refused = lake.write({"t.sql": f"select {value} as a"}).build()["t"]
    assert refused.outcome == "crashed" and "has no type for `a`" in refused.error
    assert seen(lake) == [{"a": 1}] and clients.leftovers(lake.url) == []


def test_a_partition_is_a_file_that_filters_find_and_may_add_a_column(lake):
    lake.write(TWO_DAYS).build()
    before = clients.live_files(lake.url, "t")
    lake.write({"2024-01-02.csv": "n,at,note\n3,2024-01-02T00:00:00.000001Z,new\n"}).build()
    assert len(before) == 2 and len(before & clients.live_files(lake.url, "t")) == 1
    assert sorted((row["n"], row["note"]) for row in clients.read(lake.url, "t").to_pylist()) == [(1, None), (3, "new")]
    for row in clients.read(lake.url, "t").to_pylist():
        for column in ("at", "n"):
            found = clients.polars(lake.url, "t").filter(pl.col(column) == row[column]).collect()
            assert found["n"].to_list() == [row["n"]]


def test_a_merge_rewrites_only_the_files_that_lose_a_row(lake):
    contract = "source: t.parquet\nwrite: {merge: [id]}\ncolumns: {id: {type: integer}, n: {type: integer}}"

    def merge(query):
        duckdb.sql(f"COPY ({query}) TO '{lake.write({'t.yml': contract}).path / 't.parquet'}'")
        assert lake.outcomes() == {"t": "published"}
        return clients.live_files(lake.url, "t")

    first = merge("SELECT range AS id, 0 AS n FROM range(1_500_000)")
    second = merge("SELECT 1_500_000 AS id, 1 AS n")
    third = merge("SELECT 7 AS id, 2 AS n")
    assert (len(first), len(second - first), len(first - second), len(second - third)) == (2, 1, 0, 1)
    rows = clients.polars(lake.url, "t").select(pl.len(), pl.col("id").n_unique(), pl.col("n").sum())
    assert rows.collect().row(0) == (1_500_001, 1_500_001, 3)


def test_a_large_parquet_source_is_registered_as_it_is(lake):
    lake.write({"t.yml": "source: t.parquet"})
    duckdb.sql(f"COPY (SELECT range AS n FROM range({LARGE_ROWS})) TO '{lake.path / 't.parquet'}' (COMPRESSION zstd)")
    assert lake.outcomes() == {"t": "published"}
    [file] = lake.store.storage.folder.glob("t/*.parquet")
    assert file.read_bytes() == (lake.path / "t.parquet").read_bytes()
    assert clients.values(lake.url, "t", "n") == list(range(LARGE_ROWS))


def test_a_kept_version_is_the_formats_own_and_can_be_rolled_back_to(lake):
    publish(lake, "select 1 as n")
    publish(lake, "select 2 as n")
    assert len(clients.data_files(lake.url)) == 2
    table = clients.opened(lake.url, "t")
    if lake.url.startswith("delta"):
        assert "quality-pipeline.manifest" in next(table.history(1))
        table.load_as_version(0)
        assert pl.read_delta(table).rows() == [(1,)]
    else:
        assert table.current_snapshot().summary["quality-pipeline.manifest"]
        assert table.scan(snapshot_id=table.snapshots()[0].snapshot_id).to_arrow().to_pylist() == [{"n": 1}]
    assert command(lake, "rollback", "t", "--reason", "two is wrong").exit_code == 0
    assert seen(lake) == [{"n": 1}]


def test_files_that_no_version_needs_go_once_readers_have_had_their_time(lake, monkeypatch):
    lake.write({"t.yml": "keep_versions: 1\ncolumns: {n: {min: 0}}"})
    files = []
    for n in range(3):
        publish(lake, f"select {n} as n")
        files += clients.live_files(lake.url, "t")
    assert lake.write({"t.sql": "select -1 as n"}).outcomes() == {"t": "rejected"}
    assert clients.data_files(lake.url) == set(files)

    monkeypatch.setenv("QUALITY_PIPELINE_READER_HOURS", "0")
    assert lake.outcomes() == {"t": "rejected"}
    assert clients.data_files(lake.url) == set(files[1:]) and clients.leftovers(lake.url) == []
    assert command(lake, "diff", "t").exit_code == 0 and seen(lake) == [{"n": 2}]
    if lake.url.startswith("iceberg"):
        assert len(clients.opened(lake.url, "t").snapshots()) == 2


@pytest.mark.parametrize("lake", ["iceberg"], indirect=True)
def test_a_tag_keeps_its_files(lake, monkeypatch):
    monkeypatch.setenv("QUALITY_PIPELINE_READER_HOURS", "0")
    publish(lake.write({"t.yml": "keep_versions: 0"}), "select 0 as n")
    first = (table := clients.opened(lake.url, "t")).current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "audit").commit()
    for n in range(1, 4):
        publish(lake, f"select {n} as n")
    assert clients.opened(lake.url, "t").scan(snapshot_id=first).to_arrow().to_pylist() == [{"n": 0}]
    assert len(clients.data_files(lake.url)) == 3


def test_a_dropped_table_leaves_no_rows(lake):
    publish(lake, "select 1 as n")
    publish(lake, "select 2 as n")
    lake.store.drop("t")
    assert (lake.store.tables(), clients.data_files(lake.url)) == ([], set())
    publish(lake, "select 'again' as n")
    assert seen(lake) == [{"n": "again"}]


@pytest.mark.parametrize("lake", ["delta+s3"], indirect=True)
def test_the_retail_year_from_a_bucket_into_that_bucket(lake, s3, shared_data):
    s3.put_folder(shared_data / "online-retail", "retail")
    lake.write({"sales.yml": f"source: {s3.url}/retail/*.csv{COLUMNS}", "total.sql": TOTAL})
    code, tables = lake.json("build")
    assert (code, counts(tables)) == (0, (541_909, 11_805))
    worth = Decimal("10666684.544")
    assert clients.read(lake.url, "total").to_pylist() == [{"lines": 530_104, "worth": worth}]
    sales = clients.polars(lake.url, "sales")
    assert sales.select(pl.len(), (pl.col("UnitPrice") * pl.col("Quantity")).sum()).collect().row(0) == (530_104, worth)
    assert clients.read(lake.url, "sales_quarantine").num_rows == 11_805

    before = len(s3.downloads())
    assert {table["outcome"] for table in lake.json("build")[1]} == {"unchanged"}
    assert [key for key in s3.downloads()[before:] if key.endswith(".csv") or "part-qp-" in key] == []

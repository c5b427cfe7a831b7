"""The work is done in the cluster, with the verdicts that DuckDB gives."""

from datetime import datetime
from time import time_ns

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings

import quality_pipeline as qp
from quality_pipeline.errors import StoreError
from quality_pipeline_tests.audit.cases import NOW, PARENT, cases
from quality_pipeline_tests.audit.oracle import expected, verdicts
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.spark.conftest import connected
from quality_pipeline_tests.stores.test_round_trip import content, publish

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def tables(spark_address, tmp_path_factory):
    """A store, and a function that makes a table in it as another program would."""
    folder = tmp_path_factory.mktemp("tables")
    url = f"{spark_address}/;schema=test_{time_ns()}"
    connection = connected(url)

    def create(name, rows):
        file = folder / f"{time_ns()}.parquet"
        pq.write_table(rows, file)
        connection.fetch(f"CREATE OR REPLACE VIEW {name} AS SELECT * FROM parquet.`{file}`")

    create("parent", PARENT)
    yield qp.open_store(url), create
    connection.close()


@settings(max_examples=40)
@given(cases())
def test_spark_agrees_with_the_oracle(tables, case):
    store, create = tables
    create("data", case.arrow())
    result = qp.validate(store, qp.Contract(**case.contract), name="data", now=NOW)
    errors = [check.message for check in result.checks if check.status == "error"]
    assert verdicts(result) == expected(case, PARENT, NOW), errors


def test_the_number_of_jobs_does_not_grow_with_the_row_rules(spark_server):
    store = qp.open_store(spark_server.url, schema=f"test_{time_ns()}")
    publish(store, f"SELECT {', '.join(f'range AS c{index}' for index in range(40))} FROM range(100)", "wide")

    def jobs(columns, least):
        rules = {"required": True, "min": least, "max": 99}
        contract = qp.Contract(columns={f"c{index}": rules for index in range(columns)}, extra_columns="keep")
        before = spark_server.jobs()
        checks = [check for check in qp.validate(store, contract, name="wide").checks if check.rule == "min"]
        assert [(check.failed_rows, len(check.sample)) for check in checks] == [(least, min(least, 5))] * columns
        return spark_server.jobs() - before

    passing, failing = ([jobs(columns, least) for columns in (1, 40)] for least in (0, 7))
    print(f"jobs for 3 and 120 rules: {passing} if all pass, {failing} if a third fail")
    assert 0 < passing[0] == passing[1] and failing[0] == failing[1]


ITEMS = """
source: 'a [b], {c}/*/*.parquet'
max_quarantined: 100%
columns:
  id: {type: integer, unique: {value: true, on_failure: quarantine, keep: first}}
  ratio: {type: float, max: {value: 0.1, on_failure: warn}}
  at: {type: timestamp}
"""


def write_items(folder, **options):
    for index, ids in enumerate([[1, 2, 2], [], [3, 1]]):
        (path := folder.path / "a [b], {c}" / f"day-{index}").mkdir(parents=True, exist_ok=True)
        columns = {
            "id": pa.array(ids, pa.int32()),
            "ratio": pa.array([0.1, 0.2, 0.3][: len(ids)], pa.float32()),
            "at": pa.array([datetime(2024, 3, 31, 2, 30)] * len(ids), pa.timestamp(options.get("unit", "us"))),
        }
        pq.write_table(pa.table(columns), path / "é %41.parquet", use_deprecated_int96_timestamps="int96" in options)
    return folder.write({"items.yml": f"timezone: Europe/Amsterdam{ITEMS}"})


@pytest.mark.parametrize("options", [{"int96": True}, {"unit": "ns"}], ids=["read there", "uploaded"])
def test_parquet_files_are_read_by_the_cluster_if_it_can(on_spark, outsider, statements, options):
    write_items(on_spark, **options)
    local = Folder(on_spark.path)
    there, here = on_spark.build()["items"], local.build()["items"]
    assert [(c.name, c.failed_rows, c.sample) for c in there.checks] == [
        (c.name, c.failed_rows, c.sample) for c in here.checks
    ]
    for table in ("items", "items_quarantine"):
        assert on_spark.rows(table) == local.rows(table) != []
    uploaded = any(statement.startswith("-- 5 rows are uploaded") for statement in statements())
    assert uploaded == ("unit" in options)
    if not uploaded:
        assert len(outsider.fetch(there.check("ratio_max").sql)) == there.check("ratio_max").failed_rows


def test_an_upload_in_pieces_loses_no_row(spark_url, monkeypatch):
    from quality_pipeline.engines.spark import engine

    monkeypatch.setattr(engine, "PIECE_BYTES", 1_000_000)
    monkeypatch.setattr(engine, "SMALL_BYTES", 100_000)
    rows = pa.table({"n": range(300_000)})
    for read_only in (False, True):
        with qp.open_store(spark_url).session(read_only=read_only) as session:
            loaded = session.engine.load(rows.to_reader(70_000), {"n": engine.INTEGER})
            assert session.engine.fetch(f"SELECT count(*), count(DISTINCT n) FROM {loaded.sql}") == [(300_000,) * 2]


def test_nested_columns_come_back_and_others_are_refused(spark_url):
    from quality_pipeline.engines.duckdb.engine import DuckDB

    query = (
        r"""SELECT [1, NULL] AS l, {'A b': 'x', 'n': [1.5::DOUBLE]} AS s, MAP {'k': 1} AS m, '\xff'::BLOB AS "`b.c" """
    )
    store = qp.open_store(spark_url)
    publish(store, query)
    with store.session(read_only=True) as session, DuckDB() as local:
        assert content(session.engine, session.require("things")) == content(local, local.relation(f"({query})"))
    with pytest.raises(qp.QualityPipelineError, match="Spark cannot keep a column of type TIME"):
        publish(store, "SELECT TIME '12:00' AS noon")


def test_a_table_too_large_for_pandas_is_refused_with_the_way_out(spark_url, outsider, tmp_path):
    outsider.fetch("CREATE VIEW large AS SELECT id, repeat('x', 92) AS text FROM range(20000)")
    folder = Folder(tmp_path, f"{spark_url};frame_mb=2").write(
        {
            "large.yml": "external: true",
            "assets.py": "@qp.table\ndef top(large: pd.DataFrame) -> pd.DataFrame:\n    return large.head()",
        }
    )
    error = folder.build()["top"].error
    assert error.startswith("large is 2.2 MB, and pandas is handed at most 2 MB") and "SQL" in error
    assert isinstance(qp.open_store(f"{spark_url};frame_mb=2.2").read("large"), pd.DataFrame)


def test_a_sensitive_value_is_in_no_error_or_log(tables, capfd):
    store, create = tables
    create("people", pa.table({"email": ["ann@example.org"]}))
    contract = qp.Contract(columns={"email": {"sensitive": True}}, checks=[{"name": "n", "expect": "email::int > 0"}])
    result = qp.validate(store, contract, name="people")
    assert result.check("n").status == "error"
    assert "example" not in f"{result} {capfd.readouterr()}"


def test_a_name_that_spark_cannot_keep_is_refused(spark_url):
    with pytest.raises(StoreError, match="cannot keep the name `größe`"):
        publish(qp.open_store(spark_url), "SELECT 1 AS n", "größe")

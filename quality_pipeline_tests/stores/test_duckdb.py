"""The DuckDB file is shared with users' own connections and older clients."""

import dagster_duckdb
import duckdb
import pytest

import quality_pipeline as qp
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.settings import GlobalSettings
from quality_pipeline.errors import QueryError
from quality_pipeline_tests.folders import Folder

LIMIT = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
SETTINGS = "SELECT name, value FROM duckdb_settings() ORDER BY name"


@pytest.fixture
def shop(tmp_path):
    return Folder(tmp_path).write({"t.csv": "id\n1\n", "t.yml": "source: t.csv\ncolumns: {id: {type: integer}}"})


def test_a_users_open_connection_keeps_every_setting(shop):
    with duckdb.connect(shop.store.path) as theirs:
        theirs.execute("SET memory_limit = '3GB'; SET GLOBAL TimeZone = 'Asia/Tokyo'; SET threads = 1")
        theirs.execute("SET GLOBAL preserve_insertion_order = false")
        before = theirs.execute(SETTINGS).fetchall()
        assert shop.outcomes() == {"t": "published"}
        assert shop.rows("t") == [(1,)]
        with shop.store.session() as session:
            assert theirs.execute(SETTINGS).fetchall() == before
            assert session.engine.fetch("SELECT current_setting('preserve_insertion_order')") == [(True,)]


def test_a_connection_made_during_a_session_is_not_left_with_its_limit(shop):
    with duckdb.connect() as fresh:
        default = fresh.execute(LIMIT).fetchall()
    with shop.store.session() as session:
        assert (low := session.engine.fetch(LIMIT)) < default
        with qp.DuckDBResource(database=str(shop.store.path)).get_connection() as theirs:
            assert theirs.execute(LIMIT).fetchall() == default
        assert session.engine.fetch(LIMIT) == low
        later = duckdb.connect(shop.store.path)
    with later:
        assert later.execute(LIMIT).fetchall() == default


def test_a_configured_limit_holds(shop):
    resource = qp.DuckDBResource(database=str(shop.store.path), connection_config={"memory_limit": "2GiB"})
    with qp.StoreIOManager(duckdb=resource).open().session() as session:
        assert session.engine.fetch(LIMIT) == [(2 << 30,)]


def test_the_limit_grows_no_further_than_the_memory_that_there_is():
    connection = duckdb.connect(config={"memory_limit": "64MiB", "threads": 1})  # as DuckDB does in a container
    with DuckDB(None, connection, GlobalSettings(connection)) as engine:
        assert engine.fetch(LIMIT) == [(32 << 20,)]
        with pytest.raises(QueryError, match="Out of Memory"):
            engine.fetch("SELECT len(list(i)) FROM range(20000000) AS t (i)")
        assert engine.fetch(LIMIT) == [(64 << 20,)]


@pytest.mark.parametrize("creator", ["store", "resource"])
def test_a_new_file_is_in_the_format_of_duckdb_1(shop, creator):
    if creator == "resource":
        with qp.DuckDBResource(database=str(shop.store.path)).get_connection() as connection:
            connection.execute("CREATE TABLE theirs AS SELECT 1")
    shop.build()
    with duckdb.connect(shop.store.path) as connection:
        ((tags,),) = connection.execute("SELECT tags FROM duckdb_databases() WHERE NOT internal").fetchall()
    assert tags["storage_version"] == "v1.0.0+"


def test_the_file_is_read_while_dagsters_own_resource_has_it_open(shop):
    shop.build()
    with dagster_duckdb.DuckDBResource(database=str(shop.store.path)).get_connection():
        assert shop.rows("t") == [(1,)]

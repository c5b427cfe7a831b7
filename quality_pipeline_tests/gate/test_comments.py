"""Descriptions as the database's own comments, read as another program would."""

import pytest

from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.fixtures import fresh_url
from quality_pipeline_tests.stores.outsiders import query

CONTRACT = """
    description: The shop's sales.
    source: {source}
    columns:
      day: {{type: date}}
      Amount: {{type: integer, description: In cents; it's net.}}
    """
BY_DAY = '"{partition}.csv"\n    timezone: UTC\n    partitions: {every: day, column: day, start: 2024-01-01}'
QUERIES = {
    "duckdb": "SELECT t.comment, c.comment FROM duckdb_tables() AS t JOIN duckdb_columns() AS c USING (table_oid) "
    "WHERE t.table_name = 'sales' AND column_name = 'Amount'",
    "postgresql": "SELECT obj_description('sales'::regclass), col_description('sales'::regclass, 2)",
}


def day(key, amount):
    return {f"{key}.csv": f"day,Amount\n{key},{amount}\n"}


@pytest.mark.integration
@pytest.mark.parametrize("source", ["2024-01-01.csv", pytest.param(BY_DAY, marks=pytest.mark.slow)], ids=["all", "day"])
@pytest.mark.parametrize("kind", ["duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_comments_follow_the_descriptions_without_a_rebuild(kind, source, request, tmp_path):
    folder = Folder(tmp_path / "shop", fresh_url(kind, request, tmp_path))
    folder.write({"sales.yml": CONTRACT.format(source=source)})
    for amount in (1, 2):
        assert set(folder.write(day("2024-01-01", amount)).outcomes().values()) == {"published"}
        assert query(folder.url, QUERIES[kind]) == [("The shop's sales.", "In cents; it's net.")]
    folder.edit("sales.yml", "description: The shop's sales.", "")
    folder.edit("sales.yml", "cents", "euros")
    assert [table["outcome"] for table in folder.json("build")[1]] == ["unchanged"]
    assert query(folder.url, QUERIES[kind]) == [(None, "In euros; it's net.")]


@pytest.mark.spark
def test_spark_has_the_comment_of_the_table(spark_url, tmp_path):
    folder = Folder(tmp_path, spark_url).write({"t.sql": "SELECT 1 AS a"})
    for text, outcome in (("It's one.", "published"), ("Another.", "unchanged")):
        assert folder.write({"t.yml": f"description: {text}"}).outcomes() == {"t": outcome}
        with folder.store.session(read_only=True) as session:
            assert session.engine.catalog.describe("t")["comment"] == text


def test_comments_follow_the_descriptions_of_a_growing_table(tmp_path):
    folder = Folder(tmp_path).write(day("2024-01-01", 1))
    folder.write({"sales.yml": CONTRACT.format(source='"*.csv"\n    write: append')}).build()
    folder.edit("sales.yml", "cents", "euros")
    assert folder.outcomes() == {"sales": "unchanged"}
    assert query(folder.url, QUERIES["duckdb"]) == [("The shop's sales.", "In euros; it's net.")]
    assert len(folder.rows("sales")) == 1

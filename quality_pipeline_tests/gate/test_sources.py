"""Sources and external tables are read, and never written over."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

from quality_pipeline.gate.request import Request
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.runner import Runner
from quality_pipeline_tests.folders import Folder


@pytest.mark.parametrize("source", ["data/t.csv", "data/*.csv", "**/*.csv"])
def test_a_table_is_never_published_over_a_source(tmp_path, source):
    folder = Folder(tmp_path, f"csv:///{tmp_path / 'data'}").write(
        {"t.yml": f"source: '{source}'", "data/t.csv": "N\n 1\n"}
    )
    assert "over the source" in folder.build(adopt=True)["t"].error
    assert (tmp_path / "data/t.csv").read_text() == "N\n 1\n"


def test_a_file_that_changes_after_its_audit_is_not_published(folder):
    def write(number):
        duckdb.sql(f"copy (select {number}::bigint as n) to '{folder.path / 't.parquet'}'")

    folder.write({"t.yml": "source: t.parquet\ncolumns: {n: {min: 0}}"})
    write(1)
    project = load_project(folder.path)

    class Overwriting(Observer):
        def audited(self, attempt):
            write(-1)

    attempt = Runner(folder.store, Overwriting()).build(Request(project, project.table("t")))
    assert "changed while it was being read" in attempt.result.error
    assert folder.store.tables() == []


@pytest.mark.integration
def test_an_external_table_is_audited_in_place_and_gates_its_readers(tmp_path):
    folder = Folder(tmp_path)
    contract = "external: true\ncolumns: {n: {type: integer, min: {value: 0, on_failure: quarantine}}}"
    folder.write({"theirs.yml": contract, "ours.sql": "select sum(n) as n from theirs"})

    def run(sql):
        with duckdb.connect(tmp_path / "warehouse.duckdb") as connection:
            return connection.sql(sql).fetchall() if sql.startswith("from") else connection.execute(sql)

    assert "no table `theirs`" in folder.build()["theirs"].error
    run("create table theirs as select 1.0::double as n")
    assert folder.outcomes() == {"theirs": "checked", "ours": "published"}
    assert folder.outcomes() == {"theirs": "checked", "ours": "unchanged"}
    run("insert into theirs values (2)")
    assert folder.outcomes("ours") == {"ours": "published"}
    run("insert into theirs values (-1)")
    assert folder.outcomes() == {"theirs": "rejected", "ours": "blocked"}
    assert run("from theirs") == [(1.0,), (2.0,), (-1.0,)] and folder.rows("ours") == [(3,)]


@pytest.mark.integration
def test_a_database_source_is_read_by_partition(folder, monkeypatch):
    folder.write(
        {
            "t.yml": """
                source: {url: "${SHOP}", table: sales}
                timezone: UTC
                partitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-02}
                columns: {day: {type: date}}
            """
        }
    )
    assert "environment variable SHOP" in folder.build()["t[2024-01-01]"].error
    monkeypatch.setenv("SHOP", "sqlite:///shop.sqlite")
    with closing(sqlite3.connect(folder.path / "shop.sqlite")) as shop:
        shop.executescript(
            "create table sales(day); insert into sales values ('2024-01-01'), ('2024-01-02'), ('2024-01-02')"
        )
    assert [result.rows for result in folder.build().values()] == [1, 2]
    assert set(folder.outcomes().values()) == {"unchanged"}

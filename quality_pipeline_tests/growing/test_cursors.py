"""A cursor on a database, a SELECT and a function."""

import sqlite3
from contextlib import closing

import pytest

import quality_pipeline as qp
from quality_pipeline_tests.growing.feeds import COLUMNS, declare, deliver, failures

slow = pytest.mark.slow
DATABASE = "{url: 'sqlite:///shop.sqlite', table: events}"


def insert(folder, *rows):
    with closing(sqlite3.connect(folder.path / "shop.sqlite")) as database, database:
        database.execute("create table if not exists events (id integer, at, name text)")
        database.executemany("insert into events values (?, ?, ?)", rows)
    return folder.build()["t"]


@slow
def test_rows_that_share_the_greatest_value_are_neither_lost_nor_doubled(on_store):
    rules = COLUMNS.replace("string", "string, max_length: 1") + "\non_failure: quarantine\nmax_quarantined: 2"
    declare(on_store, "append\ncursor: {column: at}", rules, DATABASE)
    insert(on_store, (1, 1, "a"), (2, 2, None), (8, 9, "too long"), (9, None, "z"))
    assert insert(on_store, (2, 2, None), (3, 2, "c")).rows == 2
    assert insert(on_store, (4, 3, "d")).rows == 1
    assert on_store.build(force=True)["t"].outcome == "unchanged"
    assert on_store.rows("t") == [(1, 1, "a"), (2, 2, None), (2, 2, None), (3, 2, "c"), (4, 3, "d")]
    assert [row[3] for row in on_store.rows("t_quarantine")] == ["name_max_length", "cursor"]


@slow
def test_a_lookback_takes_late_rows_and_a_rejection_or_rollback_leaves_the_cursor_behind(on_store):
    rules = "columns: {id: {type: integer, max: 5}, at: {type: timestamp}, name: {}}"
    declare(on_store, "{merge: [id], newest: at}\ncursor: {column: at, lookback: 2d}", rules, DATABASE)
    insert(on_store, (1, "2024-01-10 00:00:00", "a"))
    assert failures(insert(on_store, (2, "2024-01-09 00:00:00", "late"), (6, "2024-02-01 00:00:00", "f"))) == {
        "id_max": 1
    }
    on_store.edit("t.yml", "max: 5", "max: 6")
    assert insert(on_store, (3, "2024-01-01 00:00:00", "too late")).rows == 3
    qp.rollback(on_store.path, "t", reason="a test", store=on_store.url)
    assert on_store.build(force=True)["t"].rows == 3
    assert [row[0] for row in on_store.rows("t")] == [1, 2, 6]


def test_a_select_and_a_function_are_told_where_to_start(folder):
    growing = "write: append\ncursor: {column: at}\n"
    declare(folder, "append").write(
        {
            "u.sql": "select id, t.at, $since::bigint as since from t where $since is null or t.at > $since",
            "u.yml": growing,
            "v.yml": growing + "columns: {at: {type: integer}, since: {}}",
            "assets.py": """
                @qp.table
                def v(t, since):
                    return t[t["at"] > (since or 0)][["at"]].assign(since=repr(since))
            """,
        }
    )
    deliver(folder, "1,1,a", "2,2,b")
    deliver(folder, "3,3,c")
    assert folder.rows("u") == [(1, 1, None), (2, 2, None), (3, 3, 2)]
    assert folder.rows("v") == [(1, "None"), (2, "None"), (3, "2")]


@slow
def test_changed_code_neither_discards_rows_nor_doubles_the_last_ones(folder):
    declare(folder, "append").write({"u.sql": "select * from t", "u.yml": "write: append\ncursor: at"})
    deliver(folder, "1,1,a", "2,2,b")
    assert folder.write({"u.sql": "select id, t.at, upper(name) as name from t"}).outcomes()["u"] == "unchanged"
    deliver(folder, "3,3,c")
    assert folder.rows("u") == [(1, 1, "a"), (2, 2, "b"), (3, 3, "C")]
    with pytest.raises(qp.QualityPipelineError, match="--with u"):
        qp.rollback(folder.path, "t", reason="a test", store=folder.url)
    qp.rollback(folder.path, ["t", "u"], reason="a test", store=folder.url)
    assert folder.rows("u") == folder.rows("t") == [(1, 1, "a"), (2, 2, "b")]

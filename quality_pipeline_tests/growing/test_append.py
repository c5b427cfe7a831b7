"""`append` from files, and what keeps any growing table's rows."""

import json
import re

import duckdb
import pytest

import quality_pipeline as qp
from quality_pipeline.errors import ContractError, ProjectError
from quality_pipeline_tests.growing.feeds import COLUMNS, declare, deliver, failures

slow = pytest.mark.slow


def test_each_content_is_loaded_once_and_only_new_rows_are_written(folder):
    deliver(declare(folder, "append"), "1,1,a")
    [first] = (folder.store.folder / "t").iterdir()
    written = first.stat().st_mtime_ns
    (folder.path / "in/00.csv").unlink()
    folder.write({"in/again.csv": "id,at,name\n1,1,a\n"})
    assert deliver(folder, "2,1,b").rows == 1
    assert first.stat().st_mtime_ns == written
    assert duckdb.sql(f"FROM '{first.parent}/*.parquet'").fetchall() == [(1, 1, "a"), (2, 1, "b")]


@slow
def test_a_file_that_grew_gives_its_new_rows_and_one_that_changed_is_refused(folder):
    deliver(declare(folder, "append"), '1,1,"two\nlines"')
    folder.edit("in/00.csv", 'lines"\n', 'lines"\n2,1,b\n')
    assert deliver(folder, "3,1,c").rows == 2
    for changed in ("id,at,name\n3,1,C\n", "id,at,name\n"):
        error = folder.write({"in/01.csv": changed}).build()["t"].error
        assert re.search("01.csv has changed since it was loaded.*merge by a key.*--full-refresh", error)
    assert folder.rows("t") == [(1, 1, "two\nlines"), (2, 1, "b"), (3, 1, "c")]


@slow
def test_at_a_fixed_path_each_new_content_is_a_batch(folder):
    declare(folder, "append", source="today.csv")
    for lines, rows in (("1,1,a", 1), ("2,1,b", 1), ("1,1,a", 0), ("1,1,a\n3,1,c", 1)):
        assert folder.write({"today.csv": f"id,at,name\n{lines}"}).build()["t"].rows == rows
    assert "has changed" in folder.write({"today.csv": "id,at,name\n1,1,a\n3,1,cut short"}).build()["t"].error
    assert folder.rows("t") == [(1, 1, "a"), (2, 1, "b"), (3, 1, "c")]


@slow
def test_a_rejected_batch_is_offered_again_and_can_be_waived(folder):
    deliver(declare(folder, "append", COLUMNS.replace("integer", "integer, unique: true", 1)), "1,1,a")
    assert failures(deliver(folder, "1,2,b", "2,1,c")) == failures(folder.build()["t"]) == {"id_unique": 1}
    qp.waive(folder.path, "t", "id_unique", reason="known", store=folder.url)
    assert folder.build()["t"].check("id_unique").status == "warned"
    assert deliver(folder, "3,1,d").outcome == "published"
    assert len(folder.rows("t")) == 4


@slow
def test_only_a_full_refresh_discards_rows_and_it_can_be_rolled_back(on_store):
    deliver(declare(on_store, "append"), "1,1,a")
    deliver(on_store, "2,1,b")
    (on_store.path / "in/00.csv").unlink()
    on_store.edit("t.yml", "name: {type: string}", "name: {type: string, allowed: [b]}")
    result = on_store.build(force=True)["t"]
    assert (result.outcome, result.rows, result.check("name_allowed").status) == ("unchanged", 0, "warned")
    on_store.edit("t.yml", ", allowed: [b]", "")
    assert on_store.cli("build", "--full-refresh").exit_code == 0
    assert on_store.rows("t") == [(2, 1, "b")]
    qp.rollback(on_store.path, "t", reason="a mistake", store=on_store.url)
    on_store.write({"in/00.csv": "id,at,name\n1,1,a\n"})
    assert on_store.outcomes() == {"t": "unchanged"}
    assert on_store.rows("t") == [(1, 1, "a"), (2, 1, "b")]
    on_store.store.drop("t")
    assert on_store.build()["t"].rows == 2


@slow
def test_a_rolled_back_batch_stays_out_until_force(folder):
    deliver(declare(folder, "append"), "1,1,a")
    deliver(folder, "2,1,b")
    qp.rollback(folder.path, "t", reason="wrong", store=folder.url)
    folder.write({"in/copy.csv": "id,at,name\n1,1,a\n"})
    assert "rolled back to version 1" in folder.build()["t"].reason
    assert folder.rows("t") == [(1, 1, "a")]
    assert folder.build(force=True)["t"].rows == 1


@slow
def test_changing_write_neither_loses_nor_doubles_rows(on_store):
    rules = COLUMNS.replace("string", "string, max_length: 1") + "\non_failure: quarantine\nmax_quarantined: 1"
    deliver(declare(on_store, "replace", rules), "1,1,a", "9,1,too long")
    deliver(declare(on_store, "append", rules), "2,1,a")
    assert "has its own name" in declare(on_store, "{merge: [name]}", rules).build()["t"].error
    deliver(declare(on_store, "{merge: [id]}", rules), "2,2,b")
    for write in ("replace", "{history: [id]}"):
        assert "--full-refresh" in declare(on_store, write, rules).build(force=True)["t"].error
    assert (on_store.rows("t"), len(on_store.rows("t_quarantine"))) == ([(1, 1, "a"), (2, 2, "b")], 1)
    (on_store.path / "in/00.csv").unlink()
    declare(on_store, "replace", rules).build(full_refresh=True)
    assert on_store.rows("t") == [(2, 1, "a"), (2, 2, "b")]


@slow
def test_a_column_is_added_or_widened_in_place(on_store):
    deliver(
        declare(on_store, "append", "columns: {id: {type: integer}, at: {type: date}}"), "1,2024-01-01", header="id,at"
    )
    wider = "columns: {id: {type: 'decimal(9,1)'}, at: {type: timestamp}, name: {}}"
    deliver(declare(on_store, "append", wider), "2.5,2024-01-02 10:00:00,b")
    assert [tuple(map(str, row)) for row in on_store.rows("t")] == [
        ("1.0", "2024-01-01 00:00:00", "None"),
        ("2.5", "2024-01-02 10:00:00", "b"),
    ]
    on_store.edit("t.yml", "'decimal(9,1)'", "integer")
    assert "1 of its published values cannot become integer" in on_store.build()["t"].error


@slow
def test_rows_that_someone_changed_are_judged_before_they_are_built_on(folder):
    declare(folder, "append", COLUMNS.replace("integer", "integer, min: 0", 1)).write({"u.sql": "select * from t"})
    deliver(folder, "1,1,a")
    [file] = (folder.store.folder / "t").iterdir()
    duckdb.sql(f"COPY (SELECT -1::BIGINT AS id, 1::BIGINT AS at, 'a' AS name) TO '{file}'")
    assert failures(deliver(folder, "2,1,b")) == {"id_min": 1}
    assert folder.rows("u") == [(1, 1, "a")]


@slow
def test_plan_diff_drill_sample_and_status_take_a_growing_table(folder):
    deliver(declare(folder, "{merge: [id], newest: at}"), "1,1,a", "2,1,b")
    folder.write({"in/01.csv": "id,at,name\n2,2,B\n3,1,c\n"})
    code, [planned] = folder.json("plan")
    assert (code, [planned["diff"][count] for count in ("added", "removed", "changed")]) == (0, [1, 0, 1])
    assert folder.rows("t") == [(1, 1, "a"), (2, 1, "b")]
    assert folder.cli("build", "--sample", "3").exit_code == folder.cli("build").exit_code == 0
    run = qp_cli(folder, "diff", "t")
    assert [json.loads(run.stdout)["tables"][0][count] for count in ("added", "removed", "changed")] == [1, 0, 1]
    assert folder.cli("status").exit_code == 0
    assert "write_key" in folder.cli("drill", "--format", "json").stdout


def qp_cli(folder, command, table):
    from click.testing import CliRunner

    from quality_pipeline.cli.main import main

    return CliRunner().invoke(main, [command, table, str(folder.path), "--store", folder.url, "--format", "json"])


@slow
def test_no_sample_shows_a_sensitive_value(folder):
    declare(folder, "{merge: [id], newest: at}", COLUMNS.replace("string", "string, sensitive: true, unique: true"))
    deliver(folder, "1,1,secret")
    result = deliver(folder, "2,1,secret", "3,1,secret one", "3,1,secret two")
    assert failures(result) == {"name_unique": 1, "write_tie": 2}
    assert "secret" not in repr(result)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"write": "merge"}, "name the key"),
        ({"write": {"merge": ["id"], "absent": "close"}}, "only a `history`"),
        ({"write": {"merge": ["id"], "newest": "id"}}, "cannot be part of the key"),
        ({"cursor": {"column": "at"}}, "would be lost"),
        ({"write": "append", "cursor": {"column": "at", "lookback": "1d"}}, "would double"),
        ({"write": "append", "source": "a.csv", "cursor": "at"}, "need no cursor"),
        ({"write": {"history": ["id"], "absent": "close"}, "cursor": "at"}, "would close every key"),
        ({"write": {"history": ["id"]}, "columns": {"valid_to": {}}}, "adds this column itself"),
    ],
)
def test_settings_that_would_lose_or_double_rows_are_refused(keys, message):
    with pytest.raises(ContractError, match=message):
        qp.Contract(**keys)


def test_append_needs_files_or_a_cursor(folder):
    with pytest.raises(ProjectError, match="the same rows to t on every build"):
        folder.write({"t.sql": "select 1 as id", "t.yml": "write: append"}).build()

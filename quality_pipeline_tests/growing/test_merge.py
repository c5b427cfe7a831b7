"""`merge` and `history`, and the traps that other tools fall into."""

from pathlib import Path

import pytest

from quality_pipeline.engines.matching import has_key
from quality_pipeline.pipelines import orders
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.growing.feeds import COLUMNS, declare, deliver, failures

MERGE = "{merge: [id], newest: at, delete: \"name = 'gone'\"}"
slow = pytest.mark.slow


def test_the_first_batch_is_held_to_its_key_too(folder):
    declare(folder, MERGE)
    result = deliver(folder, "1,2,new", "1,1,old", "2,1,b", "2,1,b")
    assert (result.outcome, result.rows, folder.rows("t")) == ("published", 4, [(1, 2, "new"), (2, 1, "b")])


@slow
@pytest.mark.parametrize("again", [[], ["7,2,new"]])
def test_a_large_batch_is_sorted_only_if_a_key_repeats(folder, caplog, again):
    declare(folder, MERGE)
    with caplog.at_level("DEBUG", "quality_pipeline.sql"):
        deliver(folder, *again, *(f"{key},1,old" for key in range(260_000)))
    rows = folder.rows("t")
    assert (len(rows), rows[7]) == (260_000, (7, 2, "new") if again else (7, 1, "old"))
    assert any("_qp_rank" in sql for sql in caplog.messages) == bool(again)


@pytest.mark.parametrize(
    ("lines", "failed"),
    [
        ([",2,b"], {"write_key": 1}),
        pytest.param(["2,,b"], {"write_key": 1}, marks=slow),
        pytest.param(["2,2,b", "2,2,c"], {"write_tie": 2}, marks=slow),
        pytest.param(["1,1,other"], {"write_tie": 1}, marks=slow),
    ],
)
def test_a_missing_key_or_a_tie_is_an_offence(folder, lines, failed):
    deliver(declare(folder, MERGE), "1,1,a")
    assert failures(deliver(folder, *lines)) == failed
    assert folder.rows("t") == [(1, 1, "a")]


@slow
def test_an_older_row_neither_replaces_a_newer_one_nor_revives_a_deleted_key(folder):
    deliver(declare(folder, MERGE), "1,5,a", "2,5,b", "3,5,gone")
    deliver(folder, "2,7,gone")
    assert deliver(folder, "1,4,late", "2,6,late", "3,4,late").outcome == "unchanged"
    assert folder.rows("t") == [(1, 5, "a")]
    deliver(folder, "2,8,back")
    assert folder.rows("t") == [(1, 5, "a"), (2, 8, "back")]


@slow
def test_without_newest_a_later_file_wins_and_a_delete_needs_only_its_key(folder):
    declare(folder, '{merge: [id], delete: "at < 0"}', COLUMNS.replace("string", "string, required: true"))
    folder.write({"in/00.csv": "id,at,name\n1,9,first\n2,1,b\n3,1,c\n"})
    deliver(folder, "1,1,second")
    deliver(folder, "2,0,later", "3,-1,")
    assert folder.rows("t") == [(1, 1, "second"), (2, 0, "later")]


@slow
def test_unique_and_table_wide_rules_judge_the_table_as_it_would_be(on_store):
    declare(on_store, MERGE, f"{COLUMNS}\nchecks: [{{unique: [name]}}, {{rows: {{max: 2}}}}]")
    deliver(on_store, "1,1,a", "2,1,b")
    assert deliver(on_store, "1,2,b", "2,2,a").outcome == "published"
    assert failures(deliver(on_store, "3,1,a")) == {"unique": 1, "rows": None}
    assert deliver(on_store, "2,3,gone").outcome == "published"
    assert on_store.rows("t") == [(1, 2, "b"), (3, 1, "a")]


@slow
def test_a_row_that_would_share_a_unique_value_can_be_quarantined(folder):
    declare(folder, MERGE, f"{COLUMNS}\non_failure: quarantine\nmax_quarantined: 1\nchecks: [{{unique: [name]}}]")
    deliver(folder, "1,1,a", "2,1,b")
    assert deliver(folder, "2,2,a", "3,1,c").quarantined == 1
    assert folder.rows("t") == [(1, 1, "a"), (2, 1, "b"), (3, 1, "c")]
    assert [row[:4] for row in folder.rows("t_quarantine")] == [("2", "2", "a", "unique")]


@slow
def test_a_delete_does_not_orphan_published_rows(folder):
    child = "source: child.csv\ncolumns: {id: {type: integer, references: t.id}}"
    declare(folder, MERGE).write({"child.yml": child, "child.csv": "id\n2\n"})
    deliver(folder, "1,1,a", "2,1,b")
    assert [check.rule for check in deliver(folder, "2,2,gone").failures] == ["orphans"]
    assert folder.write({"child.csv": "id\n1\n"}).outcomes() == {"t": "published", "child": "published"}
    assert folder.rows("t") == [(1, 1, "a")]


def test_a_history_gains_no_row_when_nothing_changed(folder):
    declare(folder, "{history: [id], newest: at}", COLUMNS.replace("integer", "integer, unique: true", 1))
    deliver(folder, "1,1,", "1,3,b")
    assert deliver(folder, "1,2,", "1,5,b").outcome == "unchanged"
    assert folder.rows("t") == [(1, 1, None, 1, 3), (1, 3, "b", 3, None)]


@slow
def test_a_late_change_takes_its_place_in_a_history(folder):
    deliver(declare(folder, "{history: [id], newest: at}"), "1,1,a", "1,5,a")
    deliver(folder, "1,3,b")
    assert folder.rows("t") == [(1, 1, "a", 1, 3), (1, 3, "b", 3, 5), (1, 5, "a", 5, None)]


@slow
def test_snapshots_close_what_is_absent_but_not_what_is_quarantined(on_store):
    rules = "on_failure: quarantine\nmax_quarantined: 1\ncolumns: {id: {type: integer}, name: {max_length: 1}}"
    declare(on_store, "{history: [id], absent: close}", rules, "now.csv")
    for lines in ("1,a\n2,b\n3,c", "1,A\n3,too long", "1,a\n2,b\n3,c"):
        assert on_store.write({"now.csv": f"id,name\n{lines}\n"}).outcomes() == {"t": "published"}
    rows = on_store.rows("t")
    first, second, third = sorted({row[2] for row in rows})
    assert rows == [
        (1, "A", second, third),
        (1, "a", first, second),
        (1, "a", third, None),
        (2, "b", first, second),
        (2, "b", third, None),
        (3, "c", first, None),
    ]


@slow
def test_a_key_that_returns_to_a_snapshot_is_current_again(folder):
    declare(folder, "{history: [id], newest: at, absent: close}")
    for lines in (["1,1,a", "2,1,b"], ["1,4,A"], ["1,4,A", "2,1,b"]):
        deliver(folder, *lines)
    assert folder.rows("t") == [(1, 1, "a", 1, 4), (1, 4, "A", 4, None), (2, 1, "b", 1, 4), (2, 1, "b", 4, None)]


@slow
def test_the_shipped_change_feed(materialize):
    shipments = materialize(Path(orders.__file__).parent, "shipments")["shipments"]
    assert sorted(shipments["shipment_id"]) == [number for number in range(1, 21) if number % 7]
    assert set(shipments["status"]) == {"delivered"}


@slow
def test_a_csv_table_is_not_held_in_memory_to_find_a_batchs_keys(tmp_path):
    folder = declare(Folder(tmp_path / "pipeline", f"csv:///{tmp_path}/store"), MERGE)
    deliver(folder, "1,1,a")
    with folder.store.session(read_only=True) as session:
        engine, table = session.engine, session.table("t")
        keys = engine.stage(engine.relation("(SELECT range AS id FROM range(5000))"))
        with engine.without_optimizers("common_aggregate"):
            pass
        ((_, plan),) = engine.fetch(f"EXPLAIN FROM {table.where(has_key(engine.dialect, keys, ['id'])).sql}")
    assert "Join Type: SEMI" in plan  # not RIGHT_SEMI

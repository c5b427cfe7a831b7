"""What is built from a growing table or a quarantine, and rows that come late."""

import pytest

from quality_pipeline.errors import ProjectError
from quality_pipeline.project.graph import load_project
from quality_pipeline_tests.growing.feeds import declare, deliver

slow = pytest.mark.slow
TIMED = "timezone: UTC\ncolumns: {id: {type: integer}, at: {type: %s}, name: {}}"
DAILY = "timezone: Europe/Amsterdam\npartitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-03}\n"
BY_DAY = "select t.at::date as day, count(*) as n from t group by 1"


@slow
@pytest.mark.parametrize(("kind", "time"), [("date", ""), ("timestamptz", " 22:30:00Z")])
def test_a_batch_rebuilds_only_the_partitions_that_it_touches(on_store, kind, time):
    declare(on_store, "{merge: [id]}", TIMED % kind).write({"u.sql": BY_DAY, "u.yml": DAILY})
    deliver(on_store, *(f"{day},2024-01-0{day}{time},a" for day in (1, 2, 3)), f"4,2024-01-01{time},a")
    on_store.write({"in/01.csv": f"id,at,name\n4,2024-01-03{time},a\n"})
    assert [table["outcome"] for table in on_store.json("build")[1]] == [
        "published",
        "published",
        "unchanged",
        "published",
    ]
    assert [n for _, n in on_store.rows("u")] == [1, 1, 2]
    assert {table["reason"] for table in on_store.json("status")[1]} == {"nothing changed"}


@pytest.mark.parametrize(
    ("select", "is_cut"),
    [
        (BY_DAY, True),
        (
            "select $partition_start as day, count(*) from t where t.at >= $partition_start and t.at < $partition_end",
            True,
        ),
        ("select $partition_start as day, count(*) from t where t.at < $partition_end", False),
        ("select t.at as day, count(*) over (order by t.at) from t", False),
        ("select t.at as day, (select count(*) from t) as n from t", False),
        ("with c as (from t) select c.at as day, (select count(*) from c) as n from c", False),
        ("select date_trunc('month', t.at) as day, count(*) from t group by 1", False),
        ("select max(t.at) as day, count(*) from t", False),
    ],
)
def test_a_partition_reads_all_rows_unless_it_is_known_to_need_fewer(folder, select, is_cut):
    declare(folder, "append", TIMED % "date").write({"u.sql": select, "u.yml": DAILY})
    assert load_project(folder.path).tables["u"].cuts == ({"t": "at"} if is_cut else {})


@slow
def test_a_select_reads_a_quarantine(on_store):
    rules = (
        "on_failure: quarantine\nmax_quarantined: 1\ncolumns: {id: {type: integer}, at: {}, name: {sensitive: true}}"
    )
    files = {"u.sql": "select id, _failed_checks from t_quarantine", "u.yml": "checks: [{rows: {min: 0}}]"}
    deliver(declare(on_store, "append", rules).write(files), "1,1,a")
    assert on_store.rows("u") == []
    deliver(on_store, "secret,1,2")
    assert on_store.rows("u") == [("secret", "id_type")]
    result = on_store.write({"u.yml": "columns: {id: {max_length: 1}}"}).build()["u"]
    assert (result.outcome, "secret" in repr(result)) == ("rejected", False)
    with pytest.raises(ProjectError, match="only a table's SELECT or function"):
        on_store.write({"checks/none.sql": "select * from t_quarantine"}).build()


@slow
def test_a_stray_row_is_quarantined_instead_of_rejecting_its_day(folder):
    rules = "on_failure: quarantine\nmax_quarantined: 1\ncolumns: {day: {type: date}}"
    contract = f"source: '{{partition}}.csv'\n{DAILY}{rules}"
    folder.write({"t.yml": contract, "2024-01-02.csv": "day\n2024-01-02\n2024-01-01\n"})
    assert folder.outcomes(partition="2024-01-02") == {"t[2024-01-02]": "published"}
    assert folder.rows("t_quarantine") == [("2024-01-01", "partition", "2024-01-02")]

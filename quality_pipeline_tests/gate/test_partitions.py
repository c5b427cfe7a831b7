"""Partitions: their windows, closed days, and what tables of other partitioning read."""

from datetime import UTC, datetime

import pytest

pytestmark = pytest.mark.integration


def contract(more="", *, span="start: 2024-03-30, end: 2024-04-01", kind="timestamp", source=True):
    return (
        f"{'source: days/{partition}.csv' if source else ''}\ntimezone: Europe/Amsterdam\n"
        f"partitions: {{every: day, column: at, {span}}}\ncolumns: {{at: {{type: {kind}}}}}\n{more}"
    )


def days(*keys):
    return {f"days/{key}.csv": f"at\n{key} 12:00\n" for key in keys}


@pytest.mark.parametrize(
    ("day", "inside", "outside"),
    [
        ("2024-03-31", ["2024-03-30T23:00Z", "2024-03-31T21:59Z"], ["2024-03-30T22:59Z", "2024-03-31T22:00Z"]),
        ("2024-10-27", ["2024-10-26T22:00Z", "2024-10-27T22:59Z"], ["2024-10-26T21:59Z", "2024-10-27T23:00Z"]),
    ],
    ids=["23 hours", "25 hours"],
)
def test_every_row_must_lie_in_its_day(folder, day, inside, outside):
    rows = "\n".join(["at,n", *(f"{at},1" for at in (*inside, *outside, ""))])
    folder.write({"t.yml": contract(span="start: 2024-01-01", kind="timestamptz"), f"days/{day}.csv": rows})
    check = folder.build(partition=day)[f"t[{day}]"].check("partition")
    assert [row["_line"] for row in check.sample] == [4, 5, 6]


def test_a_missing_file_is_an_error_and_the_rest_of_the_range_goes_on(folder):
    folder.write({"t.yml": contract(), **days("2024-03-30", "2024-04-01"), "n.sql": "select count(*) as n from t"})
    results = folder.build()
    assert [result.outcome for result in results.values()] == ["published", "crashed", "published", "blocked"]
    assert "2024-03-31.csv" in results["t[2024-03-31]"].error and "if_absent" in results["t[2024-03-31]"].error
    assert folder.outcomes("n", allow_stale=True) == {"n": "published"}
    folder.edit("t.yml", "start: 2024-03-30", "start: 2024-04-01")
    assert folder.outcomes("n") == {"n": "unchanged"}


def test_a_closed_day_has_no_rows_and_no_verdict_downstream_too(folder):
    span = "start: 2024-03-30, end: 2024-03-31"
    folder.write(
        {
            "t.yml": contract("checks: [{fresh: {column: at, within: 1d}}]", span=f"{span}, if_absent: empty"),
            "last.sql": 'select max("at") as "at" from t',
            "last.yml": contract(span=span, source=False),
            **days("2024-03-31"),
        }
    )
    results = folder.build()
    assert [(result.ok, result.rows) for result in results.values()] == [(True, 0), (True, 1)] * 2
    assert set(folder.outcomes().values()) == {"unchanged"}

    (folder.path / "days/2024-03-31.csv").unlink()
    assert set(folder.outcomes(force=True).values()) <= {"unchanged", "published"}
    assert len(folder.rows("t")) == len(folder.rows("last")) == 1

    folder.write(days("2024-03-30"))
    assert folder.outcomes()["last[2024-03-30]"] == "published"
    assert len(folder.rows("last")) == 2


def test_with_an_open_end_partitions_are_due_up_to_the_last_file(folder):
    folder.write({"t.yml": contract(span="start: 2024-03-30"), **days("2024-03-30", "2024-03-31")})
    assert list(folder.outcomes()) == ["t[2024-03-30]", "t[2024-03-31]"]


def test_a_month_reads_its_own_days_once_all_are_built(folder):
    monthly = "timezone: Europe/Amsterdam\npartitions: {every: month, column: month, start: 2024-03, end: 2024-04}"
    folder.write(
        {
            "t.yml": contract(),
            **days("2024-03-30", "2024-03-31", "2024-04-01"),
            "m.sql": "select date_trunc('month', \"at\") as month, count(*) as n from t group by 1",
            "m.yml": monthly,
        }
    )
    folder.build("t", partition="2024-03-30")
    assert folder.build("m", partition="2024-03-01")["m[2024-03-01]"].reason == "t[2024-03-31] has not been built"
    folder.build()
    assert [n for _, n in folder.rows("m")] == [2, 1]


def test_a_select_takes_its_window_of_a_whole_table(on_store):
    on_store.write(
        {
            "whole.yml": "source: whole.csv\ncolumns: {at: {type: timestamp}}",
            "whole.csv": "at\n2024-03-30 23:59\n2024-03-31 00:00\n2024-03-31 23:59\n",
            "t.sql": 'select * from whole where "at" >= $partition_start and "at" < $partition_end',
            "t.yml": contract(span="start: 2024-03-30, end: 2024-03-31", source=False),
        }
    )
    assert [(result.ok, result.rows) for result in on_store.build().values()] == [(True, 3), (True, 1), (True, 2)]


def test_fresh_measures_from_a_past_partitions_end(folder):
    folder.write({"t.yml": contract("checks: [{fresh: {column: at, within: 13h}}]"), **days("2024-03-30")})
    now = datetime(2025, 1, 1, tzinfo=UTC)
    assert folder.outcomes(partition="2024-03-30", now=now) == {"t[2024-03-30]": "published"}
    assert folder.build(partition="2024-03-30", now=now)["t[2024-03-30]"].reason == "nothing changed"
    folder.edit("t.yml", "13h", "11h")
    assert folder.outcomes(partition="2024-03-30", now=now) == {"t[2024-03-30]": "rejected"}


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("every: day", "every: hour", "is stored by day"),
        ("type: timestamp", "type: timestamptz", "has at as timestamp"),
    ],
)
def test_partitions_that_would_not_fit_together_are_refused(folder, old, new, says):
    folder.write({"t.yml": contract(), **days("2024-03-30", "2024-03-31")}).build(partition="2024-03-30")
    folder.edit("t.yml", old, new)
    (result,) = folder.build(partition="2024-03-31").values()
    assert says in result.error and "drop" in result.error
    assert len(folder.rows("t")) == 1


def test_an_undeclared_column_keeps_the_type_of_the_other_partitions(folder):
    function = "@qp.table\ndef u(t):\n    return t.assign(x={30: 1, 31: 2.0, 1: 2.5}[t['at'][0].day])\n"
    folder.write({"t.yml": contract(), "u.yml": contract(source=False), "assets.py": function})
    results = folder.write(days("2024-03-30", "2024-03-31", "2024-04-01")).build()
    assert "x has values that do not fit integer" in results["u[2024-04-01]"].check("schema").message
    assert folder.store.read("u").x.tolist() == [1, 2]


def test_a_dropped_table_loses_all_its_partitions(on_store):
    on_store.write({"t.yml": contract(span="start: 2024-03-30"), **days("2024-03-30", "2024-03-31")}).build()
    on_store.store.drop("t")
    on_store.build(partition="2024-03-31")
    assert on_store.outcomes() == {"t[2024-03-30]": "published", "t[2024-03-31]": "unchanged"}

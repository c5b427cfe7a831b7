"""`steady` through the gate: what it is given to learn from."""

import re
from datetime import UTC, date, datetime, timedelta
from itertools import count
from pathlib import Path

import duckdb
import pytest

from quality_pipeline.contracts.partitions import Partitions
from quality_pipeline.gate.metric_history import earlier_windows
from quality_pipeline.stores.records import FORMAT, RETENTION, HistoryFilter, HistoryRow
from quality_pipeline.stores.store import Change
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration

WHOLE = "source: t.csv\ncolumns: {n: {type: integer, min: 0}}\nchecks: [{name: volume, steady: count(*)}]\n"
DAILY = """
source: "{partition}.csv"
timezone: Europe/Amsterdam
partitions: {every: day, column: day, start: 2024-01-01, if_absent: empty}
columns: {day: {type: date}}
checks: [{name: volume, steady: count(*)}]
"""
NOW = datetime(2024, 6, 1, tzinfo=UTC)
TICKS = count()


def seed(folder, values, keys=None):
    rows = [
        HistoryRow(FORMAT, "t", key, NOW + timedelta(hours=n), "published", "steady", "count(*)", "passed", None, value)
        for n, (key, value) in enumerate(zip(keys or [None] * len(values), values, strict=True))
    ]
    with folder.store.lock("t"), folder.store.session() as session:
        session.commit(Change(history=rows))


def load(folder, rows, first=0, now=None, **options):
    folder.write({"t.csv": "n\n" + "".join(f"{n}\n" for n in range(first, first + rows))})
    return folder.build(now=now or NOW + timedelta(days=9, seconds=next(TICKS)), **options)["t"]


def learnt(folder):
    with folder.store.session(read_only=True) as session:
        return [(row.value, row.status) for row in session.history("t", HistoryFilter(kind="steady"))]


@pytest.mark.slow
def test_a_whole_table_learns_from_its_latest_versions_on_every_store(tmp_path, store_url):
    folder = Folder(tmp_path, store_url).write({"t.yml": WHOLE})
    seed(folder, [900.0] * 70 + [100.0] * 56)
    result = load(folder, 10)
    assert (result.outcome, result.check("volume").status) == ("published", "warned")
    assert result.check("volume").message.startswith("the number of rows is 10; expected 90 to 110.")
    assert learnt(folder)[-1] == (10, "warned")


def test_the_same_rows_count_once_and_rejected_ones_never(tmp_path):
    folder = Folder(tmp_path).write({"t.yml": WHOLE})
    load(folder, 20)
    assert load(folder, 20, force=True).outcome == "published"
    folder.edit("t.yml", "name: volume", "name: renamed")
    assert load(folder, 20).reason == "checks changed"
    assert load(folder, 5, first=-1).outcome == "rejected"
    load(folder, 20, first=1)
    assert learnt(folder) == [(20, "passed")] * 2
    assert "with 2 of the 7" in load(folder, 21).check("renamed").message
    folder.edit("t.yml", "count(*)", "sum(n)")
    assert "with 0 of the 7" in load(folder, 22).check("renamed").message


def test_a_blocking_rule_names_the_way_out(tmp_path):
    folder = Folder(tmp_path).write({"t.yml": WHOLE.replace("count(*)", "count(*), on_failure: block")})
    seed(folder, [100.0] * 7)
    rejected = load(folder, 10)
    assert rejected.outcome == "rejected"
    folder.edit("t.yml", "on_failure", re.search("`(since: .*)`", rejected.check("volume").message)[1] + ", on_failure")
    assert load(folder, 10).outcome == "published"


@pytest.mark.slow
def test_a_partition_learns_the_latest_value_of_each_earlier_one(tmp_path, store_url):
    folder = Folder(tmp_path, store_url).write({"t.yml": DAILY, "2024-01-22.csv": "day\n" + "2024-01-22\n" * 3})
    days = [str(date(2024, 1, 1) + timedelta(days=n)) for n in range(60)]
    seed(folder, [7.0] * 21 + [100.0] * 21 + [3.0] * 39, days[:21] + days)
    check = folder.build(partition="2024-01-22", now=NOW + timedelta(days=9))["t[2024-01-22]"].check("volume")
    assert check.message.startswith("the number of rows is 3; expected 90 to 110 on a Monday")


def test_a_closed_day_teaches_nothing(tmp_path):
    folder = Folder(tmp_path).write({"t.yml": DAILY, "2024-01-02.csv": "day\n2024-01-02\n"})
    assert list(folder.outcomes()) == ["t[2024-01-01]", "t[2024-01-02]"]
    assert learnt(folder) == [(1, "passed")]


def test_an_hour_looks_at_the_same_local_hour_across_a_change_of_the_clocks():
    hours = Partitions("hour", "at", "Europe/Amsterdam", datetime(2024, 3, 30, tzinfo=UTC))
    keys = [window.key for window in earlier_windows(hours, hours.window("2024-04-01-09:00"))]
    assert keys == ["2024-03-30-09:00", "2024-03-31-09:00"]


def test_audits_of_an_unchanged_external_table_count_once_a_day(tmp_path):
    folder = Folder(tmp_path).write({"t.yml": WHOLE.replace("source: t.csv", "external: true")})
    seed(folder, [5.0] * 20)
    with duckdb.connect(tmp_path / "warehouse.duckdb") as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS n")
    assert "with 1 of the 7" in folder.build(now=NOW + timedelta(days=2))["t"].check("volume").message
    assert learnt(folder)[-1] == (1, "passed")


def test_of_a_sensitive_column_only_a_count_is_kept(tmp_path):
    contract = WHOLE.replace("min: 0", "sensitive: true").replace("count(*)}", "count(distinct n)}, {steady: max(n)}")
    folder = Folder(tmp_path).write({"t.yml": contract})
    result = load(folder, 3, first=7770)
    assert [check.status for check in result.checks[-2:]] == ["passed", "error"]
    with folder.store.session(read_only=True) as session:
        assert {row.name: row.value for row in session.history("t") if row.value} == {"rows": 3, "volume": 3}


@pytest.mark.slow
def test_history_past_retention_is_forgotten(tmp_path, store_url):
    folder = Folder(tmp_path, store_url).write({"t.yml": WHOLE})
    seed(folder, [100.0])
    load(folder, 2, now=NOW + RETENTION + timedelta(days=32))
    assert learnt(folder) == [(2, "passed")]


def test_the_queries_in_the_docs_run(tmp_path):
    folder = Folder(tmp_path).write({"orders.yml": WHOLE.replace("min: 0", "min: {value: 1, on_failure: warn}")})
    folder.write({"t.csv": "n,note\n0,\n1,x\n"}).build()
    queries = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/history.md").read_text(), re.DOTALL)
    with duckdb.connect(tmp_path / "warehouse.duckdb") as connection:
        assert queries and all(connection.execute(query).fetchall() for query in queries)

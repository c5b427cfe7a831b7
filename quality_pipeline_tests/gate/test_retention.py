"""Published rows may be the only copy: nothing replaces them by accident."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import dagster as dg
import pytest

import quality_pipeline as qp
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration

DAYS = "timezone: UTC\npartitions: {every: day, column: d, start: 2024-01-01%s}\n"
COLUMNS = "columns:\n  id: {type: integer}\n  d: {type: date}\n"
FETCH = """
    @qp.table
    def events():
        return pd.read_csv(__file__.replace("assets.py", "service.csv"), parse_dates=["d"])
"""


def day(number, *ids):
    return "id,d\n" + "".join(f"{each},2024-01-0{number}\n" for each in ids)


@pytest.fixture
def fetched(folder):
    folder.write({"events.yml": DAYS % ", end: 2024-01-01" + COLUMNS, "assets.py": FETCH, "service.csv": day(1, 1, 2)})
    return folder


@pytest.fixture
def loaded(folder):
    folder.write({"o.yml": "source: '{partition}*.csv'\n" + DAYS % "" + COLUMNS, "total.sql": "select count(*) from o"})
    folder.write({"2024-01-01.csv": day(1, 1), "2024-01-02.csv": day(2, 2), "2024-01-02b.csv": day(2, 3)})
    assert set(folder.outcomes(now=NOW).values()) == {"published"}
    return folder


NOW = datetime(2024, 1, 9, tzinfo=UTC)


@pytest.mark.parametrize("asked", [{"partition": "2024-01-01"}, {"force": True}])
def test_an_ended_partition_is_fetched_again_only_when_asked_for(fetched, asked):
    fetched.build()
    fetched.write({"service.csv": day(1, 1)}).edit("assets.py", '["d"]', '[ "d" ], sep=","')
    assert "only with --partition or --force" in fetched.build()["events[2024-01-01]"].reason
    assert len(fetched.rows("events")) == 2
    fetched.build(**asked)
    assert len(fetched.rows("events")) == 1


def test_a_partition_that_was_fetched_before_its_end_is_fetched_again(fetched):
    fetched.build(partition="2024-01-01", now=datetime(2024, 1, 1, 12, tzinfo=UTC))
    fetched.write({"service.csv": day(1, 1, 2, 3)}).build()
    assert len(fetched.rows("events")) == 3


@pytest.mark.parametrize(("tags", "rows"), [({}, 1), ({"dagster/schedule_name": "nightly"}, 2)])
def test_in_dagster_only_a_person_fetches_a_partition_again(fetched, tags, rows):
    fetched.build()
    defs = qp.load_pipeline(fetched.write({"service.csv": day(1, 1)}).path, fetched.url)
    assert dg.materialize(defs.assets, resources=defs.resources, partition_key="2024-01-01", tags=tags).success
    assert len(fetched.rows("events")) == rows


def test_a_database_that_has_pruned_a_day_takes_no_published_row_away(folder):
    def change(script):
        with closing(sqlite3.connect(folder.path / "shop.sqlite")) as connection:
            connection.executescript(script)
        folder.build()
        return [row[0] for row in folder.rows("o")]

    folder.write({"o.yml": "source: {url: 'sqlite:///shop.sqlite', table: o}\n" + DAYS % ", end: 2024-01-01" + COLUMNS})
    assert change("create table o (id integer, d date); insert into o values (1, '2024-01-01')") == [1]
    assert change("update o set id = 2") == [2]
    assert change("delete from o") == [2]
    assert folder.outcomes() == {"o[2024-01-01]": "unchanged"}


@pytest.mark.parametrize("pattern", ["2024-01-01.csv", "2024-01-02b.csv", "*.csv"])
def test_archiving_files_changes_nothing_and_new_rules_still_judge_their_rows(loaded, pattern):
    for file in list(loaded.path.glob(pattern)):
        file.unlink()
    assert loaded.outcomes(now=NOW) == dict.fromkeys(["o[2024-01-01]", "o[2024-01-02]", "total"], "unchanged")
    loaded.edit("o.yml", "integer", "integer, allowed: [2]")
    assert list(loaded.outcomes(now=NOW).values()) == ["rejected", "rejected", "blocked"]
    loaded.edit("o.yml", "[2]", "[1, 2, 3]")
    assert all(result.ok for result in loaded.write({"2024-01-03.csv": day(3, 3)}).build(now=NOW).values())
    assert loaded.rows("total") == [(4,)]


def test_a_column_that_only_later_files_have_leaves_archived_days_alone(loaded):
    (loaded.path / "2024-01-01.csv").unlink()
    loaded.write({"2024-01-03.csv": "id,d,via\n4,2024-01-03,web\n"})
    loaded.edit("o.yml", "columns:", "columns:\n  via: {type: string, optional: true}")
    assert all(result.ok for result in loaded.build(now=NOW).values())
    assert [(row[0], row[2]) for row in loaded.rows("o")] == [(1, None), (2, None), (3, None), (4, "web")]


def test_a_new_file_beside_an_archived_one_is_refused_until_forced(loaded):
    (loaded.path / "2024-01-02b.csv").unlink()
    loaded.write({"2024-01-02c.csv": day(2, 4)})
    assert "2024-01-02b.csv" in loaded.build(now=NOW)["o[2024-01-02]"].error
    assert [row[0] for row in loaded.rows("o")] == [1, 2, 3]
    loaded.build(now=NOW, force=True)
    assert [row[0] for row in loaded.rows("o")] == [1, 2, 4]


def test_a_table_belongs_to_its_pipelines_name(on_store, tmp_path):
    ours = on_store.write({"t.sql": "select 1 as n", "total.sql": "select sum(n) as n from t"})
    ours.build()
    theirs = Folder(tmp_path / "other", ours.url).write({"t.sql": "select 2 as n"})
    assert "belongs to the pipeline `pipeline`" in theirs.build()["t"].error
    clone = Folder(tmp_path / "elsewhere" / "pipeline", ours.url).write({"t.sql": "select 1 as n"})
    assert clone.outcomes() == {"t": "unchanged"}
    assert theirs.outcomes(adopt=True) == {"t": "published"}
    assert ours.build("total")["total"].reason == "t belongs to the pipeline `other`"
    assert ours.rows("total") == [(1,)]


@pytest.mark.parametrize("corrected", [1, 2])
def test_a_copy_of_another_partitions_key_comes_back_when_that_one_is_corrected(folder, corrected):
    contract = "source: '{partition}.csv'\nmax_quarantined: 1\n" + DAYS % ", end: 2024-01-02" + COLUMNS
    folder.write({"o.yml": contract.replace("integer", "integer, unique: {on_failure: quarantine}")})
    folder.write({"2024-01-01.csv": day(1, 1, 9), "2024-01-02.csv": day(2, 2, 9), "total.sql": "select sum(id) from o"})
    folder.build("o", partition=f"2024-01-0{corrected}")
    folder.build()
    assert folder.write({f"2024-01-0{corrected}.csv": day(corrected, corrected)}).cli("build").exit_code == 0
    assert folder.rows("total") == [(12,)] and sorted(row[0] for row in folder.rows("o")) == [1, 2, 9]

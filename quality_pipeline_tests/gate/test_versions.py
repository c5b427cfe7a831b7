"""Versions: their numbers, what is kept of them and for how long, and `drop`."""

import json
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.cli.main import main
from quality_pipeline.errors import StoreError
from quality_pipeline.gate.earlier_rows import rows_at
from quality_pipeline.gate.inputs import reading
from quality_pipeline.project.graph import load_project
from quality_pipeline.stores.marks import StoreMarks
from quality_pipeline.stores.versions import Versions
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration

WHOLE = "source: t.csv\ncolumns: {n: {type: integer}}\n"
DAILY = """
    source: "{partition}.csv"
    timezone: UTC
    partitions: {every: day, column: day, start: 2024-01-01}
    columns: {day: {type: date}, n: {type: integer}}
"""


def command(folder, *arguments):
    """For the commands that take the folder after the table."""
    return CliRunner().invoke(main, [*arguments, str(folder.path), "--store", folder.url], catch_exceptions=False)


def publish(folder, *values, **options):
    for n in values:
        assert folder.write({"t.csv": f"n\n{n}\n"}).outcomes("t", **options) == {"t": "published"}


def deliver(folder, day, *values):
    key = f"2024-01-0{day}"
    folder.write({f"{key}.csv": "day,n\n" + "".join(f"{key},{n}\n" for n in values)}).build(partition=key)


def listed(folder, partition=None):
    with reading(folder.store) as reader:
        return [(v.version, v.rows) for v in Versions("t", reader.states("t"), datetime.now(UTC), partition).listed()]


def at(folder, number, partition=None):
    with reading(folder.store) as reader:
        rows = rows_at(reader, load_project(folder.path).table("t"), number, partition).rows
        return [n for (n,) in reader.engine.fetch(f"SELECT n FROM {rows.sql} AS t ORDER BY n")]


def kept_files(folder):
    return len(list(folder.store.folder.glob("_quality/versions/*")))


def test_three_earlier_versions_are_kept_and_equal_rows_make_none(folder):
    publish(folder.write({"t.yml": WHOLE}), 10, 20, 30, 40, 50)
    publish(folder, 50, force=True)
    assert (listed(folder), kept_files(folder)) == ([(5, 1), (4, 1), (3, 1), (2, 1)], 3)
    assert [at(folder, number) for number in (2, 5)] == [[20], [50]]
    with pytest.raises(StoreError, match=r"Version 1 of t has expired or was dropped\. It has 5, 4, 3, 2\."):
        at(folder, 1)
    with pytest.raises(StoreError, match="t has no version 6"):
        at(folder, 6)

    assert folder.write({"t.yml": WHOLE + "keep_versions: 0"}).outcomes() == {"t": "unchanged"}
    publish(folder, 60)
    assert (listed(folder), kept_files(folder)) == ([(6, 1)], 0)


def test_a_partitioned_table_is_composed_as_it_was(folder):
    folder.write({"t.yml": DAILY + "    keep_versions: 1"})
    for day, *values in ((1, 10), (2, 20), (1, 11, 12), (3, 30)):
        deliver(folder, day, *values)
    assert listed(folder) == [(4, 4), (3, 3), (2, 2), (1, 1)]
    assert [at(folder, number) for number in (1, 2, 3, 4)] == [[10], [10, 20], [11, 12, 20], [11, 12, 20, 30]]
    assert (listed(folder, "2024-01-01"), at(folder, 2, "2024-01-01")) == ([(3, 2), (1, 1)], [10])

    deliver(folder, 1, 13)
    assert listed(folder) == [(5, 3), (4, 4), (3, 3)]
    with pytest.raises(StoreError, match="Version 2 of t has expired"):
        at(folder, 2)


@pytest.mark.parametrize("by", ["build", pytest.param("sensor", marks=pytest.mark.slow)])
def test_versions_expire_though_the_table_is_never_published_again(folder, by):
    publish(folder.write({"t.yml": WHOLE}), 1, 2, now=datetime.now(UTC) - timedelta(days=31))
    assert (listed(folder), kept_files(folder)) == ([(2, 1)], 1)
    if by == "build":
        assert folder.json("build")[1][0]["outcome"] == "unchanged"
    else:
        defs = qp.load_pipeline(folder.path, folder.url)
        [sensor] = [found for found in defs.sensors if found.name.endswith("_expiry")]
        with dg.build_sensor_context(resources=defs.resources) as context:
            assert sensor.evaluate_tick(context).run_requests
            assert defs.resolve_job_def(sensor.job_name).execute_in_process().success
            assert not sensor.evaluate_tick(context).run_requests
    assert (folder.rows("t"), kept_files(folder)) == ([(2,)], 0)


def test_drop_asks_and_never_frees_a_number(folder):
    publish(folder.write({"t.yml": WHOLE}), 1, 2)
    unanswered = command(folder, "drop", "t")
    assert unanswered.exit_code == 2 and "Drop t, with 1 rows and 1 earlier version?" in unanswered.stderr
    assert listed(folder) == [(2, 1), (1, 1)]

    assert command(folder, "drop", "t", "--versions", "--yes").stdout == "Dropped 1 earlier version of t.\n"
    assert (listed(folder), kept_files(folder)) == ([(2, 1)], 0)
    publish(folder, 3)
    qp.drop(folder.path, "t", store=folder.url)
    assert (folder.store.tables(), kept_files(folder)) == ([], 0)
    publish(folder, 3)
    [version] = json.loads(command(folder, "versions", "t", "--format", "json").stdout)["versions"]
    assert (version["version"], version["rows"], version["current"]) == (4, 1, True)


@pytest.mark.slow
def test_a_table_that_is_no_longer_declared_is_mentioned_until_it_is_dropped(folder):
    publish(folder.write({"t.yml": WHOLE, "other.sql": "select 1 as n"}), 1)
    (folder.path / "t.yml").unlink()
    assert "no longer declared: t." in folder.cli("build").stderr
    assert "no longer declared: t." in folder.cli("status").stdout
    assert command(folder, "drop", "t", "--yes").exit_code == 0
    assert "no longer" not in folder.cli("status").stdout


def test_drop_spares_what_others_need(folder, tmp_path):
    child = {"child.sql": "select 1 as n", "child.yml": "columns: {n: {references: t.n}}"}
    folder.write({"t.yml": WHOLE, "t.csv": "n\n1\n", **child}).build()
    with pytest.raises(StoreError, match="1 published rows of child refer to t"):
        qp.drop(folder.path, "t", store=folder.url)
    other = Folder(tmp_path / "other", folder.url).write({"u.sql": "select 1 as n"})
    with pytest.raises(StoreError, match="belongs to the pipeline `pipeline`"):
        qp.drop(other.path, "t", store=folder.url)
    assert folder.store.tables() == ["child", "t"]


def test_a_kept_table_is_as_sensitive_as_its_table(folder):
    publish(folder.write({"t.yml": "source: t.csv\ncolumns: {n: {type: integer, sensitive: true}}"}), 1, 2)
    with folder.store.session(read_only=True) as session:
        [earlier] = session.states("t")[None].log.earlier
        assert StoreMarks(session).of_table(earlier.rows_in).among(["n"]) == {"n"}

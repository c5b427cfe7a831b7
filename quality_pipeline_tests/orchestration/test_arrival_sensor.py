import json
import re
import shutil
import subprocess
import sys
from datetime import date, timedelta

import dagster as dg
import pytest

from quality_pipeline.planning import arrivals
from quality_pipeline_tests.conftest import ROOT
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.orchestration.daemon import SALES, Daemon, asked, day

SHOP = {"sales.yml": SALES, "total.sql": "SELECT sum(amount) AS total FROM sales"}
FIRST = [[("2024-01-01", ["sales", "total"])]]


def test_a_file_starts_one_run_for_each_content(automated):
    folder, daemon = automated(SHOP)
    assert daemon.settle() == []
    for amount, waves in [(5, FIRST), (5, []), (-1, FIRST), (-1, []), (5, FIRST)]:
        folder.write(day("2024-01-01", amount))
        assert daemon.settle() == waves
        assert folder.rows("total") == [(5,)]


@pytest.mark.integration
def test_the_store_remembers_when_the_cursor_is_lost(automated):
    folder, daemon = automated(SHOP | day("2024-01-01", 5))
    folder.build()
    assert daemon.settle() == []


@pytest.mark.integration
def test_a_late_file_goes_to_its_own_partition(automated):
    folder, daemon = automated(SHOP | day("2024-01-01", 1) | day("2024-01-03", 4))
    assert daemon.settle() == [[("2024-01-01", ["sales"]), ("2024-01-03", ["sales"])], [(None, ["total"])]]
    folder.write(day("2024-01-02", 2))
    assert daemon.settle() == [[("2024-01-02", ["sales", "total"])]]
    assert folder.rows("total") == [(7,)]


@pytest.mark.integration
def test_a_file_that_was_just_written_is_left_alone(automated, monkeypatch):
    _, daemon = automated(SHOP | day("2024-01-01", 5))
    monkeypatch.delenv("QUALITY_PIPELINE_QUIET_SECONDS")
    assert daemon.sense() == []
    monkeypatch.setenv("QUALITY_PIPELINE_QUIET_SECONDS", "0")
    assert daemon.settle() == FIRST


@pytest.mark.integration
def test_a_run_waits_for_a_file_that_is_being_written_again(automated, monkeypatch):
    folder, daemon = automated(SHOP | day("2024-01-01", 1))
    (request,) = daemon.sense()
    sizes, is_quiet = list(range(11, 1, -1)), arrivals.is_quiet

    def write_more_at_each_look(*arguments):
        if sizes:
            folder.write(day("2024-01-01", *[1] * sizes.pop()))
        return is_quiet(*arguments)

    monkeypatch.setattr(arrivals, "is_quiet", write_more_at_each_look)
    run = daemon.launch(request.with_replaced_attrs(tags={**request.tags, "quality_pipeline/quiet_seconds": "1"}))
    assert run.success and folder.rows("total") == [(11,)]


@pytest.mark.integration
def test_a_join_waits_for_both_files_and_builds_the_parent_it_needs(automated):
    joined = "SELECT day, s.amount * rate - r.amount AS net FROM sales AS s JOIN refunds AS r USING (day), rates"
    folder, daemon = automated(
        {
            "sales.yml": SALES,
            "refunds.yml": SALES.replace("inbox/", "inbox/refunds/"),
            "rates.sql": "SELECT 2 AS rate",
            "net.sql": joined,
            "net.yml": "{timezone: Europe/Amsterdam, partitions: {every: day, column: day, start: 2024-01-01}}",
        }
        | day("2024-01-01", 5)
    )
    assert daemon.settle() == [[("2024-01-01", ["rates", "sales"])]]
    folder.write({"inbox/refunds/2024-01-01.csv": "day,amount\n2024-01-01,3\n"})
    assert daemon.settle() == [[("2024-01-01", ["net", "refunds"])]]
    assert [net for _, net in folder.rows("net")] == [7]


@pytest.mark.integration
def test_a_month_follows_its_days_and_closed_days_need_no_file(automated):
    folder, daemon = automated(
        {
            "sales.yml": SALES.replace("start: 2024-01-01", "start: 2024-01-29, if_absent: empty"),
            "monthly.sql": "SELECT date_trunc('month', day)::date AS month, sum(amount) AS total FROM sales GROUP BY 1",
            "monthly.yml": "{timezone: Europe/Amsterdam, partitions: {every: month, column: month, start: 2024-01}}",
        }
        | day("2024-01-29", 1)
    )
    assert daemon.settle() == [[("2024-01-29", ["sales"])]]
    folder.write(day("2024-01-31", 2))
    assert daemon.settle() == [[("2024-01-30", ["sales"]), ("2024-01-31", ["sales"])], [("2024-01-01", ["monthly"])]]
    assert [total for _, total in folder.rows("monthly")] == [3]


@pytest.mark.integration
def test_a_rejected_file_is_tried_again_when_the_table_it_refers_to_changes(automated):
    child = "source: child.csv\ncolumns: {id: {type: integer, references: parent.id}}"
    parent = "source: parent.csv\ncolumns: {id: {type: integer}}"
    folder, daemon = automated({"child.yml": child, "parent.yml": parent, "child.csv": "id\n2\n"})
    assert daemon.settle() == []
    folder.write({"parent.csv": "id\n1\n"})
    assert daemon.settle() == [[(None, ["child", "parent"])]]
    assert "child" not in folder.store.tables()
    folder.write({"parent.csv": "id\n1\n2\n"})
    daemon.settle()
    assert folder.rows("child") == [(2,)]


@pytest.mark.integration
def test_a_run_that_dies_is_not_started_again_and_again_nor_forgotten(automated):
    folder, daemon = automated(SHOP | day("2024-01-01", 5))
    assert asked(daemon.sense()) == FIRST[0]
    assert daemon.sense() == []
    folder.write(day("2024-01-02", 2))
    daemon.settle()
    assert folder.rows("total") == [(7,)]


@pytest.mark.integration
def test_nothing_starts_while_a_run_is_under_way(automated):
    _, daemon = automated(SHOP | day("2024-01-01", 5))
    job = next(job for job in daemon.repository.get_all_jobs() if job.name.endswith("_tables"))
    run = daemon.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    assert daemon.sense() == []
    daemon.instance.report_run_failed(run)
    assert daemon.settle() == FIRST


@pytest.mark.integration
@pytest.mark.slow
def test_a_store_that_is_held_skips_the_tick(automated):
    folder, daemon = automated(SHOP | day("2024-01-01", 5))
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", hold, folder.store.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        assert daemon.sense() == [] and daemon.said == "The store is in use."
    assert daemon.settle() == FIRST


def test_an_idle_tick_names_what_is_awaited_and_what_is_passed_over(automated):
    calendar = "{timezone: Europe/Amsterdam, partitions: {every: day, column: day, start: 2024-01-01}}"
    folder, daemon = automated(
        {
            "sales.yml": SALES.replace("start: 2024-01-01", "start: 2024-01-01, end: 2024-01-02"),
            "clean.sql": "SELECT * FROM sales",
            "clean.yml": calendar,
            "total.sql": "SELECT sum(amount) AS total FROM clean",
        }
        | day("2024-01-02", 2)
        | day("2024-01-03", 3)
    )
    daemon.settle()
    assert f"Passing over {folder.path}/inbox/2024-01-03.csv: sales ends at 2024-01-02." in daemon.said
    missing = f"Waiting for sales[2024-01-01]: no file matches {folder.path}/inbox/2024-01-01.csv."
    assert daemon.said.endswith(f"{missing} This holds up clean, total.")
    folder.write(day("2024-01-01", -1))
    daemon.settle()
    assert daemon.said.endswith("sales[2024-01-01]: the last attempt was rejected. This holds up clean, total.")
    folder.write(day("2024-01-01", 1))
    daemon.settle()
    assert "Waiting" not in daemon.said and folder.rows("total") == [(3,)]


@pytest.mark.integration
def test_the_cursor_of_an_earlier_release_is_replaced(automated):
    _, daemon = automated(SHOP | day("2024-01-01", 5))
    memory = {"stamps": {"a.csv": ["1-2-3", "ab"]}, "launched": {"sales[2024-01-01]": ["ab", ""]}, "offered": {}}
    daemon.cursors["arrivals"] = json.dumps({"memory": memory, "situation": "cd"})
    assert daemon.settle() == FIRST and "a.csv" not in daemon.cursors["arrivals"]


@pytest.mark.slow
@pytest.mark.integration
def test_the_cursor_stays_small_however_many_files_wait_fail_or_are_touched(automated):
    keys = [str(date(2024, 1, 1) + timedelta(days=n)) for n in range(240)]
    folder, daemon = automated({"sales.yml": SALES.replace("Europe/Amsterdam", "UTC")})
    good, bad = ({k: v for key in keys[n::2] for k, v in day(key, 1 - 2 * n).items()} for n in (0, 1))
    folder.write(good | bad)
    assert len(daemon.sense()) == 240 and len(daemon.cursors["arrivals"]) < 8000
    folder.build()
    daemon.settle()
    folder.write(good)
    assert daemon.settle() == [] and len(daemon.cursors["arrivals"]) < 10_000
    folder.write(day(keys[0], 7) | day(keys[1], 7) | day(keys[100], 7))
    assert daemon.settle() == [[(key, ["sales"]) for key in (keys[0], keys[1], keys[100])]]


@pytest.mark.slow
@pytest.mark.integration
def test_the_next_days_file_in_the_shipped_pipeline_is_built(tmp_path, monkeypatch):
    monkeypatch.setenv("QUALITY_PIPELINE_QUIET_SECONDS", "0")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    folder = Folder(shutil.copytree(ROOT / "quality_pipeline/pipelines/orders", tmp_path / "a/b/orders"))
    folder.build()
    header, *lines = (tmp_path / "data/orders/2024-04-01.csv").read_text().splitlines()
    rows = [re.sub(r"^(\d)", r"99\1", line).replace("2024-04-01", "2024-04-02") for line in lines]
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(folder, instance)
        assert daemon.settle() == [] and "Waiting for raw_orders[2024-04-02]" in daemon.said
        (tmp_path / "data/orders/2024-04-02.csv").write_text("\n".join([header, *rows]))
        daemon.settle()
    assert str(folder.rows("daily_revenue")[-1][0]).startswith("2024-04-02")

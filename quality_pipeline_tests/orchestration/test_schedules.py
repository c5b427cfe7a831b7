from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

import quality_pipeline as qp
from quality_pipeline.errors import ProjectError, StoreError
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.orchestration.daemon import SALES, asked, day

DAILY = "timezone: Europe/Amsterdam\npartitions: {every: day, column: day, start: 2024-01-01}\n"
CRON = "schedule: 0 6 * * *\n"
TOTAL = {"total.sql": "SELECT sum(amount) AS total FROM sales"}
FETCHED = {
    "sales.yml": DAILY + CRON,
    "assets.py": """
        import dagster as dg

        @qp.table
        def sales(context: dg.AssetExecutionContext):
            return pd.DataFrame({"day": [pd.Timestamp(context.partition_key)], "amount": [1]})
        """,
}


def six(number):
    return datetime(2024, 1, number, 6, tzinfo=ZoneInfo("Europe/Amsterdam"))


def test_a_contract_gives_a_schedule_in_its_own_timezone(tmp_path):
    Folder(tmp_path).write({"one.sql": "SELECT 1 AS a", "one.yml": "timezone: Asia/Tokyo\n" + CRON})
    schedule = qp.load_pipeline(tmp_path).resolve_schedule_def("one_schedule")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 6 * * *", "Asia/Tokyo")


@pytest.mark.parametrize("cron", ["every day", "0 6 * *", "0 25 * * *", "0 6 30 2 *", "0 0 6 * * *"])
def test_a_wrong_cron_expression_is_refused_with_its_line(tmp_path, cron):
    Folder(tmp_path).write({"one.sql": "SELECT 1 AS a", "one.yml": f"timezone: UTC\nschedule: {cron}"})
    with pytest.raises(qp.ContractError, match=r"one\.yml, line 2: schedule: .* is not a cron expression"):
        qp.load_pipeline(tmp_path)


def test_a_python_schedule_needs_a_timezone_and_a_table(tmp_path):
    defs = qp.load_pipeline(Folder(tmp_path).write({"one.sql": "SELECT 1 AS a"}).path)
    for timezone in (None, "", "Mars/Olympus"):
        with pytest.raises(qp.ContractError, match="timezone"):
            qp.schedule(defs, "nightly", "0 6 * * *", timezone=timezone)
    with pytest.raises(ProjectError, match="Did you mean `one`"):
        qp.schedule(defs, "nightly", "0 6 * * *", timezone="UTC", select="ones")


@pytest.mark.integration
def test_a_tick_fetches_the_day_that_ended_and_missed_days_but_no_published_one(automated):
    folder, daemon = automated(FETCHED | TOTAL)
    job = daemon.repository.get_schedule_def("sales_schedule").job_name
    for number, expected in [
        (2, [("2024-01-01", ["sales", "total"])]),
        (4, [("2024-01-02", ["sales"]), ("2024-01-03", ["sales"])]),
        (5, [("2024-01-04", ["sales", "total"])]),
    ]:
        requests = daemon.tick("sales_schedule", six(number))
        assert asked(requests) == expected
        assert all(daemon.launch(request.with_replaced_attrs(job_name=job)).success for request in requests)
    assert folder.rows("total") == [(4,)]


@pytest.mark.integration
def test_a_file_that_has_not_come_by_the_schedule_is_an_error(automated):
    folder, daemon = automated({"sales.yml": SALES + CRON} | day("2024-01-01", 1))
    folder.build()
    assert daemon.tick("sales_schedule", six(2)) == []
    assert daemon.build(daemon.tick("sales_schedule", six(3))) == [("2024-01-02", ["sales"])]
    with folder.store.session(read_only=True) as session:
        assert "no file matches" in session.states("sales")["2024-01-02"].attempt.error
    folder.write(day("2024-01-02", 2))
    assert daemon.settle() == [[("2024-01-02", ["sales"])]]


@pytest.mark.integration
def test_a_python_schedule_builds_upstream_but_not_a_table_with_its_own_schedule(automated):
    folder, daemon = automated(
        {
            "assets.py": "\n".join(f"@qp.table\ndef {name}(): return pd.DataFrame({{'{name}': [1]}})" for name in "ab"),
            "b.yml": "timezone: UTC\nschedule: 0 0 1 * *",
            "joined.sql": "SELECT * FROM a, b",
            "last.sql": "SELECT * FROM joined",
        }
    )
    daemon.reload(lambda defs: qp.schedule(defs, "nightly", "0 6 * * *", timezone="UTC", select="joined"))
    assert daemon.build(daemon.tick("nightly", six(2))) == [(None, ["a", "b", "joined", "last"])]
    assert daemon.build(daemon.tick("nightly", six(3))) == [(None, ["a", "joined", "last"])]
    assert folder.rows("last") == [(1, 1)]


@pytest.mark.integration
def test_the_job_of_a_partitioned_schedule_runs_its_unpartitioned_tables_alone(automated):
    files = {"sales.yml": SALES, "total.yml": "timezone: UTC\n" + CRON} | TOTAL | day("2024-01-01", 1)
    folder, daemon = automated(files)
    folder.build("sales")
    (request,) = daemon.tick("total_schedule", six(2))
    assert asked([request]) == [(None, ["total"])]
    job = daemon.repository.get_schedule_def("total_schedule").job_name
    assert daemon.launch(request.with_replaced_attrs(job_name=job)).success
    assert folder.rows("total") == [(1,)]


@pytest.mark.integration
def test_a_tick_is_not_lost_when_the_store_cannot_be_read(automated):
    folder, daemon = automated(FETCHED | {"warehouse.duckdb": "not a database"})
    with pytest.raises(StoreError):
        folder.store.tables()
    assert asked(daemon.tick("sales_schedule", six(4))) == [("2024-01-03", ["sales"])]


@pytest.mark.parametrize(
    ("variables", "status"),
    [
        ({}, "RUNNING"),
        ({"DAGSTER_IS_DEV_CLI": "1"}, "STOPPED"),
        ({"DAGSTER_IS_DEV_CLI": "1", "QUALITY_PIPELINE_AUTOMATION": "on"}, "RUNNING"),
        ({"QUALITY_PIPELINE_AUTOMATION": "off"}, "STOPPED"),
    ],
)
def test_automation_is_on_except_under_dagster_dev(tmp_path, monkeypatch, variables, status):
    monkeypatch.delenv("DAGSTER_IS_DEV_CLI", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    defs = qp.load_pipeline(Folder(tmp_path).write({"sales.yml": SALES + CRON}).path)
    assert [found.default_status.name for found in (*defs.schedules, *defs.sensors)] == [status] * 5


@pytest.mark.integration
def test_a_tick_audits_the_new_partition_of_an_external_table(automated):
    folder, daemon = automated({"sales.yml": "external: true\ncolumns: {day: {type: date}}\n" + DAILY + CRON} | TOTAL)
    with folder.store.connect() as connection:
        connection.execute(
            "CREATE TABLE sales AS SELECT DATE '2024-01-01' + n::int AS day, 1 AS amount FROM range(2) t(n)"
        )
    for number in (1, 2):
        requests = daemon.tick("sales_schedule", six(number + 1))
        assert daemon.build(requests) == [(f"2024-01-0{number}", ["audited/sales", "total"])]

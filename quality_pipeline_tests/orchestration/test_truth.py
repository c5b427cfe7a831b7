"""What the Dagster UI is told agrees with the store."""

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

import quality_pipeline as qp
from quality_pipeline_tests.orchestration.daemon import SALES, day
from quality_pipeline_tests.orchestration.test_assets import FILES, checks, made, materialize

pytestmark = pytest.mark.integration

DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
DAILY = {
    "sales.yml": SALES,
    "clean.sql": "select * from sales",
    "clean.yml": "timezone: Europe/Amsterdam\npartitions: {every: day, column: day, start: 2024-01-01}\n"
    "columns: {day: {}, amount: {max: 100}}",
    "total.sql": "select sum(amount) as amount from clean",
    "total.yml": "columns: {amount: {min: 0}}",
}


def specs(folder):
    return {spec.key.path[0]: spec for spec in qp.load_pipeline(folder.path, folder.url).resolve_all_asset_specs()}


@pytest.mark.parametrize(
    ("file", "old", "new", "unsynced"),
    [
        ("raw.yml", "min: 0", "min: 1", {"raw"}),
        ("total.sql", "sum", "max", {"total"}),
        ("raw.yml", "source:", "description: Numbers.\nsource:", set()),
    ],
)
def test_the_code_version_follows_what_can_change_rows_or_verdicts(folder, file, old, new, unsynced):
    before = specs(folder.write(FILES))
    folder.edit(file, old, new)
    assert {name for name, spec in specs(folder).items() if spec.code_version != before[name].code_version} == unsynced


def test_only_what_is_enforced_is_called_so(folder):
    columns = "{a: {required: true}, b: {required: {tolerance: 10%}}, c: {required: {on_failure: warn}}}"
    folder.write({"t.sql": "select 1 as a, 1 as b, 1 as c", "t.yml": f"columns: {columns}"})
    schema = specs(folder)["t"].metadata["dagster/column_schema"]
    assert [column.constraints.nullable for column in schema.columns] == [False, True, True]
    (asset,) = qp.load_pipeline(folder.path, folder.url).assets
    assert [spec.name for spec in asset.check_specs if not spec.blocking] == ["c_required"]


@pytest.mark.slow
def test_a_skipped_table_keeps_its_verdicts_and_an_unchanged_one_its_preview(folder):
    folder.write(FILES | {"total.yml": "columns: {n: {min: 0}}"}).build()
    assert [record.data for record in made(materialize(folder))["total"].metadata["preview"].records] == [{"n": "3"}]
    run = materialize(
        folder.write({"raw.csv": "n\n-1\n", "new.sql": "from total", "new.yml": "columns: {n: {min: 0}}"})
    )
    kept, never = checks(run)["total.n_min"], checks(run)["new.n_min"]
    assert kept.passed and kept.description.startswith("Not run. The table is waiting: raw was rejected.")
    assert (never.passed, never.severity, never.metadata["status"].value) == (
        False,
        dg.AssetCheckSeverity.WARN,
        "not run",
    )


def test_no_sql_is_offered_that_would_miss_the_rows_at_fault(folder):
    code = "@qp.table\ndef t():\n    return pd.DataFrame({'n': [-1]})\n"
    failed = checks(materialize(folder.write({"assets.py": code, "t.yml": "columns: {n: {min: 0}}"})))["t.n_min"]
    assert "sql" not in failed.metadata and failed.metadata["failing_rows"].records[0].data["n"] == "-1"


@pytest.mark.slow
@pytest.mark.parametrize("bad", [-1, 101], ids=["in the source", "in the input"])
def test_in_a_backfill_only_the_bad_day_fails_and_whole_tables_wait(automated, bad):
    folder, daemon = automated(DAILY | day(DAYS[0], 1, 2) | day(DAYS[1], bad) | day(DAYS[2], 4))
    (job,) = (job for job in daemon.repository.get_all_jobs() if job.name.endswith("_by_day"))
    backfill = PartitionBackfill("days", BulkActionStatus.REQUESTED, False, {}, 0.0, partition_names=DAYS)
    daemon.instance.add_backfill(backfill)

    def run(key):
        tags = {"dagster/backfill": "days"}
        return job.execute_in_process(instance=daemon.instance, partition_key=key, tags=tags, raise_on_error=False)

    runs = [*map(run, DAYS)]
    assert [each.success for each in runs] == [True, False, True] and "total" not in folder.store.tables()
    assert "[2024-01-02] was rejected" in checks(runs[2])["total.amount_min"].description
    assert made(runs[2])["clean"].metadata["dagster/row_count"].value == 3
    folder.write(day(DAYS[1], 3))
    assert run(DAYS[1]).success and folder.rows("total") == [(10,)]


@pytest.mark.slow
def test_checks_run_without_a_partition_judge_all_that_are_published(folder):
    folder.write(DAILY | day(DAYS[0], 7, 7) | day(DAYS[1], 7) | day(DAYS[2], 9)).build("sales")
    selection = dg.AssetSelection.checks_for_assets("sales")
    run = materialize(folder, selection=selection)
    assert run.success and checks(run)["sales.amount_min"].description == "Holds in all 3 published partitions"
    folder.edit("sales.yml", "min: 0", "min: 8")
    failed = checks(materialize(folder, selection=selection))["sales.amount_min"]
    assert not failed.passed and failed.metadata["failed_rows"].value == 3
    assert failed.description.startswith("On 2024-01-02: ") and failed.description.endswith("Also on 2024-01-01")

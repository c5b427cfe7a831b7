"""The gate as Dagster sees it."""

import subprocess
import sys
from types import SimpleNamespace

import dagster as dg
import dagster_duckdb
import pandas as pd
import pytest

import quality_pipeline as qp

pytestmark = pytest.mark.integration

FILES = {
    "raw.csv": "n\n1\n2\n",
    "raw.yml": "source: raw.csv\ncolumns: {n: {type: integer, min: 0, max: {value: 1, on_failure: warn}}}",
    "total.sql": "select sum(n) as n from raw",
    "other.sql": "select 1 as n",
}


def materialize(folder, **options):
    defs = qp.load_pipeline(folder.path, store=folder.url)
    return dg.materialize(defs.assets, resources=defs.resources, raise_on_error=False, **options)


def made(run):
    return {event.asset_key.path[0]: event.materialization for event in run.get_asset_materialization_events()}


def checks(run):
    return {f"{e.asset_key.path[0]}.{e.check_name}": e for e in run.get_asset_check_evaluations()}


def test_a_publish_shows_its_schema_count_preview_and_checks(folder):
    run = materialize(folder.write(FILES))
    metadata = made(run)["raw"].metadata
    assert run.success and metadata["dagster/row_count"].value == 2
    assert [(column.name, column.type) for column in metadata["dagster/column_schema"].schema.columns] == [
        ("n", "integer")
    ]
    assert [record.data for record in metadata["preview"].records] == [{"n": "1"}, {"n": "2"}]
    warning = checks(run)["raw.n_max"]
    assert (warning.passed, warning.severity) == (False, dg.AssetCheckSeverity.WARN)
    assert warning.target_materialization_data is not None

    again = materialize(folder)
    assert made(again)["total"].metadata["outcome"].value == "unchanged"
    assert made(again)["raw"].tags["dagster/data_version"] == made(run)["raw"].tags["dagster/data_version"]


def test_a_rejection_is_no_materialization_even_with_its_check_deselected(folder):
    materialize(folder.write(FILES))
    run = materialize(folder.write({"raw.csv": "n\n-1\n"}))
    assert not run.success and list(made(run)) == ["other"]
    failed = checks(run)["raw.n_min"].metadata
    assert failed["audited"].value == "candidate" and failed["failing_rows"].records[0].data["n"] == "-1"

    assert not made(materialize(folder, selection=dg.AssetSelection.assets("raw").without_checks()))
    assert not materialize(folder, selection=["total"]).success
    assert materialize(folder, selection=["total"], tags={"quality_pipeline/allow_stale": "true"}).success
    assert folder.rows("raw") == [(1,), (2,)]


def test_checks_run_alone_on_the_published_table_and_leave_a_rejection_standing(folder):
    folder.write(FILES).build()
    folder.write({"raw.csv": "n\n-1\n"}).build()
    one = dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey("raw"), "n_min"))
    run = materialize(folder, selection=one)
    assert run.success and not made(run) and list(checks(run)) == ["raw.n_min"]
    assert checks(run)["raw.n_min"].metadata["audited"].value == "published"
    assert checks(run)["raw.n_min"].metadata["note"].value == "its latest candidate was rejected"
    assert folder.outcomes("total") == {"total": "blocked"}
    folder.edit("raw.yml", "min: 0", "min: 1, below: 2")
    both = dg.AssetSelection.checks_for_assets("raw")
    assert not checks(materialize(folder, selection=both))["raw.n_below"].passed


def test_functions_get_configuration_resources_and_context(folder, tmp_path):
    assets = """
        import dagster as dg
        from dagster_duckdb import DuckDBResource

        class Size(dg.Config):
            rows: int = 1

        @qp.table
        def t(context, config: Size, duckdb: DuckDBResource, word: dg.ResourceParam[str]):
            with duckdb.get_connection() as connection:
                return connection.sql(f"from range({config.rows})").df().assign(word=word, op=context.op.name)
    """
    resource = dagster_duckdb.DuckDBResource(database=str(tmp_path / "shared.duckdb"))
    store = qp.StoreIOManager(duckdb=resource)
    defs = qp.load_pipeline(folder.write({"assets.py": assets}).path, store=store)
    defs = dg.Definitions.merge(defs, dg.Definitions(resources={"duckdb": resource, "word": "hello"}))
    defs.resolve_implicit_global_asset_job_def().execute_in_process({"ops": {"t": {"config": {"rows": 2}}}})
    assert store.open().read("t").values.tolist() == [[0, "hello", "t"], [1, "hello", "t"]]


def test_a_function_can_ask_for_a_retry(folder):
    assets = """
        import dagster as dg

        @qp.table
        def t(context):
            if not context.retry_number:
                raise dg.RetryRequested()
            return pd.DataFrame({"n": [1]})
    """
    assert materialize(folder.write({"assets.py": assets})).success and folder.rows("t") == [(1,)]


def test_a_partition_runs_with_its_checks(folder):
    contract = """
        source: '{partition}.csv'
        timezone: UTC
        partitions: {every: day, column: day, start: 2024-01-01}
        columns: {day: {type: date}}
    """
    folder.write({"t.yml": contract, "2024-01-02.csv": "day\n2024-01-02\n"})
    run = materialize(folder, partition_key="2024-01-02")
    assert made(run)["t"].partition == checks(run)["t.partition"].partition == "2024-01-02"


def test_plain_assets_use_the_store_too(store_url):
    days = dg.DailyPartitionsDefinition(start_date="2024-01-01", timezone="UTC")

    @dg.asset(partitions_def=days, metadata={"partition_expr": "day"}, key_prefix="shop")
    def visits(context: dg.AssetExecutionContext) -> pd.DataFrame:
        return pd.DataFrame({"day": [pd.Timestamp(context.partition_key)], "n": [50.49]})

    @dg.asset(partitions_def=days, metadata={"partition_expr": "day"}, ins={"visits": dg.AssetIn(key_prefix="shop")})
    def doubled(visits: pd.DataFrame) -> pd.DataFrame:
        return visits.assign(n=visits.n * 2, seen=len(visits))

    for key in ("2024-01-01", "2024-01-02", "2024-01-01"):
        dg.materialize([visits, doubled], partition_key=key, resources={"io_manager": qp.StoreIOManager(url=store_url)})
    store = qp.open_store(store_url)
    assert store.tables() == ["doubled", "shop__visits"]
    assert store.read("doubled")[["n", "seen"]].values.tolist() == [[100.98, 1], [100.98, 1]]


def test_a_plain_asset_reads_a_table_by_its_assets_key_and_shows_none_of_its_values(folder):
    @dg.asset(io_manager_key="quality_store")
    def copied(input_table: pd.DataFrame) -> pd.DataFrame:
        return input_table

    folder.write({"input.sql": "select 'ann@example.org' as email", "input.yml": "columns: {email: {sensitive: true}}"})
    defs = qp.load_pipeline(folder.path, folder.url)
    run = dg.materialize([*defs.assets, copied], resources=defs.resources)
    assert folder.rows("copied") == [("ann@example.org",)]
    assert "ann@" not in dg.serialize_value(made(run)["copied"])


def test_a_plain_asset_whose_days_do_not_start_at_midnight_is_refused(folder):
    days = dg.DailyPartitionsDefinition(start_date="2024-01-01", hour_offset=6)

    @dg.asset(partitions_def=days, metadata={"partition_expr": "day"})
    def shifts() -> pd.DataFrame:
        return pd.DataFrame({"day": [pd.Timestamp("2024-01-02")]})

    with pytest.raises(dg.Failure, match="have an offset"):
        resources = {"io_manager": qp.StoreIOManager(url=folder.url)}
        dg.materialize([shifts], partition_key="2024-01-02", resources=resources)


def test_urls_that_differ_only_in_what_is_hidden_stay_apart(postgres_url):
    qp.open_store(postgres_url, schema="dev").drop("nothing")  # makes the schema
    dev, public = (
        qp.StoreIOManager(url=f"{postgres_url}?options=-csearch_path%3D{name}") for name in ("dev", "public")
    )

    @dg.asset
    def numbers() -> pd.DataFrame:
        return pd.DataFrame({"n": [1]})

    dg.materialize([numbers], resources={"io_manager": dev})
    assert (dev.open().tables(), public.open().tables()) == (["numbers"], [])


def test_an_outside_client_of_the_duckdb_file_is_waited_for(folder, tmp_path, monkeypatch):
    file = tmp_path / "held.duckdb"
    hold = f"import duckdb, sys; c = duckdb.connect({str(file)!r}); print(flush=True); sys.stdin.read()"
    folder.url = f"duckdb:///{file}"
    folder.write({"t.sql": "select 1 as n"})
    slept = []  # on a busy machine the real clock can jump past the moment for saying so
    clock = SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append)
    monkeypatch.setattr("quality_pipeline.stores.waiting.time", clock)
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        run = folder.cli("build", "--wait", "0.7")
        assert run.exit_code == 2 and f"(PID {client.pid}) to close {file}" in run.stderr
        assert "Waiting up to 0.7 s" in run.stderr and "Gave up" in run.stderr
        monkeypatch.setenv("QUALITY_PIPELINE_WAIT", "0.1")
        with pytest.raises(dg.Failure, match="Gave up"), qp.DuckDBResource(database=str(file)).get_connection():
            pass
    assert materialize(folder).success


def test_a_password_is_not_part_of_what_dagster_keeps(folder):
    manager = qp.load_pipeline(folder.write(FILES).path, store="postgresql://kim:hunter2@127.0.0.1:1/db")
    job = manager.resolve_implicit_global_asset_job_def()
    assert "hunter2" not in repr(manager.resources) + dg.serialize_value(job.get_job_snapshot())

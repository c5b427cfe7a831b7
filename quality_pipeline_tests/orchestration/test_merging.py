"""A pipeline among a user's own Dagster definitions."""

import importlib

import dagster as dg
import pandas as pd
import pytest

import quality_pipeline as qp
from quality_pipeline.errors import ProjectError
from quality_pipeline.orchestration.build import forecast, run_build
from quality_pipeline.orchestration.dagster_location import DagsterLocation
from quality_pipeline.orchestration.steps import BuildOptions, batches

pytestmark = pytest.mark.integration


@pytest.fixture
def merged(folder):
    """fetch -> rates, seed -> its audit, both -> priced -> summary. `world` is what the user's assets give."""
    world = {"n": 2, "rate": 10}
    folder.write(
        {
            "seed.yml": "external: true\ncolumns: {n: {type: integer, min: 0}}",
            "rates.yml": "source: rates.csv\ncolumns: {rate: {type: integer}}",
            "priced.sql": "select n * rate as price from seed, rates",
        }
    )

    @dg.asset(io_manager_key="quality_store")
    def seed() -> pd.DataFrame:
        return pd.DataFrame({"n": [world["n"]]})

    @dg.asset
    def fetch() -> None:
        folder.write({"rates.csv": f"rate\n{world['rate']}\n"})

    @dg.asset
    def summary(priced: pd.DataFrame) -> int:
        world["summary"] = int(priced.price.sum())
        return world["summary"]

    theirs = dg.Definitions(assets=[seed, fetch, summary], resources={"io_manager": dg.InMemoryIOManager()})
    return dg.Definitions.merge(theirs, qp.load_pipeline(folder.path, folder.url, deps={"rates": [fetch]})), world


def test_own_assets_run_upstream_and_downstream_of_the_gate(merged):
    defs, world = merged
    job = defs.resolve_implicit_global_asset_job_def()
    assert job.execute_in_process().success and world["summary"] == 20
    world["n"] = -1
    assert not job.execute_in_process(raise_on_error=False).success and world["summary"] == 20
    world["n"] = 3
    assert job.execute_in_process().success and world["summary"] == 30


def test_build_runs_them_too(merged):
    defs, world = merged
    run_build(DagsterLocation(defs), BuildOptions())
    world["rate"] = 11
    assert all(result.ok for result in run_build(DagsterLocation(defs), BuildOptions())) and world["summary"] == 22
    world["n"] = -1
    outcomes = {
        result.table: result.outcome for result in run_build(DagsterLocation(defs), BuildOptions(select="seed*"))
    }
    assert outcomes == {"seed (asset)": "published", "seed": "rejected", "priced": "blocked", "summary": "blocked"}


def test_build_reports_the_users_own_checks(folder):
    @dg.asset_check(asset="t")
    def is_long(t: pd.DataFrame):
        return dg.AssetCheckResult(passed=len(t) > 1)

    defs = qp.load_pipeline(folder.write({"t.sql": "select 1 as n"}).path, folder.url)
    code = DagsterLocation(dg.Definitions.merge(defs, dg.Definitions(asset_checks=[is_long])))
    (result,) = run_build(code, BuildOptions())
    assert [check.name for check in result.failures] == ["is_long"]


def test_a_bare_month_covers_all_days_of_the_users_own_asset():
    days = dg.DailyPartitionsDefinition(start_date="2024-01-30", end_date="2024-03-03")
    defs = dg.Definitions(assets=[dg.asset(name="fetch", partitions_def=days)(lambda: None)])
    (steps,) = batches(DagsterLocation(defs), BuildOptions(partitions="2024-01-31..2024-02"))
    assert (steps[0].partition, steps[-1].partition, len(steps)) == ("2024-01-31", "2024-02-29", 30)


def test_status_says_so_when_dagster_refuses_the_definitions(folder):
    defs = qp.load_pipeline(folder.write({"t.sql": "select 1 as n"}).path, folder.url)
    code = DagsterLocation(dg.Definitions.merge(defs, dg.Definitions(assets=[dg.asset(name="t")(lambda: 1)])))
    with pytest.raises(ProjectError, match="Dagster refuses the definitions"):
        forecast(code, BuildOptions())


def test_pipelines_are_components_of_a_dg_project(tmp_path, monkeypatch):
    package = tmp_path / "shop_project" / "defs"
    for name in ("one", "two"):
        (package / name).mkdir(parents=True)
        (package / name / "defs.yaml").write_text("type: quality_pipeline.PipelineComponent\n")
        (package / name / f"{name}.sql").write_text("select 1 as n")
    for folder in (package, package.parent):
        (folder / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    defs = dg.ComponentTree.from_module(importlib.import_module("shop_project.defs"), tmp_path).build_defs()
    assert defs.resolve_implicit_global_asset_job_def().execute_in_process().success
    assert qp.open_store(f"duckdb:///{tmp_path}/warehouse.duckdb").tables() == ["one", "two"]

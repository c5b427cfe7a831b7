import dagster as dg
import pytest
import yaml

import quality_pipeline as qp
from quality_pipeline_tests.conftest import ROOT
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.orchestration.daemon import SALES

FETCHING = """
    import dagster as dg

    @qp.table
    def rates(api: dg.ResourceParam[str]):
        return pd.DataFrame({"rate": [1]})
    """


def test_every_job_is_described_tagged_for_its_resources_and_runs_in_one_process(tmp_path):
    Folder(tmp_path).write({"sales.yml": SALES, "later.yml": SALES.replace("01-01", "02-01"), "assets.py": FETCHING})
    defs = qp.load_pipeline(tmp_path)
    own = qp.job(defs, "own", select="rates", description="Fetches the rates.", tags={"team": "shop"})
    repository = dg.Definitions.merge(defs, dg.Definitions(jobs=[own], resources={"api": "x"})).get_repository_def()
    jobs = [job for job in repository.get_all_jobs() if not job.name.startswith("__")]
    assert len(jobs) == 6 and repository.get_job("own").tags["team"] == "shop"
    for job in jobs:
        assert job.description and job.executor_def.name == "in_process"
        builds_assets = not job.name.endswith(("_rollback", "_expire_versions"))
        assert ({"api", "quality_store"} if builds_assets else {"quality_store"}) <= job.required_resource_keys
        assert {f"resource/{key}": "true" for key in job.required_resource_keys}.items() <= job.run_tags.items()


def test_folders_of_one_name_merge(tmp_path):
    Folder(tmp_path).write({"north/depot/a.sql": "SELECT 1 AS a", "south/depot/b.sql": "SELECT 1 AS b"})
    loaded = [qp.load_pipeline(tmp_path / side / "depot", f"parquet:///{tmp_path}") for side in ("north", "south")]
    defs = dg.Definitions.merge(*loaded)
    dg.Definitions.validate_loadable(defs)
    kinds = ("tables", "rollback", "expire_versions")
    assert [job.name for job in defs.jobs] == [f"{name}_{kind}" for name in ("depot", "south_depot") for kind in kinds]


@pytest.mark.filterwarnings("error::dagster.BetaWarning")
def test_loading_warns_of_nothing_in_beta(tmp_path):
    assert qp.load_pipeline(Folder(tmp_path).write({"a.sql": "SELECT 1 AS a"}).path).get_repository_def().sensor_defs


def test_linked_folders_share_their_jobs(tmp_path):
    files = {"bronze/a.sql": "SELECT 1 AS a", "silver/b.sql": "SELECT a FROM a", "apart/c.sql": "SELECT 1 AS c"}
    defs = qp.load_pipeline(Folder(tmp_path).write(files).path)
    tables = {job.name: defs.resolve_job_def(job.name).asset_layer.executable_asset_keys for job in defs.jobs[:-2]}
    assert tables == {"apart_tables": {dg.AssetKey("c")}, "bronze_tables": {dg.AssetKey("a"), dg.AssetKey("b")}}


@pytest.mark.parametrize("file", ["local.yaml", "dagster.yaml"])
def test_the_instance_settings_limit_the_tag_that_every_job_has(tmp_path, file):
    jobs = qp.load_pipeline(Folder(tmp_path).write({"a.sql": "SELECT 1 AS a"}).path).jobs
    settings = yaml.safe_load((ROOT / "deploy" / file).read_text())
    limited = {limit["key"] for limit in settings["concurrency"]["runs"]["tag_concurrency_limits"]}
    assert jobs and all(limited & job.tags.keys() for job in jobs)
    assert settings["telemetry"] == {"enabled": False}


def test_compose_publishes_ports_on_loopback_alone():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    assert [port for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1:3000:3000"]

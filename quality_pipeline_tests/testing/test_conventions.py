import subprocess
import sys

import dagster as dg
import pytest

import quality_pipeline as qp
from quality_pipeline.testing import convention_cases
from quality_pipeline_tests.folders import Folder


@dg.asset
def bare(): ...


@dg.asset(check_specs=[dg.AssetCheckSpec("filled", asset="guarded")], required_resource_keys={"db"})
def guarded(): ...


def job(name, **options):
    return dg.define_asset_job(name, [guarded], **options)


careless = job("careless")
defs = dg.Definitions(
    assets=[bare, guarded],
    resources={"db": object()},
    jobs=[
        careless,
        job("by_prefix", description="A.", tags={"resource/db": "true"}),
        job("by_key", description="B.", tags={"db": ""}),
        job("by_value", description="C.", run_tags={"uses": "db"}),
    ],
    schedules=[
        dg.ScheduleDefinition(name=name, job=careless, cron_schedule="0 6 * * *", execution_timezone=zone)
        for name, zone in {"floating": None, "in_utc": "UTC", "in_oslo": "Europe/Oslo"}.items()
    ],
)


def faults(**rules):
    return {case.id: case.fault for case in convention_cases(defs, **rules) if case.fault}


def test_each_rule_says_what_to_change():
    assert faults(timezones=["UTC"]) == {
        "timezone-floating": "The schedule floating has no timezone, so it ticks in UTC. Set its `execution_timezone`.",
        "timezone-in_oslo": "The schedule in_oslo runs in Europe/Oslo. Use one of: UTC.",
        "description-careless": "The job careless has no description. Give it a docstring, or `description=`.",
        "resource_tags-careless": "The job careless is not tagged for the resources db. "
        'Add tags={"resource/db": "true"}.',
        "has_check-bare": "The asset bare has no check. Make it a table with a contract, or add a @dg.asset_check.",
    }


def test_rules_and_objects_can_be_left_out():
    assert not convention_cases(defs, timezones=False, job_descriptions=False, resource_tags=False, asset_checks=False)
    assert faults(exempt=["careless", "has_check-bare"]).keys() == {"timezone-floating"}
    with pytest.raises(qp.QualityPipelineError, match="Did you mean `careless`"):
        faults(exempt=["carless"])


def test_a_house_spelling_of_tags_is_the_only_one():
    wrong = {case for case in faults(resource_tags=lambda key: key) if case.startswith("resource_tags")}
    assert wrong == {f"resource_tags-{name}" for name in ("careless", "by_prefix", "by_value")}


@pytest.mark.integration
def test_a_loaded_pipeline_keeps_them_with_its_exports_and_external_tables(tmp_path):
    files = {"outside.yml": "external: true", "copy.sql": "FROM outside", "copy.yml": "export: out/copy.csv"}
    cases = convention_cases(qp.load_pipeline(Folder(tmp_path).write(files).path))
    assert "has_check-copy" in [case.id for case in cases]
    assert [case.fault for case in cases if case.fault] == []


@pytest.mark.integration
@pytest.mark.slow
def test_pytest_runs_one_case_for_each_object(tmp_path):
    (tmp_path / "test_house.py").write_text(
        "import dagster as dg\nfrom quality_pipeline.testing import convention_tests\n"
        "assets = [dg.asset(name=name)(lambda: 1) for name in 'ab']\n"
        "test_house = convention_tests(dg.Definitions(assets=assets))\n"
    )
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "FAILED test_house.py::test_house[has_check-b]" in run.stdout
    assert "The asset a has no check." in run.stdout
    assert "2 failed" in run.stdout

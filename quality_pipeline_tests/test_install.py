import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from quality_pipeline_tests.conftest import ROOT


def copy_checkout(target):
    for name in ("quality_pipeline", "data"):
        shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE", "workspace.yaml"):
        shutil.copy(ROOT / name, target)


def test_the_lowest_versions_that_are_tested_are_the_lowest_that_are_allowed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = map(Requirement, sum(project["optional-dependencies"].values(), project["dependencies"]))
    floors = {r.name: Version(bound.version) for r in required for bound in r.specifier if bound.operator == ">="}
    lines = (ROOT / "constraints-lowest.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    assert "pandas" in floors
    assert {name: Version(version) for name, version in pins.items() if name in floors} == floors


@pytest.mark.slow
def test_a_wheel_has_every_file_and_builds_the_shipped_pipelines_in_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    copy_checkout(source)
    files = {file.relative_to(source).as_posix() for file in source.glob("quality_pipeline/**/*") if file.is_file()}
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", source], cwd=tmp_path, check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        assert files - set(wheel.namelist()) == set()
        wheel.extractall(site)
    shutil.rmtree(source / "data")

    # With -P, as with the installed command, the checkout's own package is not on the path.
    command = [sys.executable, "-P", "-m", "quality_pipeline.cli", "build", "--format=json"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("QUALITY_PIPELINE_")}
    run = subprocess.run(command, cwd=source, env=variables | {"PYTHONPATH": str(site)}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    published = {table["table"] for table in json.loads(run.stdout)["tables"] if table["outcome"] == "published"}
    assert published >= {"raw_scores", "raw_orders", "customers", "tracks"}
    assert (source / "warehouse.duckdb").is_file() and not list(site.rglob("*.duckdb"))


@pytest.mark.slow
def test_a_wheel_works_in_a_clean_environment(tmp_path):
    """Only here does a file that the package needs, but does not ship, show itself."""
    source, tools = tmp_path / "source", tmp_path / "environment" / "bin"
    copy_checkout(source)
    venv.create(tools.parent, with_pip=True)

    def run(tool, *arguments):
        subprocess.run([tools / tool, *arguments], cwd=tmp_path, check=True)

    run("pip", "wheel", "--quiet", "--no-deps", source)
    shutil.rmtree(source)
    run("pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    shutil.copy(ROOT / "workspace.yaml", tmp_path)
    run("quality-pipeline", "build")
    run("quality-pipeline", "init", "starter")
    run("quality-pipeline", "build", "starter")
    run("quality-pipeline", "init", "shop", "--from", "starter/data/customers.csv", "starter/data/orders.csv")
    run("quality-pipeline", "build", "shop")
    run("quality-pipeline", "check", "starter/data/customers.csv", "--contract", "shop/customers.yml")
    run("quality-pipeline", "report", "shop", "--output", "report.html")
    assert "order_id" in (tmp_path / "report.html").read_text()

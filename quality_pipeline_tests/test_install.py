import shutil
import subprocess
import venv

import pytest

from quality_pipeline_tests.conftest import ROOT


@pytest.mark.slow
def test_a_wheel_works_in_a_clean_environment(tmp_path):
    """Only here does a file that the package needs, but does not ship, show itself."""
    source, tools = tmp_path / "source", tmp_path / "environment" / "bin"
    shutil.copytree(
        ROOT / "quality_pipeline", source / "quality_pipeline", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    venv.create(tools.parent, with_pip=True)

    def run(tool, *arguments):
        subprocess.run([tools / tool, *arguments], cwd=tmp_path, check=True)

    run("pip", "wheel", "--quiet", "--no-deps", source)
    shutil.rmtree(source)
    run("pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    run("quality-pipeline", "init", "starter")
    run("quality-pipeline", "build", "starter")
    run("quality-pipeline", "init", "shop", "--from", "starter/data/customers.csv", "starter/data/orders.csv")
    run("quality-pipeline", "build", "shop")
    run("quality-pipeline", "check", "starter/data/customers.csv", "--contract", "shop/customers.yml")
    run("quality-pipeline", "report", "shop", "--output", "report.html")
    assert "order_id" in (tmp_path / "report.html").read_text()
    assert list(tools.parent.glob("lib/*/site-packages/quality_pipeline/contracts/contract.schema.json"))

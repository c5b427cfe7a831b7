"""The docs' examples run, and print what the docs say."""

import re
import subprocess
import sys

import pytest

from quality_pipeline_tests.conftest import ROOT

pytestmark = pytest.mark.integration


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def test_the_walk_through(tmp_path):
    def run_pytest():
        command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "shop").mkdir()
    runs = 0
    for language, text in blocks("testing.md"):
        first, *lines = text.splitlines()
        if language == "console":
            printed, runs = run_pytest().stdout, runs + 1
            assert [line for line in lines if line not in printed] == [], printed
        else:
            (tmp_path / first.split()[1]).write_text(text, "utf-8")
    last = run_pytest()  # with the reference's checks and conventions
    assert (runs, last.returncode) == (3, 0), last.stdout


@pytest.mark.slow
def test_the_notebook(tmp_path, materialize):
    pytest.importorskip("papermill")
    ((_, notebook),) = blocks("notebooks.md")
    (tmp_path / "best_customers.py").write_text(notebook, "utf-8")
    (tmp_path / "orders.yml").write_text("external: true", "utf-8")
    run = materialize(tmp_path, inputs={"orders": {"customer_id": [1, 2, 2], "amount": [3, 2, 2]}})
    assert run["best_customers"].customer_id.tolist() == [2, 1]

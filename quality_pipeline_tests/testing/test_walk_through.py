"""The docs' examples run, and print what the docs say."""

import re

import pytest

from quality_pipeline_tests.conftest import ROOT

pytestmark = pytest.mark.integration


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def test_the_walk_through(tmp_path, monkeypatch, capsys):
    def run_pytest():
        code = pytest.main(["-s", "--import-mode=importlib", "-p", "no:hypothesispytest", "-p", "no:faulthandler"])
        return code, capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop").mkdir()
    runs = 0
    for language, text in blocks("testing.md"):
        first, *lines = text.splitlines()
        if language == "console":
            printed, runs = run_pytest()[1], runs + 1
            assert [line for line in lines if line not in printed] == [], printed
        else:
            (tmp_path / first.split()[1]).write_text(text, "utf-8")
    code, printed = run_pytest()  # with the reference's checks and conventions
    assert (runs, code) == (3, 0), printed


@pytest.mark.slow
def test_the_notebook(tmp_path, materialize):
    pytest.importorskip("papermill")
    ((_, notebook),) = blocks("notebooks.md")
    (tmp_path / "best_customers.py").write_text(notebook, "utf-8")
    (tmp_path / "orders.yml").write_text("external: true", "utf-8")
    run = materialize(tmp_path, inputs={"orders": {"customer_id": [1, 2, 2], "amount": [3, 2, 2]}})
    assert run["best_customers"].customer_id.tolist() == [2, 1]

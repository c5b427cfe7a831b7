import dagster as dg
import pytest

import quality_pipeline as qp
from quality_pipeline.project.graph import load_project
from quality_pipeline_tests.folders import Folder

jupytext = pytest.importorskip("jupytext")
pytestmark = pytest.mark.integration

NOTEBOOK = """\
# %% [markdown]
# # Doubling

# %% tags=["inputs"]
import pandas as pd

raw = pd.read_csv("only-on-my-laptop.csv")

# %%
from factors import FACTOR

doubled = raw.assign(n=raw.n * FACTOR)
doubled
"""
FILES = {
    "raw.csv": "name,n\nwilhelmina,1\n",
    "raw.yml": "source: raw.csv\ncolumns: {name: {}, n: {type: integer}}",
    "factors.py": "FACTOR = 2",
    "doubled.py": NOTEBOOK,
    "doubled.yml": "columns: {name: {}, n: {type: integer, max: 5}}",
    "scratch.ipynb": "{}",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for variable in ("JUPYTER_PATH", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "no-kernels"))
    return Folder(tmp_path).write(FILES)


def kept(folder, pattern="*.*"):
    return "".join(file.read_text("utf-8") for file in (folder.path / "_notebooks").rglob(pattern))


def test_an_ipynb_is_published_and_linked_from_its_asset(folder):
    listening = "import psutil\nassert all(c.laddr.ip == '127.0.0.1' for c in psutil.Process().net_connections())"
    pure = NOTEBOOK.replace('"inputs"', '"inputs", "pure"')
    jupytext.write(jupytext.reads(f"{pure}\n# %%\n%time 1\n{listening}", "py"), folder.path / "doubled.ipynb")
    (folder.path / "doubled.py").unlink()
    job = qp.load_pipeline(folder.path).resolve_implicit_global_asset_job_def()
    for outcome in ("published", "unchanged"):
        (event,) = job.execute_in_process().asset_materializations_for_node("doubled")
        assert event.metadata["outcome"].value == outcome
        (page,) = (folder.path / "_notebooks").rglob("*.html")
        assert event.metadata["notebook_html"] == dg.MetadataValue.path(page)
        assert event.metadata["notebook"] == dg.MetadataValue.notebook(str(page.with_suffix(".ipynb")))
    assert folder.rows("doubled") == [("wilhelmina", 2)]
    assert "<td>wilhelmina</td>" in page.read_text("utf-8")
    assert 'src="http' not in page.read_text("utf-8")


def test_no_sensitive_value_reaches_the_page_the_error_or_the_terminal(folder, capfd):
    folder.edit("raw.yml", "name: {}", "name: {sensitive: true}")
    folder.write({"doubled.py": NOTEBOOK + "\n# %%\nimport os\nos.write(1, raw.name[0].encode())\nint(raw.name[0])"})
    result = folder.build()["doubled"]
    assert (result.outcome, result.own_fault) == ("crashed", True)
    assert "doubled.py, cell 4: ValueError" in result.error
    assert "The outputs are withheld" in kept(folder, "*.html")
    assert "wilhelmina" not in kept(folder) + result.error + "".join(capfd.readouterr())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "outcome", "words"),
    [
        ("doubled['n'] = 6", "rejected", "n_max"),
        ("del doubled", "crashed", "has no output. Assign the table to `doubled`"),
        ("doubled = 1", "crashed", "not a table"),
        ("import sys; sys.exit(0)", "crashed", "cell 4: it exited"),
        ("import os; os._exit(1)", "crashed", "the kernel died"),
    ],
)
def test_a_bad_ending_publishes_nothing(folder, ending, outcome, words):
    result = folder.write({"doubled.py": f"{NOTEBOOK}\n# %%\n{ending}"}).build()["doubled"]
    assert (result.outcome, folder.store.tables()) == (outcome, ["raw"])
    assert words in result.explain()
    assert "Doubling" in kept(folder, "*.html")


@pytest.mark.slow
def test_in_a_test_its_page_stays_out_of_the_folder(folder, materialize):
    assert materialize(folder.path, "doubled", inputs={"raw": [{"n": 2}]})["doubled"].n.tolist() == [4]
    assert {file.name for file in folder.path.iterdir()} == set(FILES)


def test_its_code_is_its_cells_and_the_modules_beside_it(folder):
    def digest():
        return load_project(folder.path).table("doubled").body.code.digest

    first = digest()
    folder.edit("doubled.py", "Doubling", "Twice")
    folder.edit("doubled.py", "only-on-my-laptop", "elsewhere")
    assert digest() == first
    folder.edit("factors.py", "2", "3")
    assert digest() != first


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("raw = ", "rwa = ", "there is no table `rwa`. Did you mean `raw`"),
        ("# %%\n", '# %% tags=["inputs"]\n', "has 2 code cells tagged `inputs`"),
        ("doubled = ", "doubled = = ", "cell 3, line 3 is not Python"),
    ],
)
def test_a_wrong_notebook_is_refused_at_load(folder, old, new, message):
    folder.edit("doubled.py", old, new)
    with pytest.raises(qp.QualityPipelineError, match=message):
        load_project(folder.path)

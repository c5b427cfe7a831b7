"""`build` and `status`, as a user runs them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from quality_pipeline_tests.conftest import ROOT
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration

COMMAND = Path(sys.executable).with_name("quality-pipeline")
FILES = {
    "raw.csv": "id,n\n1,5\n2,7\n",
    "raw.yml": "source: raw.csv\ncolumns: {id: {type: integer}, n: {type: integer, min: 0}}",
    "kept.sql": "select * from raw",
    "assets.py": "@qp.table\ndef last(kept):\n    print('noise')\n    return kept\n",
    "other.sql": "select 1 as n",
}
DAILY = {
    "t.yml": """
        source: '{partition}.csv'
        timezone: UTC
        partitions: {every: day, column: day, start: 2024-01-01}
        columns: {day: {type: date}}
    """,
    **{f"2024-01-0{day}.csv": f"day\n2024-01-0{day}\n" for day in (1, 2, 3)},
    "n.sql": "select count(*) as n from t",
    "m.sql": "select * from n",
}


def outcomes(folder, *arguments):
    code, tables = folder.json("build", *arguments)
    return code, {table["table"] + (table["partition"] or "")[-3:]: table["outcome"] for table in tables}


def test_a_rejection_blocks_its_downstream_while_other_branches_go_on(folder):
    assert outcomes(folder.write(FILES))[0] == 0
    folder.write({"raw.csv": "id,n\n1,-5\n", "other.sql": "select 2 as n"})
    assert outcomes(folder) == (1, {"raw": "rejected", "kept": "blocked", "last": "blocked", "other": "published"})
    run = folder.cli("build")
    assert "failed n_min: 1 of 1 rows are below 0" in run.stdout and "raw.yml" in run.stdout and "-5" in run.stdout

    assert outcomes(folder, "--select", "kept*") == (1, {"kept": "blocked", "last": "blocked"})
    folder.write({"kept.sql": "select id from raw"})
    assert outcomes(folder, "--allow-stale")[1] == {
        "raw": "rejected",
        "kept": "published",
        "last": "published",
        "other": "unchanged",
    }


def test_reserved_names_and_the_duckdb_resource_work_in_a_bare_folder(tmp_path):
    assets = """
        from dagster_duckdb import DuckDBResource

        @qp.table
        def output(input, duckdb: DuckDBResource):
            with duckdb.get_connection() as connection:
                return connection.sql("from input").df()
    """
    folder = Folder(tmp_path).write({"input.sql": "select 1 as n", "assets.py": assets})
    assert outcomes(folder) == (0, {"input": "published", "output": "published"})


def test_status_says_what_would_run_and_why(folder):
    assert {table["reason"] for table in folder.write(FILES).json("status")[1]} == {"never built"}
    assert not folder.store.exists()
    folder.build()
    folder.write({"kept.sql": "select * from raw where n > 99"})
    said = {table["table"]: (table["would"], table["reason"]) for table in folder.json("status")[1]}
    assert said["raw"] == ("unchanged", "nothing changed")
    assert (said["kept"], said["last"]) == (("build", "code changed"), ("build", "kept may change"))
    folder.build()
    assert "failed rows: 0 rows; expected at least 1" in folder.cli("status").stdout


def test_status_masks_a_column_that_was_marked_after_the_rejection(folder):
    folder.write(FILES | {"raw.csv": "id,n\n1,-987\n"}).build()
    assert "-987" in folder.cli("status").stdout.replace(str(folder.path), "")
    folder.edit("raw.yml", "min: 0", "min: 0, sensitive: true")
    assert "-987" not in folder.cli("status").stdout.replace(str(folder.path), "")


def test_a_table_renamed_in_letter_case_alone_is_the_same_table(folder):
    folder.write({"t.sql": "select 1 as n"}).build()
    (folder.path / "t.sql").rename(folder.path / "T.sql")
    assert outcomes(folder) == (0, {"T": "unchanged"})


def test_a_range_resumes_and_an_unpartitioned_table_builds_once_after_it(folder):
    assert outcomes(folder.write(DAILY), "--partition", "2024-01-01..2024-01-02")[1] == dict.fromkeys(
        ("t-01", "t-02", "n", "m"), "published"
    )
    folder.write({"2024-01-02.csv": "day\n2024-01-09\n"})
    assert outcomes(folder) == (
        1,
        {"t-01": "unchanged", "t-02": "rejected", "t-03": "published", "n": "blocked", "m": "blocked"},
    )


def test_exit_codes_tell_own_code_from_what_cannot_be_evaluated(folder):
    assert outcomes(folder.write({"t.sql": "select absent from range(1)"})) == (1, {"t": "crashed"})
    run = folder.write({"t.sql": "select 1 as n", "t.yml": "checks: [{expect: absent > 0}]"}).cli("build")
    assert run.exit_code == 2 and "There is no column `absent`" in run.stderr


@pytest.mark.parametrize(
    ("files", "arguments", "says"),
    [
        ({"raw.yml": "source: gone.csv"}, [], "no file matches"),
        ({"kept.sql": "from absent"}, [], "there is no table `absent`"),
        ({}, ["--select", "kep"], "Did you mean `kept`"),
        ({}, ["--select", "a b ((("], "matches no table"),
        ({}, ["--partition", "2024-01-01"], "None of the selected tables is partitioned"),
        (DAILY, ["--partition", "soon"], "`soon` is not a partition"),
        (DAILY, ["--partition", "2024-01-03..2024-01-01"], "is before"),
        (DAILY, ["--partition", "2020-01-01"], "covers no partition"),
        ({}, ["--store", "oracle://kim:hunter2@127.0.0.1/db"], "it can be a `source`"),
        ({}, ["--store", "duckbd://kim:hunter2@127.0.0.1/db"], "not a kind of store"),
        ({}, ["--store", "duckdb:///raw.csv"], "is a data file"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(folder, files, arguments, says):
    run = folder.write(FILES | files).cli("build", *arguments)
    assert run.exit_code == 2 and says in run.stderr and not run.stdout
    assert "hunter2" not in run.stderr and not folder.store.exists()


@pytest.fixture
def shipped(tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    return lambda name: Folder(shutil.copytree(ROOT / "quality_pipeline/pipelines" / name, tmp_path / "a/b" / name))


def test_deleting_the_filter_of_scores_is_rejected_as_the_readme_shows(shipped, monkeypatch):
    scores = shipped("scores")
    scores.edit("clean_scores.sql", "WHERE age >= 0 AND score IS NOT NULL", "")
    monkeypatch.chdir(scores.path)
    run = scores.cli("build")
    failures = [line for line in run.stdout.splitlines() if line.startswith("  ")]
    assert run.exit_code == 1 and len(failures) > 2
    assert "\n".join(failures) in (ROOT / "README.md").read_text("utf-8")


def test_max_amount_is_run_configuration(shipped, tmp_path):
    orders, arguments = shipped("orders"), ["--select", "+orders", "--partition", "2024-03-28"]
    assert outcomes(orders, *arguments)[0] == 0
    (tmp_path / "low.yaml").write_text("ops: {orders: {config: {max_amount: 10}}}")
    code, tables = orders.json("build", *arguments, "--config", str(tmp_path / "low.yaml"))
    assert code == 1 and [c["name"] for c in tables[-1]["checks"] if c["status"] == "failed"] == [
        "amount_within_bounds"
    ]
    (tmp_path / "low.yaml").write_text("ops: {orders: {config: {max_amont: 10}}}")
    assert "Did you mean `max_amount`" in orders.cli("build", "--config", str(tmp_path / "low.yaml")).stderr


def test_the_code_location_builds_quietly_and_two_runs_at_once_take_turns(tmp_path):
    command = [
        COMMAND,
        "build",
        "--store",
        f"duckdb:///{tmp_path}/w.duckdb",
        "--select",
        "*multiplied_scores",
        "--format",
        "json",
    ]
    runs = [
        subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"
    ]
    outputs = [run.communicate(timeout=120) for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    tables = sorted(table["outcome"] for out, _ in outputs for table in json.loads(out)["tables"])
    assert tables == ["published"] * 3 + ["unchanged"] * 3
    assert all(line.startswith(("Store: ", "[", "Waiting")) for _, err in outputs for line in err.splitlines())


def test_the_sample_data_is_what_its_script_writes(tmp_path):
    subprocess.run([sys.executable, ROOT / "data/generate.py", tmp_path], check=True)
    written = {file.relative_to(tmp_path): file.read_bytes() for file in tmp_path.rglob("*.csv")}
    assert written == {file.relative_to(ROOT / "data"): file.read_bytes() for file in (ROOT / "data").rglob("*.csv")}

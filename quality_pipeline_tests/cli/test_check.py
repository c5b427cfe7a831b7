import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from quality_pipeline.cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders.yml").write_text("columns: {id: {type: integer, unique: true, references: known.id}}")
    for name, content in {"known": "id\n1\n2\n", "a": "id\n1\n", "b": "ID\n\n1.0\n2.6\n9\n"}.items():
        Path(f"{name}.csv").write_text(content)
    return tmp_path


def check(*arguments):
    return CliRunner().invoke(main, ["check", "--contract", "orders.yml", *arguments], catch_exceptions=False)


def flagged(run):
    checks = json.loads(run.stdout)["tables"][0]["checks"]
    return {check["name"]: check["failed_rows"] for check in checks if check["status"] != "passed"}


def test_a_good_file_exits_0_and_nothing_is_created(folder):
    before = set(folder.iterdir())
    assert check("a.csv", "--ref", "known=known.csv").exit_code == 0
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("files", [["[ab].csv"], ["b.csv", "a.csv", "./a.csv"]])
def test_a_glob_is_one_table_whether_or_not_the_shell_expands_it(files):
    run = check(*files, "--ref", "known=known.csv", "--format", "json", "--failed-rows", "bad.parquet")
    assert (run.exit_code, flagged(run)) == (1, {"id_type": 1, "id_unique": 2, "id_references": 1})
    assert [tuple(row.values()) for row in pq.read_table("bad.parquet").to_pylist()] == [
        ("a.csv", 2, "1", "id_unique"),
        ("b.csv", 3, "1.0", "id_unique"),
        ("b.csv", 4, "2.6", "id_type"),
        ("b.csv", 5, "9", "id_references"),
    ]


def test_junit_stands_alone_on_standard_output():
    run = check("b.csv", "--ref", "known=known.csv", "--format", "junit")
    assert (run.exit_code, ElementTree.fromstring(run.stdout).get("failures")) == (1, "2")


def test_a_table_finds_its_parents_beside_it_or_in_a_file():
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript("CREATE TABLE known AS SELECT 9 AS id; CREATE TABLE t AS SELECT 1 AS id")
    arguments = ("sqlite:///shop.db", "--table", "t", "--format", "json")
    assert flagged(check(*arguments)) == {"id_references": 1}
    assert flagged(check(*arguments, "--ref", "known=known.csv")) == {}


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["a.csv"], "--ref known=FILE"),
        (["a.csv", "c.csv"], "No file matches c.csv"),
        (["."], "orders.yml has no column `id`"),
        (["a.csv", "--ref", "known.csv"], "NAME=FILE"),
        (["a.csv", "--failed-rows", "bad.xlsx"], ".csv or .parquet"),
        (["a.csv", "--ref", "known=known.csv", "--failed-rows", "known.csv"], "would overwrite"),
        (["duckdb:///none.duckdb", "--table", "t"], "none.duckdb"),
        (["sqlite:///none.db"], "--table"),
    ],
)
def test_what_cannot_be_evaluated_exits_2_with_the_cause(folder, arguments, says):
    before = set(folder.iterdir())
    run = check(*arguments)
    assert run.exit_code == 2
    assert says in run.stderr
    assert set(folder.iterdir()) == before


@pytest.mark.integration
def test_no_format_loads_pandas_or_dagster():
    Path("t.jsonl").write_text('{"id": 9}')
    pq.write_table(pa.table({"id": [9]}), "t.parquet")
    book = openpyxl.Workbook()
    book.active.append(["id"])
    book.active.append([9])
    book.save("t.xlsx")
    script = """if True:
        import contextlib, sys
        from quality_pipeline.cli.main import main
        for data, bad in [("[ab].csv", "csv"), ("t.jsonl", "csv"), ("t.parquet", "parquet"), ("t.xlsx", "csv")]:
            with contextlib.suppress(SystemExit):
                main(["check", data, "--contract=orders.yml", "--ref=known=known.csv", f"--failed-rows=bad.{bad}"])
        assert not {"pandas", "dagster"} & sys.modules.keys()
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr, run.stdout.count("failed id_references")) == (0, "", 4)


@pytest.mark.parametrize(("output_format", "shown"), [("text", rb"\u65e5"), ("json", "日".encode())])
def test_a_value_that_the_outputs_encoding_lacks_is_still_reported(output_format, shown):
    Path("a.csv").write_text("id\n日\n", "utf-8")
    arguments = ["check", "a.csv", "--contract", "orders.yml", "--format", output_format]
    assert shown in CliRunner("cp1252").invoke(main, arguments, catch_exceptions=False).stdout_bytes

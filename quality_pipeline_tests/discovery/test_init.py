import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import jsonschema
import pytest
import yaml

import quality_pipeline as qp
from quality_pipeline_tests.discovery.test_profile import run

pytestmark = pytest.mark.integration

SHOP = {
    "Customers 2024.csv": "id,email\n1,a@example.com\n2,b@example.com\n3,c@example.com\n",
    "products.csv": "sku,title\n1,pen\nA2,ink\n",
    "orders.csv": "order_id,customer_id,sku,quantity\n1,1,1,1\n2,1,1,2\n3,2,1,3\n4,9,1,1\n",
    "config.csv": "setting,value\na,b\n",
    "visits-2024-01-01.csv": "page,hits\na,1\n",
    "visits-2024-01-02.csv": "page,hits\na,2\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]


def contracts(folder):
    return {file.stem: qp.Contract.load(file).declaration for file in folder.glob("*.yml")}


def built(folder):
    """Each table's rows, and the checks that did not pass."""
    result = run("build", folder, "--format", "json")
    assert result.exit_code == 0, result.output
    tables = json.loads(result.stdout)["tables"]
    troubled = [check["name"] for table in tables for check in table["checks"] if check["status"] != "passed"]
    return {table["table"]: table["rows"] for table in tables}, troubled


def test_files_become_tables_with_keys_and_references(tmp_path):
    project = tmp_path / "shop"
    assert run("init", project, "--from", *write(tmp_path, SHOP)).exit_code == 0
    found = contracts(project)
    orders = found["orders"]["columns"]
    assert orders["order_id"] == {"type": "integer", "required": "true", "unique": "true"}
    assert orders["customer_id"]["references"] == {"value": "customers_2024.id", "on_failure": "warn"}
    assert (orders["sku"]["type"], orders["sku"]["references"]) == ("string", "products.sku")
    assert found["customers_2024"]["columns"]["email"]["sensitive"] == "true"
    rows = {"customers_2024": 3, "products": 2, "orders": 4, "config_table": 1, "visits": 2}
    assert built(project) == (rows, ["customer_id_references"])
    schema = json.loads((project / "contract.schema.json").read_text())
    for file in project.glob("*.yml"):
        assert file.read_text().startswith("# yaml-language-server: $schema=contract.schema.json\n")
        jsonschema.validate(yaml.safe_load(file.read_text()), schema)


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
@pytest.mark.slow
def test_a_database_gives_its_declared_keys(tmp_path, connect):
    with closing(connect(str(tmp_path / "firm.db"))) as database:
        database.execute("CREATE TABLE staff (badge INTEGER PRIMARY KEY, since DATE)")
        database.execute('CREATE TABLE "Sales Calls" (rep INTEGER REFERENCES staff (badge), n INTEGER)')
        database.execute("CREATE TABLE unused (a TEXT)")
        database.execute("INSERT INTO staff VALUES (1, '2024-01-31'), (2, NULL)")
        database.execute('INSERT INTO "Sales Calls" VALUES (1, 5)')
        database.commit()
    assert run("init", tmp_path / "p", "--from", tmp_path / "firm.db").exit_code == 0
    found = contracts(tmp_path / "p")
    assert found["Sales_Calls"]["columns"]["rep"]["references"] == "staff.badge"
    assert found["staff"]["columns"]["since"]["type"] == "date"
    assert built(tmp_path / "p") == ({"staff": 2, "Sales_Calls": 1, "unused": 0}, [])
    subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path / "p", check=True)


@pytest.mark.slow
def test_tables_that_refer_to_each_other_still_build(tmp_path):
    files = {"teams.csv": "team_id,player_id\n1,1\n2,3\n", "players.csv": "player_id,team_id\n1,1\n2,1\n3,2\n"}
    run("init", tmp_path / "p", "--from", *write(tmp_path, files))
    assert built(tmp_path / "p") == ({"teams": 2, "players": 3}, [])


def test_the_starter_builds_and_its_gate_closes(tmp_path):
    run("init", tmp_path)
    assert built(tmp_path) == ({"customers": 4, "orders": 8, "daily_revenue": 6}, [])
    orders = tmp_path / "data" / "orders.csv"
    orders.write_text(orders.read_text().replace("19.90", "-19.90"))
    assert run("build", tmp_path).exit_code == 1


def test_nothing_is_overwritten_or_left_half_made(tmp_path):
    data = write(tmp_path, {"orders.csv": "a,b\nx,1\n", "ragged.csv": "a,b\nx,1\ny,2,3\n"})
    assert run("init", tmp_path / "p", "--from", *data).exit_code == 2
    assert not (tmp_path / "p").exists()
    write(tmp_path, {"README.md": "mine"})
    assert "Kept as they were: README.md" in run("init", tmp_path, "--from", data[0]).output
    write(tmp_path, {"orders.yml": "edited"})
    assert "exists already" in run("init", tmp_path, "--from", data[0]).stderr
    assert [(tmp_path / name).read_text() for name in ("README.md", "orders.yml")] == ["mine", "edited"]


@pytest.mark.slow
def test_a_new_project_works_with_pytest_and_dagster(tmp_path):
    run("init", tmp_path)
    for command in (["pytest"], ["dagster", "definitions", "validate"], ["quality_pipeline.cli", "build"]):
        subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True)
    assert (tmp_path / "warehouse.duckdb").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "rows"),
    [
        ("german-elections/*.csv", {"btw2025_strukturdaten": 316, "btw25_rws_bst2": 714}),
        ("online-retail/2010-12-01.csv", {"online_retail": 3108}),
        ("chinook/chinook.sqlite", {"Track": 3503, "Invoice": 412, "InvoiceLine": 2240}),
    ],
)
def test_public_data_builds_green(tmp_path, shared_data, pattern, rows):
    assert run("init", tmp_path, "--from", shared_data / pattern).exit_code == 0
    found, troubled = built(tmp_path)
    assert (rows.items() <= found.items(), troubled) == (True, [])


def test_a_jobs_folder_is_one_table_that_sees_the_next_jobs_files(tmp_path):
    (folder := tmp_path / "lake" / "sales" / "region=eu").mkdir(parents=True)
    parts = write(folder, {"part-00000-ab.csv": "id,n\n1,2\n", "part-00001-ab.csv": "id,n,note\n2,3,x\n"})
    for project, places in {"p": parts, "q": [tmp_path / "lake"], "r": [folder.parent]}.items():
        assert run("init", tmp_path / project, "--from", *places).exit_code == 0
        (found,) = contracts(tmp_path / project).values()
        assert (found["source"], list(found["columns"])) == ("../lake/sales", ["id", "n", "region", "note"])
        assert found["columns"]["note"]["optional"] == "true"
    write(folder, {"part-00000-cd.csv": "id,n\n3,4\n"})
    assert built(tmp_path / "p") == ({"sales": 3}, [])


def test_a_footer_of_one_file_costs_no_other_its_last_row(tmp_path):
    files = write(tmp_path, {"day1.csv": "item,n\na,1\nb,2\nTotal,3\n", "day2.csv": "item,n\na,1\nb,1\nc,2\n"})
    result = run("init", tmp_path / "p", "--from", *files)
    assert (result.exit_code, "day2.csv" in result.stderr) == (2, True)

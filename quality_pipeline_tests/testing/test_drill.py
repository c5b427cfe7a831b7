import json

import pytest
import yaml
from click.testing import CliRunner

from quality_pipeline.cli.main import main
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration

FILES = {
    "shops.csv": "shop_id\n1\n2\n",
    "shops.yml": "source: shops.csv\ncolumns: {shop_id: {type: integer, unique: true}}",
    "raw.csv": "id,shop_id,amount,status\n1,1,5.50,open\n2,2,7.25,open\n3,2,,paid\n",
    "raw.yml": """
        source: raw.csv
        columns: {id: {type: integer}, shop_id: {type: integer}, amount: {type: "decimal(6,2)"}, status: {}}
    """,
    "sales.sql": "SELECT * FROM raw",
    "sales.yml": "checks: [{rows: {min: 0}}]",
}
KINDS = {"duplicate", "empty", "missing", "negative", "decimal_shift", "unknown_value", "orphan", "retyped"}
KINDS |= {"dropped_column"}


def drill(folder, *arguments):
    faults = json.loads(folder.cli("drill", "--format", "json", *arguments).stdout)["faults"]
    return {(fault["fault"], fault["column"]): fault for fault in faults}


def test_the_lines_that_it_offers_pass_the_clean_rows_and_catch_every_fault(tmp_path):
    folder = Folder(tmp_path).write(FILES)
    folder.build()
    before = drill(folder, "--select", "sales")
    assert {kind for kind, _ in before} == KINDS
    assert not any(fault["caught_by"] for fault in before.values())
    assert before["orphan", "shop_id"]["fix"] == "shop_id: {references: shops.shop_id}"
    assert before["duplicate", None]["fix"] == "id: {unique: true}"

    contract = {"columns": {}, "checks": []}
    for line in (yaml.safe_load(fault["fix"]) for fault in before.values()):
        if isinstance(line, list):
            contract["checks"] += line
        else:
            ((column, rule),) = line.items()
            contract["columns"].setdefault(column, {}).update(rule)
    folder.write({"sales.yml": yaml.safe_dump(contract)})
    assert {check.status for check in folder.build("sales")["sales"].checks} == {"passed"}
    after = drill(folder, "--select", "sales")
    assert after.keys() == before.keys()
    assert [key for key, fault in after.items() if not fault["caught_by"]] == []
    assert after["decimal_shift", "amount"]["caught_by"] == ["amount_max"]
    assert after["retyped", "amount"]["caught_by"] == ["schema"]


@pytest.mark.slow
def test_a_partition_of_any_store_is_drilled_and_left_as_it_was(tmp_path, store_url):
    files = {
        "2024-01-01.csv": "day,code\n2024-01-01,a\n",
        "2024-01-02.csv": "day,code\n2024-01-02,b\n",
        "visits.yml": """
            source: "{partition}.csv"
            timezone: UTC
            partitions: {every: day, column: day, start: 2024-01-01}
            columns: {day: {type: date}, code: {unique: true}}
        """,
        "checks/coded.sql": "SELECT * FROM visits WHERE code IS NULL",
    }
    folder = Folder(tmp_path, store_url).write(files)
    folder.build()

    def contents():
        with folder.store.session(read_only=True) as session:
            records = session.tables(), session.states("visits"), session.history()
        return records, folder.rows("visits")

    before, faults = contents(), drill(folder)
    assert {fault["partition"] for fault in faults.values()} == {"2024-01-02"}
    assert faults["missing", "code"]["caught_by"] == ["coded"]
    assert faults["missing", "day"]["caught_by"] == ["partition"]
    assert faults["duplicate", None]["caught_by"] == ["code_unique"]
    assert contents() == before


def test_a_check_that_flags_the_clean_rows_catches_nothing_and_no_secret_is_shown(tmp_path):
    files = {
        "staff.csv": "pay,illness\n7100,gout\n7200,gout\n",
        "staff.yml": """
            source: staff.csv
            columns:
              pay: {type: integer, sensitive: true, max: {value: 1, on_failure: warn}}
              illness: {sensitive: true}
        """,
    }
    folder = Folder(tmp_path).write(files)
    folder.build()
    run = folder.cli("drill", "--misses", "--min-caught", "80%")
    lines = [" ".join(line.split()) for line in run.stdout.splitlines()]
    assert "pay decimal_shift missed add pay: {max: '***'}" in lines
    assert "illness unknown_value missed add illness: {allowed: '***'}" in lines
    assert "gout" not in run.output
    assert run.exit_code == 1
    assert "is under --min-caught 80%" in run.stderr
    assert folder.cli("drill", "--min-caught", "10%").exit_code == 0


def test_an_external_table_is_drilled_and_debugged_in_place(tmp_path):
    folder = Folder(tmp_path).write({"outside.yml": "external: true\ncolumns: {n: {type: integer, min: 0}}"})
    with folder.store.connect() as connection:
        connection.execute("CREATE TABLE outside AS SELECT 1 AS n")
    assert drill(folder)["negative", "n"]["caught_by"] == ["n_min"]
    assert "333" in CliRunner().invoke(main, ["debug", "outside", str(tmp_path)], input="candidate.n[0] * 333\n").output


def test_with_nothing_published_it_cannot_start_and_creates_no_store(tmp_path):
    folder = Folder(tmp_path).write(FILES)
    run = folder.cli("drill")
    assert (run.exit_code, folder.store.exists()) == (2, False)
    assert "Run `quality-pipeline build` first" in run.stderr
    assert "with its sign: 80%" in folder.cli("drill", "--min-caught", "0.8").stderr


def test_a_warning_stops_nothing_and_the_lines_fit_what_a_column_measures(folder):
    rows = "".join(f"{n + 0.5},{n - 18},{n},{n or ''},{'' if n else 'x'}\n" for n in range(20))
    numbers = "lat: {type: float}, east: {type: integer}, a: {type: integer, min: {value: 0, on_failure: warn}}"
    contract = (
        f"source: t.csv\ncolumns: {{{numbers}, b: {{type: integer, min: 0, on_failure: quarantine}}, note: {{}}}}"
    )
    folder.write({"t.csv": f"lat,east,a,b,note\n{rows}", "t.yml": contract}).build()
    found = json.loads(folder.cli("drill", "--format", "json").stdout)
    faults = {(fault["fault"], fault["column"]): fault for fault in found["faults"]}
    negative = {column: fault["outcome"] for (kind, column), fault in faults.items() if kind == "negative"}
    assert negative == {"a": "warned", "b": "stopped"}
    assert (found["warned"], found["caught"]) == (1, found["stopped"] + 1)
    assert faults["decimal_shift", "lat"]["fix"] == "lat: {max: 90}"
    assert faults["missing", "b"]["fix"] == "b: {required: {tolerance: 10%, on_failure: block}}"
    assert yaml.safe_load(faults["missing", "note"]["fix"]) == [{"metric": 'count("note")', "min": 1}]

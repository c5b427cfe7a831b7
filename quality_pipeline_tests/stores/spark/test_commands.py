"""The commands that only read, against Spark."""

import json

import pytest
from click.testing import CliRunner

from quality_pipeline.cli.main import main

pytestmark = pytest.mark.spark


def test_check_status_and_report_read_the_store_and_change_nothing(on_spark, outsider, tmp_path):
    contract = "source: items.csv\ncolumns: {price: {type: integer, min: {value: 0, on_failure: warn}}}"
    assert on_spark.write({"items.csv": "price\n5\n-1\n", "items.yml": contract}).outcomes() == {"items": "published"}
    before = outsider.fetch("SHOW TABLES")
    (tmp_path / "strict.yml").write_text("columns: {price: {min: 0, references: prices.price}}")
    (tmp_path / "prices.csv").write_text("price\n-1\n")

    options = ["--contract", str(tmp_path / "strict.yml"), "--ref", f"prices={tmp_path / 'prices.csv'}"]
    run = CliRunner().invoke(main, ["check", on_spark.url, "--table", "Items", *options, "--format", "json"])
    failed = {c["name"]: c["sample"] for c in json.loads(run.stdout)["tables"][0]["checks"] if c["status"] != "passed"}
    assert (run.exit_code, failed) == (1, {"price_min": [{"price": -1}], "price_references": [{"price": 5}]})

    assert "nothing changed" in on_spark.cli("status").stdout
    assert on_spark.cli("report", "-o", str(tmp_path / "report.html")).exit_code == 0
    assert "1 of 2 rows are below 0" in (tmp_path / "report.html").read_text()
    assert outsider.fetch("SHOW TABLES") == before

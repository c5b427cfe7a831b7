import json

import pytest

from quality_pipeline.contracts.json_schema import schema_text
from quality_pipeline_tests.contracts.test_odcs import EVERYTHING, odcs
from quality_pipeline_tests.discovery.test_profile import run


def test_conversions_list_what_they_cannot_carry(tmp_path):
    (tmp_path / "orders.yml").write_text(EVERYTHING)
    exported = run("contract", tmp_path / "orders.yml", "--to", "odcs")
    assert "other tools pass over it: the check dear" in exported.stderr
    (tmp_path / "shop.yaml").write_text(exported.stdout)
    back = run("contract", tmp_path / "shop.yaml")
    assert back.stderr == "Not enforced: Checked by hand\n"
    (tmp_path / "orders.yml").write_text(back.stdout)
    assert run("contract", tmp_path / "orders.yml").stdout == back.stdout


@pytest.mark.parametrize("url", ["postgresql://ann:hush@db/shop", "sc://cluster:15002/;token=hush"])
@pytest.mark.parametrize("form", ["yaml", "odcs"])
def test_a_sources_secret_is_left_out(tmp_path, url, form):
    (tmp_path / "t.yml").write_text(f'source: {{url: "{url}", table: t}}')
    printed = run("contract", tmp_path / "t.yml", "--to", form)
    assert "${SOURCE_URL}" in printed.stdout and "hush" not in printed.output


def test_the_schema_is_printed():
    assert run("contract-schema").stdout == schema_text()


@pytest.mark.integration
def test_an_odcs_file_gates_a_table_of_a_pipeline(tmp_path):
    source = [{"property": "qualityPipeline", "value": {"source": "orders.csv"}}]
    columns = [{"name": "id", "logicalType": "integer", "primaryKey": True, "quality": [{"type": "text"}]}]
    orders = {"name": "orders", "customProperties": source, "properties": columns}
    odcs(tmp_path, {"name": "other"}, orders, name="orders.odcs.yaml")
    (tmp_path / "orders.csv").write_text("id\n1\n1\n")
    (table,) = json.loads(run("build", tmp_path, "--format", "json").stdout)["tables"]
    troubled = {check["rule"]: check["status"] for check in table["checks"] if check["status"] != "passed"}
    assert (table["outcome"], troubled) == ("rejected", {"unique": "failed", "unenforced": "warned"})

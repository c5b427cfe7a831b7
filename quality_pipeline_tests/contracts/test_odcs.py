import json
import re
from datetime import UTC, datetime

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import quality_pipeline as qp
from quality_pipeline.contracts.odcs.spelling import to_search, to_whole

pytestmark = pytest.mark.integration

HEAD = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "x", "version": "1.0.0", "status": "active"}
ROWS = "id,code,amount\n1,AB1,5\n2,xAB2x,-5\n2,N/A,7.5\n4,,\n"


def odcs(folder, *objects, name="contract.odcs.yaml", **keys):
    path = folder / name
    path.write_text(yaml.safe_dump({**HEAD, "schema": list(objects), **keys}))
    return path


def judge(folder, code=None, amount=None, **table):
    """The checks that do not pass on ROWS."""
    properties = [
        {"name": "id", "logicalType": "integer"},
        {"name": "code", "logicalType": "string", **(code or {})},
        {"name": "value", "physicalName": "amount", "logicalType": "number", **(amount or {})},
    ]
    (folder / "t.csv").write_text(ROWS)
    result = qp.validate(folder / "t.csv", odcs(folder, {"name": "t", "properties": properties, **table}))
    return [check for check in result.checks if check.status != "passed"]


def quality(**rule):
    return {"quality": [rule]}


def invalid(**arguments):
    return {"metric": "invalidValues", "arguments": arguments}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ({"logicalTypeOptions": {"pattern": r"AB\d"}}, [("failed", 1)]),
        ({"logicalTypeOptions": {"pattern": r"^AB\d$"}}, [("failed", 2)]),
        ({"physicalType": "varchar(3)"}, [("failed", 1)]),
        ({"primaryKey": True}, [("failed", 1)]),
        (quality(metric="nullValues", mustBe=0, severity="warning"), [("warned", 1)]),
        (quality(metric="nullValues", mustBeLessThan=25, unit="percent"), [("failed", 1)]),
        (quality(metric="nullValues", mustBeLessOrEqualTo=25, unit="percent"), []),
        (quality(metric="nullValues", mustBeGreaterThan=1), [("failed", None)]),
        (quality(metric="missingValues", arguments={"missingValues": [None, "N/A"]}, mustBe=0), [("failed", 2)]),
        (quality(metric="missingValues", arguments={"missingValues": ["null", "N/A"]}, mustBe=0), [("failed", 1)]),
        # Two of all four rows, not of the three that have a value.
        (quality(**invalid(validValues=["AB1"]), mustBeLessOrEqualTo=50, unit="percent"), []),
        (quality(**invalid(validValues=["AB1"]), mustBeLessThan=2), [("failed", 2)]),
        (quality(**invalid(validValues=["AB1", "N/A"], pattern="AB"), mustBe=0), [("failed", 2)]),
        (quality(rule="validValues", validValues=["AB1"]), [("failed", 2)]),
    ],
)
def test_property_rules(tmp_path, code, expected):
    assert [(check.status, check.failed_rows) for check in judge(tmp_path, code)] == expected


@pytest.mark.parametrize(
    ("amount", "failed_rows"),
    [
        ({"logicalTypeOptions": {"minimum": 5}}, 1),
        ({"logicalTypeOptions": {"minimum": 5, "exclusiveMinimum": True}}, 2),
        ({"logicalTypeOptions": {"multipleOf": 5}}, 1),
        (quality(type="sql", query="SELECT COUNT(*) FROM {object} WHERE {property} < 0", mustBe=0), 1),
        (quality(type="sql", query="SELECT count(*) FROM db.t AS x WHERE x.value > 0", mustBeLessThan=2), 2),
        (quality(type="sql", query="SELECT sum(${column}) FROM ${table}", mustNotBe=7.5), None),
    ],
)
def test_number_rules(tmp_path, amount, failed_rows):
    assert [(check.status, check.failed_rows) for check in judge(tmp_path, amount=amount)] == [("failed", failed_rows)]


@pytest.mark.parametrize(
    ("rule", "passes"),
    [
        ({"metric": "rowCount", "mustBeBetween": [3, 5]}, True),
        ({"metric": "rowCount", "mustBeBetween": [4, 9]}, False),
        ({"metric": "rowCount", "mustNotBeBetween": [3, 5]}, False),
        ({"metric": "duplicateValues", "arguments": {"properties": ["id"]}, "mustBe": 0}, False),
        ({"metric": "duplicateValues", "arguments": {"properties": ["id", "value"]}, "mustBe": 0}, True),
    ],
)
def test_table_rules(tmp_path, rule, passes):
    assert [check.status for check in judge(tmp_path, quality=[rule])] == ([] if passes else ["failed"])


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (quality(type="custom", engine="soda", implementation="x"), "written for soda"),
        (quality(type="text", description="Checked by hand"), "Checked by hand"),
        (quality(type="sql", query="SELECT count(*) FROM t JOIN u USING (id)", mustBe=0), "SQL check"),
        (quality(type="sql", query="SELECT count(*) FROM other WHERE id < 0", mustBe=0), "SQL check"),
        (quality(type="sql", query="SELECT count(*) FROM t WHERE code = ''", mustBe=0), "empty text"),
        (quality(type="sql", query="SELECT (", mustBe=0), "not valid"),
        (quality(metric="entropy", mustBe=0), "no such metric"),
        (quality(**invalid(pattern="(?=a)b"), mustBeGreaterThan=0), "look-around"),
        ({"logicalTypeOptions": {"pattern": "(?=a)b"}}, "look-around"),
        ({"logicalTypeOptions": {"format": "email"}}, "`email`"),
        ({"logicalType": "array"}, "no such type"),
        ({"requierd": True}, "Did you mean `required`?"),
        ({"relationships": [{"to": "other.yaml#/schema/a/properties/b"}]}, "another file"),
    ],
)
def test_what_cannot_be_enforced_warns_with_its_reason(tmp_path, code, reason):
    (check,) = judge(tmp_path, code)
    assert (check.rule, check.status) == ("unenforced", "warned")
    assert reason in check.message


def test_one_of_several_tables_is_chosen_by_name(tmp_path):
    parent = {"name": "shops", "physicalName": "shop_v1", "properties": [{"name": "id", "physicalName": "shop_id"}]}
    link = {"name": "shop", "relationships": [{"to": "shops.id"}]}
    child = {"name": "sales", "physicalName": "sale_v1", "properties": [link]}
    path = odcs(tmp_path, parent, child)
    assert qp.Contract.load(path, "SALE_V1").declaration["columns"]["shop"] == {"references": "shop_v1.shop_id"}
    assert qp.Contract.load(odcs(tmp_path, parent, child, name="sales.odcs.yaml")).rules[-1].table == "shops"
    with pytest.raises(qp.ContractError, match="2 tables.*--table.*shop_v1, sale_v1"):
        qp.Contract.load(path)


pieces = st.sampled_from(["a", "b", "^", "$", "|", "(a|b)", "[|$]", r"\$", "a*", ".", r"\\"])


@given(st.lists(pieces, max_size=5).map("".join), st.text("ab$|\\", min_size=1, max_size=4))
def test_patterns_keep_their_meaning(pattern, value):
    assert bool(re.fullmatch(to_whole(pattern), value)) == bool(re.search(pattern, value))
    assert bool(re.search(to_search(pattern), value)) == bool(re.fullmatch(pattern, value))


EVERYTHING = r"""
description: One row per order.
timezone: Europe/Amsterdam
read: {missing: [NA]}
max_quarantined: 100%
columns:
  id: {type: integer, required: true, unique: {tolerance: 1}, references: {value: orders.id, on_failure: warn}}
  shop: {type: {value: integer, on_failure: quarantine}, references: shops.id, required: {tolerance: 20%}}
  amount: {type: "decimal(12,2)", min: 0, max: {value: 100, on_failure: warn}, below: {value: 900, where: id > 1}}
  status: {allowed: [NO, 010, 1e3, "null"], pattern: 'NO|0\d+', max_length: 2}
  code: {type: string, sensitive: true, pattern: 'a|b', min_length: 2, allowed: {value: [a], tolerance: 50%}}
  day: {type: date, format: "%d/%m/%Y", above: 2024-01-01, on_failure: warn}
checks:
  - unique: [shop, status]
  - {name: positive, expect: amount > 0 -- a remark, where: id < 9, tolerance: 1}
  - {name: dear, expect: amount < 400, on_failure: quarantine}
  - references: {columns: [shop], table: shops, to: [id]}
  - rows: {min: 0, max: 2}
  - fresh: {column: day, within: 2d}
  - {name: mean, metric: avg(amount), min: 1, max: 5}
  - {name: few, metric: count(*), where: id > 0, max: 1}
  - {unenforced: Checked by hand}
"""
ORDERS = """id,shop,amount,status,code,day
1,1,-1,NO,a,01/01/2024
1,2,500,010,ab,02/01/2024
3,x,0,null,b,03/01/2024
4,NA,950,NOx,c,2024-01-04
5,1,200,NO,a,05/01/2024
"""


@pytest.mark.parametrize("default", ["block", "warn"])
def test_a_round_trip_keeps_every_verdict(tmp_path, default):
    files = {"orders.yml": f"{EVERYTHING}on_failure: {default}", "orders.csv": ORDERS, "shops.csv": "id\n1\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    export = qp.Contract.load(tmp_path / "orders.yml").to_odcs()
    (tmp_path / "orders.odcs.yaml").write_text(export.text)

    def verdicts(contract):
        now, shops = datetime(2025, 1, 1, tzinfo=UTC), {"shops": tmp_path / "shops.csv"}
        result = qp.validate(tmp_path / "orders.csv", tmp_path / contract, references=shops, now=now)
        return result.quarantined, {check.name: (check.status, check.failed_rows) for check in result.checks}

    assert verdicts("orders.odcs.yaml") == verdicts("orders.yml")
    assert sum(status != "passed" for status, _ in verdicts("orders.yml")[1].values()) > 15
    assert {"the check dear", "the rule `below` of amount", "the setting `read`"} <= set(export.unsaid)
    assert "# - the check dear" in export.text


def test_an_export_holds_no_password():
    contract = qp.Contract(source={"url": "postgresql://me:hunter2@localhost/shop", "table": "orders"})
    assert "hunter2" not in contract.to_odcs().text


def test_the_standards_examples_load_and_exports_fit_its_schema(shared_data, tmp_path):
    folder = shared_data / "odcs"
    validator = jsonschema.Draft201909Validator(json.loads((folder / "odcs-json-schema-v3.1.0.json").read_text()))
    (tmp_path / "orders.yml").write_text(EVERYTHING)
    contracts, empty = [qp.Contract.load(tmp_path / "orders.yml")], []
    for path in folder.glob("*.odcs.yaml"):
        objects = yaml.load(path.read_text(), yaml.CBaseLoader).get("schema", [])
        contracts += [qp.Contract.load(path, each["name"]) for each in objects[:3]]
        if not objects:
            empty.append(path)
            with pytest.raises(qp.ContractError, match="describes no table"):
                qp.Contract.load(path)
    assert (len(contracts), len(empty)) == (20, 4)
    for contract in contracts:
        validator.validate(yaml.safe_load(contract.to_odcs().text))


def test_rules_that_the_standard_cannot_say_read_back_as_they_were(tmp_path):
    columns = {"at": {"type": "time", "min": "06:00"}, "day": {"type": "date", "max": "today + 1d"}}
    checks = [
        {"unique": ["lower(code)"]},
        {"rows": {"min": 2, "by": ["code"]}},
        {"fresh": {"column": "day", "within": "1d", "by": ["code"]}},
        {"metric": "count(*)", "by": ["code"], "min": 2},
        {"metric": "max(day)", "min": "now - 2d"},
        {"metric": "count(*)", "equals": {"table": "ledger"}},
        {"no_gaps": {"column": "day", "step": "1d"}},
    ]
    forbidding = {"code": {"type": "string", "forbidden": ["it's"]}}
    export = qp.Contract(timezone="UTC", columns=columns | forbidding, checks=checks).to_odcs("t")
    (tmp_path / "t.odcs.yaml").write_text(export.text)
    back = qp.Contract.load(tmp_path / "t.odcs.yaml").declaration
    assert back["columns"] == columns | {"code": {"type": "string"}}
    assert back["checks"][1:] == qp.Contract(checks=checks, timezone="UTC").declaration["checks"]
    assert "IN ('it''s')" in back["checks"][0]["expect"]
    assert export.document["schema"][0]["properties"][0]["logicalType"] == "time"

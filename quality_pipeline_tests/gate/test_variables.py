import json

import dagster as dg
import pytest

import quality_pipeline as qp
from quality_pipeline.errors import ContractError

SALES = {"sales.csv": "amount\n5\n20\n", "sales.yml": "source: sales.csv\ncolumns: {amount: {type: integer}}"}
LARGE = {
    "large.sql": "SELECT amount FROM sales WHERE amount >= $min_amount",
    "large.yml": "vars: {min_amount: 10, ceiling: 100, unused: 1}",
    "checks/modest.sql": "SELECT * FROM large WHERE amount > $ceiling",
}
AWKWARD = "it's \\' OR 1=1 -- $n ${java.home} %s ? :x \\"


def test_a_variable_counts_in_the_fingerprint_of_the_sql_that_uses_it(folder):
    folder.write(SALES | LARGE).build()
    assert folder.rows("large") == [(20,)]
    folder.edit("large.yml", "unused: 1", "unused: 2")
    assert folder.outcomes("large", config={"min_amount": 10}) == {"large": "unchanged"}
    assert folder.build("large", config={"min_amount": 4.5})["large"].reason == "configuration changed"
    assert folder.rows("large") == [(5,), (20,)]
    assert folder.outcomes("large", config={"min_amount": 4.5, "ceiling": 19}) == {"large": "rejected"}
    assert folder.outcomes("large") == {"large": "published"} and folder.rows("large") == [(20,)]


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_each_kind_of_value_is_the_same_on_every_store(on_store, dialect):
    declared = f'{{text: {json.dumps(AWKWARD)}, code: 007, quoted: "10", n: -2, share: 0.5, day: 2024-01-31, on: true}}'
    columns = "$text AS a, $code AS b, $quoted AS c, 1-$n AS d, $share * 3 AS e, extract(month FROM $day) AS f"
    sql = f"-- dialect: {dialect}\nSELECT {columns} WHERE $on"
    assert on_store.write({"t.yml": f"vars: {declared}", "t.sql": sql}).outcomes() == {"t": "published"}
    assert on_store.rows("t") == [(AWKWARD, "007", "10", 3, 1.5, 1)]
    assert on_store.outcomes() == {"t": "unchanged"}


@pytest.mark.integration
def test_run_configuration_changes_a_variable_and_a_wrong_value_is_refused(folder):
    folder.write(SALES | LARGE | {"_run.yml": "ops: {large: {config: {min_amount: ten}}}"})
    refused = folder.cli("build", "--config", str(folder.path / "_run.yml"))
    assert refused.exit_code == 2 and "`min_amount` must be a number" in refused.stderr
    defs, config = qp.load_pipeline(folder.path, folder.url), {"ops": {"large": {"config": {"min_amount": 1}}}}
    assert dg.materialize(defs.assets, resources=defs.resources, run_config=config).success
    assert folder.rows("large") == [(5,), (20,)]


@pytest.mark.parametrize(
    ("sql", "error"),
    [("SELECT $nme AS a", "Did you mean `name`"), ("SELECT * FROM $name", "cannot name a table")],
)
def test_a_variable_must_be_declared_and_is_only_a_value(folder, sql, error):
    assert error in folder.write({"t.sql": sql, "t.yml": "vars: {name: t.yml}"}).build()["t"].error


def test_text_stays_text_in_a_python_contract_and_some_names_are_taken():
    assert dict(qp.Contract(vars={"a": "10", "b": 10, "c": ""}).replacing().vars) == {"a": "10", "b": 10, "c": ""}
    with pytest.raises(ContractError, match="has a value already"):
        qp.Contract(vars={"partition_start": 1})

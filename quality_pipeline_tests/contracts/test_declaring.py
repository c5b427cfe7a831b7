"""A contract's keys, in YAML and in Python."""

import pytest

import quality_pipeline as qp


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (tmp_path / "t.yml").write_text(text, "utf-8")
        return qp.Contract.load(tmp_path / "t.yml")

    return loaded


def test_yaml_and_python_give_one_model(load):
    written = load("columns: {id: {type: integer, required: true, min: 0}}\nchecks: [{rows: {max: 9}}]")
    coded = qp.Contract(columns={"id": qp.Column(type="integer", required=True, min=0)}, checks=[{"rows": {"max": 9}}])
    assert written == coded and written.rules == coded.rules
    assert [rule.name for rule in coded.rules] == ["schema", "id_type", "id_required", "id_min", "rows"]


def test_scalars_stay_as_typed(load):
    assert load("columns: {c: {allowed: [NO, 010, 1.10, null]}}").rules[-1].values == ("NO", "010", "1.10", "null")


def test_names_are_unique_and_valid_for_dagster(load):
    contract = load("columns: {Größe: {required: true}, a.b: {unique: true}, a b: {unique: true}}")
    assert [rule.name for rule in contract.rules[2:]] == ["Grosse_required", "a_b_unique", "a_b_unique_2"]


def test_the_default_severity_reaches_only_the_rules_that_can_take_it(load):
    text = "columns: {n: {type: integer, min: 0}}\nchecks: [{metric: avg(n), min: 1}]\non_failure: "
    severities = [[rule.on_failure for rule in load(text + default).rules[-3:]] for default in ("warn", "quarantine")]
    assert severities == [["block", "warn", "warn"], ["quarantine", "quarantine", "block"]]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("colums: {}", "line 1: .*Did you mean `columns`"),
        ("columns:\n  a: {min: 1}\n  a: {max: 2}", "line 3: `a` is repeated"),
        ("columns: {a: {}, A: {}}", "differ only in letter case"),
        ("columns:\n  a: {type: decimal(12,2)}", 'line 2: .*Quote it: type: "decimal'),
        ("columns: {a: {type: int}}", "`int` is not a type"),
        ("columns: {a: {type: string, min: 0}}", "`min` does not apply to a string"),
        ("columns: {a: {type: date, max_length: 3}}", "does not apply to a date"),
        ("columns: {a: {type: integer, min: low}}", "`low` is not a number"),
        ("columns: {a: {type: integer, min: 5, max: 1}}", "no value could pass"),
        ("columns: {a: {type: integer, allowed: [1, x]}}", "`x` is not a number"),
        ("columns: {a: {type: {value: integer, on_failure: warn}}}", "block or quarantine"),
        ("columns: {a: {type: {value: integer, tolerance: 1}}}", "`tolerance` is not a key"),
        ("columns: {a: {min: {value: 0, tolerance: 0.5}}}", "neither a whole count"),
        ("columns: {a: {min: {value: 0, tolerance: 1, on_failure: quarantine}}}", "takes no tolerance"),
        ("columns: {a: {pattern: '(a'}}", "not a valid pattern"),
        ("columns: {a: {pattern: '(?!a).*'}}", "look-around"),
        ("columns: {a: {references: parents}}", "customers.customer_id"),
        ("columns: {a: {type: date, format: DD/MM/YYYY}}", "not a strptime format"),
        ("columns: {a: {references: {value: t.b, on_failure: quarantine}}}", "itself cannot quarantine"),
        ("checks: [{unique: [a], keep: first}]", "Add `on_failure: quarantine`"),
        ("checks: [{rows: {min: 1}, on_failure: quarantine}]", "cannot quarantine"),
        ("checks: [{expect: 'a >'}]", "not valid"),
        ("checks: [{expect: 'a > 0; drop table t'}]", "one SQL expression"),
        ("checks: [{expect: 'sum(a) > 0'}]", "Use `metric`"),
        ("checks: [{expect: 'a in (select 1)'}]", "SQL check"),
        ("checks: [{metric: avg(a)}]", "needs a bound"),
        ("checks: [{expekt: a}]", "Did you mean `expect`"),
        ("columns: {a: {type: date}}\nchecks: [{fresh: {column: a, within: 1d}}]", "line 2: .*`timezone`"),
        ("partitions: {every: day, column: a, start: 2024-01-01}", "There is no default"),
        ("timezone: Amsterdam", "not a timezone"),
        ("source: '{partition}.csv'", "has no `partitions`"),
        ("read: {encoding: ansi-ish}", "not an encoding"),
        ("- a list", "expected `key: value` pairs"),
        ("columns: {a: [", "not valid YAML"),
    ],
)
def test_a_wrong_contract_is_refused_with_its_line_and_the_fix(load, text, says):
    with pytest.raises(qp.ContractError, match=rf"t\.yml, (?=line).*?{says}"):
        load(text)

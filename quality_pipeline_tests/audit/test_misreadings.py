"""Inputs on which data tools are known to give a wrong verdict, beyond those that the oracle's tables hold."""

import pyarrow as pa
import pytest

import quality_pipeline as qp

CASES = {
    "a fraction after many integers": (
        "n\n" + "4\n" * 40_000 + "4.5\n",
        "{n: {type: integer, max: 4}}",
        {"n_type": ("failed", 1)},
    ),
    "YAML scalars stay as typed": (
        "c\nNO\n010\n1.10\nnull\n10\n",
        "{c: {allowed: [NO, 010, 1.10, null]}}",
        {"c_allowed": ("failed", 1)},
    ),
    "integers beyond a float": (
        "n\n9007199254740993\n9007199254740992\n",
        "{n: {type: integer, unique: true, max: 9007199254740992}}",
        {"n_max": ("failed", 1)},
    ),
    "one local time with two offsets": (
        "at\n2024-11-03T01:30-04:00\n2024-11-03T01:30-05:00\n2024-11-03T06:30Z\n",
        "{at: {type: timestamptz, unique: true}}",
        {"at_unique": ("failed", 2)},
    ),
    "awkward names": (
        'select,a.b,"5"" nail",it\'s,*,t\n1,1,1,1,1,\n',
        """{select: &k {type: integer, unique: y, required: y}, a.b: *k, 5" nail: *k, it's: *k, "*": *k, t: *k}""",
        {"t_required": ("failed", 1)},
    ),
    "an absent column hides no other fault": (
        "id\n1\n1\n",
        "{id: {unique: true}, note: {max_length: 3}}",
        {"schema": ("failed", None), "id_unique": ("failed", 2), "note_max_length": ("error", None)},
    ),
    "a number as text in a typed input": (
        pa.table({"n": ["10"]}),
        "{n: {type: integer}}",
        {"schema": ("failed", None), "n_type": ("error", None)},
    ),
    "a header alone": ("id\n", "{id: {type: integer}}", {"rows": ("failed", None)}),
}


@pytest.mark.parametrize(("data", "columns", "flagged"), CASES.values(), ids=CASES)
def test_the_verdict_is_right(tmp_path, data, columns, flagged):
    (tmp_path / "t.yml").write_text(f"columns: {columns}")
    if isinstance(data, str):
        (tmp_path / "t.csv").write_text(data)
        data = tmp_path / "t.csv"
    checks = qp.validate(data, tmp_path / "t.yml").checks
    assert {check.name: (check.status, check.failed_rows) for check in checks if check.status != "passed"} == flagged


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("columns:\n  id: {uniqe: true}", "line 2.*Did you mean `unique`"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 60 + "]" * 60, "levels deep"),
        ("#" * 5_000_001, "5,000,000 bytes"),
    ],
    ids=["misspelt", "endless alias", "deep", "large"],
)
def test_a_wrong_or_oversized_contract_is_refused(tmp_path, text, says):
    (tmp_path / "t.yml").write_text(text)
    with pytest.raises(qp.ContractError, match=says):
        qp.Contract.load(tmp_path / "t.yml")

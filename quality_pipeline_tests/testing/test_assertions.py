import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quality_pipeline as qp
from quality_pipeline.testing import (
    assert_idempotent,
    assert_meets_contract,
    assert_rejected,
    assert_schema,
    assert_tables_equal,
)
from quality_pipeline.testing.differences import row_differences
from quality_pipeline_tests.folders import Folder

CONTRACT = qp.Contract(
    max_quarantined="100%",
    columns={
        "id": {"type": "integer", "unique": True},
        "amount": {"type": "decimal(8,2)", "min": {"value": 0, "on_failure": "quarantine"}},
        "email": {"type": "string", "sensitive": True},
    },
)
GOOD = pd.DataFrame({"id": [1, 2], "amount": [1.5, 2.0], "email": ["a@example.org", "b@example.org"]})


def failure(assertion, *arguments, **options):
    with pytest.raises(AssertionError) as raised:
        assertion(*arguments, **options)
    return [" ".join(line.split()) for line in str(raised.value).splitlines()]


def test_a_row_that_would_be_quarantined_does_not_meet_the_contract():
    assert failure(assert_meets_contract, GOOD.assign(amount=[1.5, -2.0]), CONTRACT) == [
        "The rows do not meet the contract.",
        "data: warned",
        "warned amount_min: 1 of 2 rows are below 0; they are quarantined",
        "_row id amount email",
        "1 2 -2.00 ***",
    ]


def test_a_schema_names_renamed_extra_and_retyped_columns():
    assert_schema(GOOD, CONTRACT)
    changed = GOOD.rename(columns={"amount": "Amount"}).assign(id=["1", "2"], note="x")
    assert failure(assert_schema, changed, CONTRACT)[1:] == [
        "amount seems renamed to Amount",
        "note is extra",
        "id holds string, not integer",
    ]
    assert failure(assert_schema, GOOD[["id"]], {"id": "integer", "at": "date"})[1:] == ["at is absent"]
    assert failure(assert_schema, GOOD.iloc[:, ::-1], CONTRACT, ordered=True)[1:] == [
        "the order is email, amount, id, not id, amount, email"
    ]


def test_unequal_tables_show_the_rows_and_columns_that_differ():
    assert failure(assert_tables_equal, {"id": [1, 2], "x": [0.5, None]}, {"id": [2, 1], "x": [0.7, 0.5]}) == [
        "The tables differ:",
        "1 of 2 expected rows are absent (-), and 1 are extra (+).",
        "The values differ in: x.",
        "id x",
        "- 2 0.7",
        "+ 2 (missing)",
    ]


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([1, 1, 2], [1, 2, 2]),
        ([2**60], [2**60 + 1]),
        ([Decimal("12345678901.01")], [Decimal("12345678901.02")]),
        (["1"], [1]),
        ([1.0], []),
    ],
)
def test_only_floats_are_compared_loosely(actual, expected):
    assert failure(assert_tables_equal, {"x": actual}, {"x": expected})[0] == "The tables differ:"


@pytest.mark.parametrize(
    ("value", "same", "other"),
    [
        (date(9999, 12, 31), "9999-12-31", "9999-12-30"),
        (datetime(2024, 1, 31, 9, 30), "2024-01-31 09:30", "2024-01-31T09:30:00Z"),
        (datetime(2024, 1, 31, 9, tzinfo=UTC), "2024-01-31T10:00+01:00", "2024-01-31 10:00"),
        (datetime(2024, 1, 31, 9, tzinfo=UTC), "2024-01-31 09:00", "2024-01-31T09:00+01:00"),
    ],
)
def test_expected_times_may_be_iso_text(value, same, other):
    actual = [{"at": value}, {"at": None}]
    assert_tables_equal(actual, [{"at": None}, {"at": same}])
    with pytest.raises(AssertionError, match="1 of 2 expected rows are absent"):
        assert_tables_equal(actual, [{"at": None}, {"at": other}])


def test_an_expected_file_takes_the_tables_types(tmp_path):
    (file := tmp_path / "expected.csv").write_text("code,n,at\n007,0.3,2024-01-01\n")
    actual = pd.DataFrame({"code": ["007"], "n": [0.1 + 0.2], "at": pd.to_datetime(["2024-01-01"])})
    assert_tables_equal(actual, file)
    assert "The values differ in: code." in failure(assert_tables_equal, actual.assign(code="7"), file)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3)), min_size=1, max_size=8), st.randoms())
def test_noise_and_order_never_matter(rows, random):
    noisy = [[value * (1 + random.uniform(-1e-11, 1e-11)) for value in row] for row in random.sample(rows, len(rows))]
    frames = [pd.DataFrame(each, columns=["a", "b"], dtype=float) for each in (noisy, rows)]
    assert not row_differences(*frames, math.isclose, (), ())


def test_only_a_failure_of_the_named_check_is_a_rejection_by_it():
    result = qp.validate(GOOD.assign(id=1, amount=[1.5, -2.0], email=7), CONTRACT)
    assert_rejected(result, by="schema")
    lines = failure(assert_rejected, result, by="amount_min")
    assert lines[0].startswith("Expected a rejection by amount_min, but that check gave warned: 1 of 2 rows")
    assert "failed schema: email holds integer, not string." in lines
    assert "did not run. Did you mean `id_unique`?" in failure(assert_rejected, result, by="id_uniq")[0]
    assert "gave error" in failure(assert_rejected, result, by="email_type")[0]


@pytest.mark.integration
def test_a_table_that_changes_on_a_rerun_is_not_idempotent(materialize, tmp_path):
    files = {"tokens.sql": "SELECT uuid() AS token", "tokens.yml": "columns: {token: {sensitive: true}}"}
    lines = failure(assert_idempotent, materialize(Folder(tmp_path).write(files).path))
    assert lines[:2] == ["The second run changed the store:", "tokens:"]
    assert lines[-2:] == ["- ***", "+ ***"]


@pytest.mark.integration
def test_a_write_path_that_appends_is_not_idempotent(tmp_path):
    store = qp.open_store(f"duckdb:///{tmp_path / 'own.duckdb'}")

    def write(sql):
        with store.connect() as connection:
            connection.execute(sql)

    assert_idempotent(lambda: write("CREATE OR REPLACE TABLE t AS SELECT 1 AS n"), store)
    lines = failure(assert_idempotent, lambda: write("INSERT INTO t VALUES (1)"), store.url)
    assert lines[2] == "0 of 2 expected rows are absent (-), and 1 are extra (+)."
